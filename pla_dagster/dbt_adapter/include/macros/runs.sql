{# Pins all that follows to the last PASSED run of each source, if its contract's version serves. #}
{% macro pla_pin_run() %}
  {% if execute %}
    {% do adapter.pla_pin(graph, invocation_args_dict) %}
  {% endif %}
{% endmacro %}

{# Publishes the models and records those same runs, in one commit, if everything was built and passed. #}
{% macro pla_record_run(results) %}
  {% if execute %}
    {% do adapter.pla_record(results) %}
  {% endif %}
{% endmacro %}

{# A schema is a zone, so it takes no prefix. #}
{% macro pla__generate_schema_name(custom_schema_name, node) -%}
  {{ (custom_schema_name or target.schema) | trim }}
{%- endmacro %}
