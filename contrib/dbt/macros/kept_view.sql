{# dbt's cache of relations is not asked: it takes a view for dropped whenever an upstream model is rebuilt. #}
{% materialization kept_view, adapter='postgres' %}
  {% set relation = this.incorporate(type='materialized_view') %}

  {{ run_hooks(pre_hooks, inside_transaction=false) }}
  {{ run_hooks(pre_hooks, inside_transaction=true) }}

  {% if not pg_kept.is_installed() %}
    {% do exceptions.raise_compiler_error(
        'A kept_view model needs the pg_kept extension. Run CREATE EXTENSION pg_kept; as a superuser.') %}
  {% endif %}
  {% set definition = pg_kept.definition(relation, sql) %}
  {% call statement('main') %}
    {{ config.get('sql_header') or '' }}
    {{ pg_kept.build_sql(relation, definition) }}
  {% endcall %}
  {% set action = pg_kept.select("SELECT current_setting('pg_kept_dbt.action')")[0][0] %}
  {% do store_raw_result('main', message=action, code=action, rows_affected=-1) %}

  {% do pg_kept.apply_indexes(relation) %}
  {% do pg_kept.apply_view_grants(relation) %}
  {% do persist_docs(relation, model) %}
  {{ run_hooks(post_hooks, inside_transaction=true) }}
  {{ adapter.commit() }}

  {% do run_query(pg_kept.sync_sql(relation)) %}
  {{ run_hooks(post_hooks, inside_transaction=false) }}
  {{ return({'relations': [relation]}) }}
{% endmaterialization %}


{# Makes the view, or the least change to it. To learn whether it differs, the model is made with no rows and rolled
   back: that compares what the SQL means now, with its `*` and its names, and leaves no record to go stale. #}
{% macro build_sql(relation, definition) %}
  {% set intermediate = make_intermediate_relation(relation) %}
  {% call pg_kept.block() %}
    DECLARE
      model_name text := {{ pg_kept.name_of(relation) }};
      spare_name text := {{ pg_kept.name_of(intermediate) }};
      options text := {{ pg_kept.literal(definition.options) }};
      query text := {{ pg_kept.literal(definition.query) }};
      full_refresh bool := {{ should_full_refresh() }};
      present regclass := to_regclass(model_name);
      action text := 'UNCHANGED';
      wanted_query text;
      wanted jsonb;
      held jsonb;
      clauses text;
      differences text;
    BEGIN
      IF present IS NULL THEN
        EXECUTE format('CREATE MATERIALIZED VIEW %s WITH (%s) AS %s', model_name, options, query);
        action := 'CREATED';
      ELSIF NOT {{ pg_kept.is_kept('present') }} THEN
        action := 'REBUILT';
      ELSE
        BEGIN
          EXECUTE format('CREATE MATERIALIZED VIEW %s WITH (%s) AS %s WITH NO DATA', spare_name, options, query);
          wanted_query := pg_get_viewdef(spare_name::regclass);
          wanted := kept.options_of(spare_name::regclass);
          RAISE SQLSTATE 'KDBT1';
        EXCEPTION WHEN SQLSTATE 'KDBT1' THEN NULL;
        END;

        EXECUTE format('SELECT FROM pg_get_viewdef(%s)', present::oid);  -- for its lock
        held := kept.options_of(present);
        IF held ? 'kept.schema' AND NOT wanted ? 'kept.schema' THEN
          differences := 'The view has a declared schema, and the model has no enforced contract.';
        ELSIF pg_get_viewdef(present) <> wanted_query
              OR held -> 'kept.schema' IS DISTINCT FROM wanted -> 'kept.schema' THEN
          BEGIN
            {{ pg_kept.take_turn() }}
            -- A replacement inherits the options that it does not give.
            SELECT string_agg(format('%s = %L', key, value), ', ') INTO clauses
            FROM jsonb_each_text(jsonb_build_object('kept.add_columns', true)
                                 || CASE WHEN held ? 'kept.require_incremental'
                                         THEN '{"kept.require_incremental": false}'::jsonb ELSE '{}' END
                                 || wanted);
            CALL kept.execute(format('CREATE OR REPLACE MATERIALIZED VIEW %s WITH (%s) AS %s', model_name, clauses, query));
            action := 'REPLACED';
          EXCEPTION WHEN invalid_table_definition THEN
            GET STACKED DIAGNOSTICS differences = PG_EXCEPTION_DETAIL;
            differences := coalesce(nullif(replace(replace(differences, 'the target', 'the view'),
                                                   'the replacement', 'the model'), ''), SQLERRM);
          END;
        END IF;

        IF differences IS NOT NULL AND NOT full_refresh THEN
          RAISE invalid_table_definition USING
            MESSAGE = format('the schema of kept view %s would change in another way than by new columns', present),
            DETAIL = differences,
            HINT = 'Run dbt with --full-refresh to rebuild the view, and what is built on it.';
        ELSIF differences IS NOT NULL THEN
          action := 'REBUILT';
        ELSE
          held := kept.options_of(present);
          clauses := concat_ws(', ',
            (SELECT 'RESET (' || string_agg(key, ', ') || ')' FROM jsonb_each(held) WHERE NOT wanted ? key),
            (SELECT 'SET (' || string_agg(format('%s = %L', key, value), ', ') || ')' FROM jsonb_each_text(wanted)
             WHERE held -> key IS DISTINCT FROM wanted -> key OR key = 'kept.maintain'));
          IF held <> wanted THEN
            EXECUTE format('ALTER MATERIALIZED VIEW %s %s', model_name, clauses);
            action := CASE action WHEN 'UNCHANGED' THEN 'ALTERED' ELSE action END;
          END IF;
          IF NOT (SELECT relispopulated FROM pg_class WHERE oid = present) OR action <> 'REPLACED' AND (
               full_refresh OR wanted ->> 'kept.maintain' = 'manual' AND NOT wanted ? 'kept.refresh_every') THEN
            EXECUTE format('REFRESH MATERIALIZED VIEW %s', model_name);
            action := 'REFRESHED';
          END IF;
        END IF;
      END IF;

      IF action = 'REBUILT' THEN
        EXECUTE format('CREATE MATERIALIZED VIEW %s WITH (%s) AS %s', spare_name, options, query);
        {{ pg_kept.exchange(relation, intermediate, should_full_refresh()) }}
      END IF;
      {{ pg_kept.drop_retired() }}
      PERFORM set_config('pg_kept_dbt.action', action, true);
    END;
  {% endcall %}
{% endmacro %}
