# PLA_ENV, PLA_ENGINE and PLA_LAKE choose the lake and the engine, as they do for `pla`.
sales:
  target: lake
  outputs:
    lake:
      type: pla
