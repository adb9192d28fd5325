{# Quoting SQL, and running it. #}

{% macro literal(text) %}
  {{ return("E'" ~ text | replace('\\', '\\\\') | replace("'", "''") ~ "'") }}
{% endmacro %}


{% macro identifiers(names) %}
  {{ return('"' ~ names | map('replace', '"', '""') | join('", "') ~ '"') }}
{% endmacro %}


{# As PostgreSQL has it, for a column of a model's properties. #}
{% macro column_name(column) %}
  {{ return(column.name if column.quote else column.name | lower) }}
{% endmacro %}


{% macro name_of(relation) %}
  {{ return(pg_kept.literal(relation.include(database=false) | string)) }}
{% endmacro %}


{% macro oid_of(relation) %}
  {{ return('to_regclass(' ~ pg_kept.name_of(relation) ~ ')') }}
{% endmacro %}


{% macro block() %}
  {{ return('DO $pg_kept_dbt$ BEGIN\n' ~ caller() ~ '\nEND $pg_kept_dbt$') }}
{% endmacro %}


{% macro select(sql, begin=true) %}
  {{ return(adapter.execute(sql, auto_begin=begin, fetch=true)[1]) }}
{% endmacro %}


{% macro execute_sql(sql, begin=true) %}
  {% do adapter.execute(sql, auto_begin=begin) %}
{% endmacro %}


{% macro execute_block(body, begin=true) %}
  {% set sql %}{% call pg_kept.block() %}{{ body }}{% endcall %}{% endset %}
  {% do pg_kept.execute_sql(sql, begin) %}
{% endmacro %}
