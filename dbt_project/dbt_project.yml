# The Sales domain's Silver and Gold. ../contracts/consumers/sales.yaml says which Copper tables it may read.
# The adapter runs two macros around every build: pla_pin_run pins it to one PASSED run of each source, and
# pla_record_run publishes the models and records those runs, if every model and test succeeded.
name: sales
version: "1.0.0"
profile: sales

flags:
  send_anonymous_usage_stats: false

models:
  sales:
    +materialized: table
    silver:
      +schema: silver
    gold:
      +schema: gold
