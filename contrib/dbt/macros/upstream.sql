{# dbt rebuilds a view or a table under another name, renames both, and drops the old one with CASCADE. Its adapter
   looks the next three macros up in packages before its own, so they guard every model with no set-up. They differ
   from dbt's only for a relation that is a kept view or has one built on it. #}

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


{# dbt changes a column's type by copying it, and dropping the old one with CASCADE. #}
{% macro alter_column_type(relation, column_name, new_column_type) %}
  {% if adapter.type() == 'postgres' and pg_kept.is_column_guarded(relation, column_name) %}
    {% do pg_kept.execute_sql('ALTER TABLE ' ~ relation ~ ' ALTER COLUMN ' ~ pg_kept.identifiers([column_name])
                              ~ ' TYPE ' ~ new_column_type) %}
  {% else %}
    {% do adapter.dispatch('alter_column_type', 'dbt')(relation, column_name, new_column_type) %}
  {% endif %}
{% endmacro %}


{# dbt's own materialized_view writes its DROP itself, so the run is stopped before it starts. And it would take a
   kept view for one of its own, and leave it kept. #}
{% macro check_materialized_views() %}
  {% set releases = [] %}
  {% for node in pg_kept.selected_nodes() if node.config.materialized == 'materialized_view'
                                             and adapter.type() == 'postgres' %}
    {% set oid = pg_kept.oid_of(api.Relation.create(node.database, node.schema, node.alias)) %}
    {% set full_refresh = flags.FULL_REFRESH if node.config.full_refresh is none else node.config.full_refresh %}
    {% set is_other_kind, is_kept = pg_kept.select(
        'SELECT (SELECT relkind <> \'m\' FROM pg_class WHERE oid = ' ~ oid ~ '), ' ~ pg_kept.is_kept(oid), begin=false)[0] %}
    {% if (full_refresh or is_other_kind) and pg_kept.dependents('SELECT ' ~ oid) | selectattr('is_kept') | list %}
      {% do exceptions.raise_compiler_error(
          'Rebuilding ' ~ node.schema ~ '.' ~ node.alias ~ ' as a materialized_view would drop the kept views that are'
          ~ ' built on it. Make it a kept_view, with maintain: manual if it is to be refreshed by dbt alone.') %}
    {% elif is_kept %}
      {% do releases.append('CALL kept.release(' ~ oid ~ ');') %}
    {% endif %}
  {% endfor %}
  {{ return(releases | join('\n')) }}
{% endmacro %}


{% macro is_column_guarded(relation, column_name) %}
  {% set readers %}
    SELECT r.ev_class FROM pg_attribute a
    JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass AND (d.refobjid, d.refobjsubid) = (a.attrelid, a.attnum)
    JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid
    WHERE a.attrelid = {{ pg_kept.oid_of(relation) }} AND a.attname = {{ pg_kept.literal(column_name) }}
  {% endset %}
  {{ return(pg_kept.select(readers ~ ' AND ' ~ pg_kept.is_kept('r.ev_class')) | length > 0
            or pg_kept.dependents(readers) | selectattr('is_kept') | list | length > 0) }}
{% endmacro %}


{% macro is_guarded(relation) %}
  {{ return(pg_kept.select('SELECT ' ~ pg_kept.is_kept(pg_kept.oid_of(relation)))[0][0]
            or pg_kept.dependents('SELECT ' ~ pg_kept.oid_of(relation)) | selectattr('is_kept') | list | length > 0) }}
{% endmacro %}


{% macro relation_of(dependent, database) %}
  {{ return(api.Relation.create(database, dependent.schema_name, dependent.name,
                                type='view' if dependent.kind == 'v' else 'materialized_view')) }}
{% endmacro %}
