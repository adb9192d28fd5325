{# Giving a relation's name and dependents to its successor, in the model's transaction. These macros give PL/pgSQL.

   Nothing that has a dependent is dropped. The old relation is *retired* under another name, and each view on it is
   made to read the new one: in place if its columns stay, or else by being retired and made again in turn. One whose
   query no longer works is left on the retired relation if this run is about to build it, and is otherwise an error. #}

{% macro exchange(relation, successor, may_rebuild_kept_views) %}
  <<exchanging>>
  DECLARE
    final_name text := {{ pg_kept.name_of(relation) }};
    former regclass := final_name::regclass;
    successor regclass := {{ pg_kept.oid_of(successor) }};
    retired oid[] := '{}';
    any_left bool := false;
    saved jsonb;
    dependent record;
    command text;
    failure text;
  BEGIN
    {{ pg_kept.take_turn() }}
    IF (SELECT bool_and(relkind = 'v') FROM pg_class WHERE oid IN (former, successor)) THEN
      BEGIN
        {{ pg_kept.take_over_view('former', 'successor') }}
        EXIT exchanging;
      EXCEPTION {{ pg_kept.unless_transient() }} NULL;
      END;
    END IF;

    -- Definitions name what they read, so they are all taken before anything is renamed.
    SELECT jsonb_agg(jsonb_build_object(
             'id', d.oid, 'name', format('%I.%I', d.schema_name, d.name), 'is_kept', d.is_kept,
             'is_selected', format('%I.%I', d.schema_name, d.name) = ANY ({{ pg_kept.names_to_be_built() }}),
             'replace', {{ pg_kept.replace_command('d.oid') }},
             'make', {{ pg_kept.create_command('d.oid') }} || {{ pg_kept.property_commands('d.oid') }}) ORDER BY d.depth, d.oid)
    INTO saved FROM ({{ pg_kept.dependents_sql('SELECT former::oid') }}) d;

    DECLARE
      inherited text[] := CASE WHEN {{ pg_kept.is_kept('former') }} AND {{ pg_kept.is_kept('successor') }}
                               THEN {{ pg_kept.grant_commands('former') }} || {{ pg_kept.sink_commands('former') }}
                               ELSE '{}' END;
    BEGIN
      {{ pg_kept.retire('former') }}
      retired := retired || former::oid;
      {{ pg_kept.rename_with_indexes('successor', pg_kept.literal(relation.identifier)) }}
      FOREACH command IN ARRAY inherited LOOP EXECUTE command; END LOOP;
    END;

    FOR dependent IN SELECT * FROM jsonb_to_recordset(saved)
                     AS (id oid, name text, is_kept bool, is_selected bool, replace text, make text[]) LOOP
      CONTINUE WHEN NOT EXISTS (
        SELECT FROM pg_rewrite r JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
        WHERE r.ev_class = dependent.id AND d.refclassid = 'pg_class'::regclass AND d.refobjid = ANY (retired));
      failure := NULL;
      IF dependent.replace IS NOT NULL THEN
        BEGIN
          EXECUTE dependent.replace;
          CONTINUE;
        EXCEPTION {{ pg_kept.unless_transient() }}
          GET STACKED DIAGNOSTICS failure = PG_EXCEPTION_DETAIL;
          failure := concat_ws(': ', SQLERRM, nullif(failure, ''));
        END;
      END IF;
      IF NOT dependent.is_kept OR {{ may_rebuild_kept_views is true }} THEN
        BEGIN
          {{ pg_kept.retire('dependent.id') }}
          FOREACH command IN ARRAY dependent.make LOOP EXECUTE command; END LOOP;
          retired := retired || dependent.id;
          CONTINUE;
        EXCEPTION {{ pg_kept.unless_transient() }} failure := SQLERRM;
        END;
      END IF;
      any_left := true;
      CONTINUE WHEN dependent.is_selected;
      RAISE dependent_objects_still_exist USING
        MESSAGE = format('%s is built on %s, and does not work with its new definition', dependent.name, final_name),
        DETAIL = failure,
        HINT = 'Nothing has changed. Run both models together, as with dbt run --select model+. '
               'If the schema of a kept view changes, add --full-refresh.';
    END LOOP;

    FOR i IN REVERSE cardinality(retired)..1 LOOP
      IF NOT EXISTS ({{ pg_kept.dependents_sql('SELECT retired[i]') }}) THEN
        EXECUTE {{ pg_kept.drop_command('retired[i]') }};
      ELSIF NOT any_left THEN
        RAISE dependent_objects_still_exist USING
          MESSAGE = format('a view depends on %s in another way than by reading it, as through a function', final_name),
          HINT = 'Nothing has changed. Have the view read the model itself.';
      END IF;
    END LOOP;
  END exchanging;
{% endmacro %}


{# A view that keeps its OID keeps its dependents, which are not even recomputed if its query is the same. #}
{% macro take_over_view(former, successor) %}
  IF pg_get_viewdef({{ former }}) <> pg_get_viewdef({{ successor }}) THEN
    EXECUTE format('CREATE OR REPLACE VIEW %s %s AS %s', {{ former }}, {{ pg_kept.with_clause(former) }},
                   pg_get_viewdef({{ successor }}));
  END IF;
  -- dbt takes the view for a new one, and so revokes nothing.
  FOR command IN
    SELECT format('REVOKE %s ON %s FROM %s CASCADE', privilege_type, {{ former }}, {{ pg_kept.role_name('grantee') }})
    FROM (SELECT grantee, privilege_type FROM pg_class, aclexplode(relacl) WHERE oid = {{ former }} AND grantee <> relowner
          EXCEPT SELECT grantee, privilege_type FROM pg_class, aclexplode(relacl) WHERE oid = {{ successor }}) surplus
  LOOP
    EXECUTE command;
  END LOOP;
  EXECUTE format('DROP VIEW %s', {{ successor }});
{% endmacro %}


{# For a relation that dbt drops before it has a successor, as it does a seed's table. #}
{% macro retire_for_run(relation) %}
  DECLARE
    former regclass := {{ pg_kept.oid_of(relation) }};
    command text;
    unselected text := (SELECT string_agg(format('%I.%I', schema_name, name), ', ')
                        FROM ({{ pg_kept.dependents_sql('SELECT former::oid') }}) d
                        WHERE reads_root AND format('%I.%I', schema_name, name) <> ALL ({{ pg_kept.names_to_be_built() }}));
  BEGIN
    IF unselected IS NOT NULL THEN
      RAISE dependent_objects_still_exist USING
        MESSAGE = format('dbt would drop %s, and with it the kept views that are built on it', former),
        DETAIL = format('It is read by %s.', unselected),
        HINT = 'Build those in the same run, as with dbt build --select name+.';
    END IF;
    {{ pg_kept.retire('former') }}
  END;
{% endmacro %}


{% macro retired_name(name, oid) -%}
  left({{ name }}, 10) || '__kept_old_' || {{ oid }}::oid
{%- endmacro %}


{# Its indexes give up their names too. pg_kept knows one of them by its ending. #}
{% macro retire(oid) %}
  FOR command IN
    SELECT format('ALTER INDEX %s RENAME TO %I', oid::regclass,
                  'kept_old_' || oid || coalesce(substring(relname FROM '_kept_rows.*'), ''))
    FROM pg_index JOIN pg_class ON oid = indexrelid WHERE indrelid = {{ oid }}
    UNION ALL
    SELECT format('ALTER TABLE %s RENAME TO %I', oid::regclass, {{ pg_kept.retired_name('relname', 'oid') }})
    FROM pg_class WHERE oid = {{ oid }}
  LOOP
    EXECUTE command;
  END LOOP;
{% endmacro %}


{% macro rename_with_indexes(oid, name) %}
  FOR command IN
    SELECT format('ALTER INDEX %s RENAME TO %I', c.oid::regclass, renamed)
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid, replace(c.relname, '__dbt_tmp', '') renamed
    WHERE indrelid = {{ oid }} AND NOT EXISTS (SELECT FROM pg_class WHERE relname = renamed AND relnamespace = c.relnamespace)
  LOOP
    EXECUTE command;
  END LOOP;
  EXECUTE format('ALTER TABLE %s RENAME TO %I', {{ oid }}, {{ name }});
{% endmacro %}


{# Those that the last of their views has left. One may be built on another. #}
{% macro drop_retired() %}
  DECLARE
    leftover oid;
    dropped bool := true;
  BEGIN
    WHILE dropped LOOP
      dropped := false;
      FOR leftover IN SELECT oid FROM pg_class WHERE relkind IN ('r', 'p', 'v', 'm') AND pg_has_role(relowner, 'USAGE')
                                                 AND relname LIKE '%\_\_kept\_old\_' || oid LOOP
        CONTINUE WHEN EXISTS ({{ pg_kept.dependents_sql('SELECT leftover') }});
        BEGIN
          EXECUTE coalesce({{ pg_kept.drop_command('leftover') }}, 'SELECT');
          dropped := true;
        EXCEPTION WHEN dependent_objects_still_exist OR undefined_table OR syntax_error THEN NULL;
        END;
      END LOOP;
    END LOOP;
  END;
{% endmacro %}


{# Two threads that each rebuild a source of one view would otherwise deadlock. #}
{% macro take_turn() -%}
  PERFORM pg_advisory_xact_lock(hashtext('pg_kept'), hashtext('dbt'));
{%- endmacro %}


{% macro unless_transient() -%}
  WHEN lock_not_available OR transaction_rollback OR insufficient_resources THEN RAISE; WHEN OTHERS THEN
{%- endmacro %}
