{% materialization table, adapter='pla' %}
  {% if adapter.pla_keep(model, sql) %}
    {% do store_raw_result('main', 'UNCHANGED', 'UNCHANGED', none) %}
  {% else %}
    {{ run_hooks(pre_hooks) }}
    {% if config.get('contract').enforced %}
      {{ get_assert_columns_equivalent(sql) }}
    {% endif %}
    {% do store_result('main', adapter.pla_write(model, sql)) %}
    {{ run_hooks(post_hooks) }}
  {% endif %}
  {{ return({'relations': [this.incorporate(type='table')]}) }}
{% endmaterialization %}

{% materialization test, adapter='pla' %}
  {% if should_store_failures() %}
    {{ exceptions.raise_compiler_error("pla stores no failing rows; `pla sql` runs the test's compiled SQL") }}
  {% endif %}
  {% set rows = get_limit_subquery_sql(sql, config.get('limit')) %}
  {% set query = get_test_sql(rows, config.get('fail_calc'), config.get('warn_if'), config.get('error_if'), none) %}
  {% do store_raw_result('main', 'OK', 'OK', none, adapter.pla_test(model.unique_id, query)) %}
  {{ return({'relations': []}) }}
{% endmaterialization %}

{# dbt's own learns the model's columns from a temporary table. #}
{% materialization unit, adapter='pla' %}
  {% set rows, expected = config.get('expected_rows'), config.get('expected_sql') %}
  {% if adapter.pla_has_passed(model.unique_id, [sql, rows | string, expected]) %}
    {% do store_raw_result('main', 'OK', 'OK', none, adapter.pla_no_rows('actual_or_expected')) %}
  {% else %}
    {% set types, quoted = {}, {} %}
    {% for column in adapter.get_column_schema_from_query(sql) %}
      {% do types.update({column.name | lower: column.data_type}) %}
      {% do quoted.update({column.name | lower: column.quoted}) %}
    {% endfor %}
    {% set compared = [] %}
    {% for name in (rows[0].keys() if rows else types.keys()) %}
      {% do compared.append(adapter.quote(name)) %}
    {% endfor %}
    {% call statement('main', fetch_result=True) -%}
      {{ get_unit_test_sql(sql, expected or get_expected_sql(rows, types, quoted), compared) }}
    {%- endcall %}
  {% endif %}
  {{ return({'relations': []}) }}
{% endmaterialization %}
