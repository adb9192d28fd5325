{# dbt rebuilds a view or a table under another name, renames both, and drops the old one with CASCADE. Its adapter
   looks these two macros up in packages before its own, so they guard every model with no set-up. They differ from
   dbt's only for a relation that is a kept view or has one built on it. #}

{% macro rename_relation(from_relation, to_relation) %}
  {% if adapter.type() == 'postgres' %}
    {% if to_relation.identifier.endswith('__dbt_backup') and pg_kept.is_guarded(from_relation) %}
      {{ return('') }}  {# It stays until its successor comes for the name. #}
    {% elif from_relation.identifier.endswith('__dbt_tmp') and pg_kept.is_guarded(to_relation) %}
      {% do pg_kept.execute_block(pg_kept.exchange(to_relation, from_relation, flags.FULL_REFRESH)) %}
      {{ return('') }}
    {% endif %}
  {% endif %}
  {{ return(adapter.dispatch('rename_relation', 'dbt')(from_relation, to_relation)) }}
{% endmacro %}


{% macro drop_relation(relation) %}
  {% if adapter.type() != 'postgres' %}
    {{ return(adapter.dispatch('drop_relation', 'dbt')(relation)) }}
  {% endif %}
  {% set dependents = pg_kept.dependents('SELECT ' ~ pg_kept.oid_of(relation)) %}
  {% if dependents | selectattr('is_kept') | list %}
    {% do pg_kept.execute_block(pg_kept.retire_for_run(relation), begin=false) %}
  {% else %}
    {% do adapter.dispatch('drop_relation', 'dbt')(relation) %}
    {% for dependent in dependents %}
      {% do adapter.cache_dropped(pg_kept.relation_of(dependent, relation.database)) %}
    {% endfor %}
    {% do pg_kept.execute_block(pg_kept.drop_retired(), begin=false) %}
  {% endif %}

  {# dbt has just taken all that was built on the relation out of its cache. #}
  {% set name = relation.identifier.removesuffix('__dbt_backup') %}
  {% set successors %}
    SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname = {{ pg_kept.literal(relation.schema) }}
      AND (left(relname, 51) = {{ pg_kept.literal(name) }}
           OR relname = {{ pg_kept.retired_name(pg_kept.literal(name), 'c.oid') }})
  {% endset %}
  {% set selected = [] %}
  {% for node in pg_kept.selected_nodes() %}
    {% do selected.append((node.schema, node.alias)) %}
  {% endfor %}
  {% for dependent in pg_kept.dependents(successors) if (dependent.schema_name, dependent.name) in selected %}
    {% do adapter.cache_added(pg_kept.relation_of(dependent, relation.database)) %}
  {% endfor %}
{% endmacro %}


{# dbt's own materialized_view writes its DROP itself, so the run is stopped before it starts. #}
{% macro check_materialized_views() %}
  {% for node in pg_kept.selected_nodes() if node.config.materialized == 'materialized_view'
                                             and adapter.type() == 'postgres' %}
    {% set rebuilt = flags.FULL_REFRESH if node.config.full_refresh is none else node.config.full_refresh %}
    {% set relation = api.Relation.create(node.database, node.schema, node.alias) %}
    {% if rebuilt and pg_kept.dependents('SELECT ' ~ pg_kept.oid_of(relation)) | selectattr('is_kept') | list %}
      {% do exceptions.raise_compiler_error(
          'A full refresh of ' ~ relation ~ ' would drop the kept views that are built on it.'
          ~ " Make it a kept_view, with maintain: manual if it is to be refreshed by dbt alone.") %}
    {% endif %}
  {% endfor %}
  {{ return('') }}
{% endmacro %}


{% macro is_guarded(relation) %}
  {{ return(pg_kept.select('SELECT ' ~ pg_kept.is_kept(pg_kept.oid_of(relation)))[0][0]
            or pg_kept.dependents('SELECT ' ~ pg_kept.oid_of(relation)) | selectattr('is_kept') | list | length > 0) }}
{% endmacro %}


{% macro relation_of(dependent, database) %}
  {{ return(api.Relation.create(database, dependent.schema_name, dependent.name,
                                type='view' if dependent.kind == 'v' else 'materialized_view')) }}
{% endmacro %}
