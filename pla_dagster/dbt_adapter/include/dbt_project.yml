name: dbt_pla
version: "1.0"
config-version: 2

macro-paths: [macros]

# Here and not in each project, so that none can forget one of them.
on-run-start: "{{ pla_pin_run() }}"
on-run-end: "{{ pla_record_run(results) }}"
