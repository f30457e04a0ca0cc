"""Google Cloud Storage, for sources and the lake alike: `locations` names it, `gcs` and `reader` call it."""
