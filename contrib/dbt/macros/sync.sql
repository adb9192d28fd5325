{% macro sync_sql(relation) -%}
  CALL kept.sync({{ pg_kept.oid_of(relation) }}, timeout => {{ pg_kept.literal(var('pg_kept_sync_timeout', '10 min')) }})
{%- endmacro %}


{# Before a run, so that its tests and models read kept views that reflect all that was committed until then. #}
{% macro sync_models() %}
  {% if not execute or adapter.type() != 'postgres' or not pg_kept.is_installed() %}
    {{ return('') }}
  {% endif %}
  {% set models = {} %}
  {% for node in graph.nodes.values() if node.config.materialized == 'kept_view' %}
    {% do models.update({(node.schema, node.alias): api.Relation.create(node.database, node.schema, node.alias)}) %}
  {% endfor %}
  {% set statements = [] %}
  {% for schema, name, state in pg_kept.select(
      "SELECT nspname, relname, state FROM kept.views JOIN pg_class c ON c.oid = matview"
      ~ " JOIN pg_namespace n ON n.oid = relnamespace WHERE maintain = 'async'", begin=false)
      if (schema, name) in models %}
    {% if state in ('ready', 'hydrating') %}
      {% do statements.append(pg_kept.sync_sql(models[schema, name])) %}
    {% else %}
      {% do exceptions.warn('Kept view ' ~ schema ~ '.' ~ name ~ ' is not current: its state is ' ~ state ~ '.') %}
    {% endif %}
  {% endfor %}
  {{ return(statements | join(';\n')) }}
{% endmacro %}
