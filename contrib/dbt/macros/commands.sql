{# SQL expressions that give the commands to make a view again, from its OID. #}

{% macro with_clause(oid) -%}
  (SELECT coalesce('WITH (' || array_to_string(reloptions, ', ') || ')', '') FROM pg_class WHERE oid = {{ oid }})
{%- endmacro %}


{% macro role_name(oid) -%}
  CASE {{ oid }} WHEN 0 THEN 'PUBLIC' ELSE {{ oid }}::regrole::text END
{%- endmacro %}


{% macro query_of(oid) -%}
  (SELECT rtrim(pg_get_viewdef(oid), ';') || CASE WHEN relispopulated THEN '' ELSE ' WITH NO DATA' END
   FROM pg_class WHERE oid = {{ oid }})
{%- endmacro %}


{# Null for an ordinary materialized view, which cannot be replaced. #}
{% macro replace_command(oid) -%}
  CASE WHEN {{ pg_kept.is_kept(oid) }} THEN
         format('CALL kept.execute(%L)',
                format('CREATE OR REPLACE MATERIALIZED VIEW %s WITH (kept.settings = %L) AS %s', {{ oid }}::regclass,
                       kept.options_of({{ oid }}) ->> 'kept.settings', {{ pg_kept.query_of(oid) }}))
       WHEN (SELECT relkind FROM pg_class WHERE oid = {{ oid }}) = 'v' THEN
         format('CREATE OR REPLACE VIEW %s %s AS %s', {{ oid }}::regclass, {{ pg_kept.with_clause(oid) }},
                pg_get_viewdef({{ oid }}))
  END
{%- endmacro %}


{% macro create_command(oid) -%}
  CASE WHEN {{ pg_kept.is_kept(oid) }} THEN kept.show_create({{ oid }}) ELSE
    (SELECT format('CREATE %s VIEW %s.%I %s AS %s', CASE relkind WHEN 'm' THEN 'MATERIALIZED' END,
                   relnamespace::regnamespace, relname, {{ pg_kept.with_clause(oid) }}, {{ pg_kept.query_of(oid) }})
     FROM pg_class WHERE oid = {{ oid }})
  END
{%- endmacro %}


{# What else depends on a view or a table goes with it, as dbt has it. A materialized view takes nothing along. #}
{% macro drop_command(oid) -%}
  (SELECT format(CASE relkind WHEN 'm' THEN 'DROP MATERIALIZED VIEW %s' WHEN 'v' THEN 'DROP VIEW %s CASCADE'
                              ELSE 'DROP TABLE %s CASCADE' END, oid::regclass)
   FROM pg_class WHERE oid = {{ oid }})
{%- endmacro %}


{% macro grant_commands(oid) -%}
  ARRAY(SELECT format('GRANT %s ON %s TO %s %s', privilege_type, {{ oid }}::regclass, {{ pg_kept.role_name('grantee') }},
                      CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
        FROM pg_class, aclexplode(relacl) WHERE oid = {{ oid }} AND grantee <> relowner)
{%- endmacro %}


{% macro sink_commands(oid) -%}
  ARRAY(SELECT unnest(ARRAY[format('CALL kept.drop_sink(%L)', s.name),
                            format('CALL kept.create_sink(%L, %L, %L, %L, %L, overwrite => true, final => %L)',
                                   s.name, s.matview, s.target, s.key_columns, s.enforced, s.final)])
        FROM kept.sinks s WHERE s.matview = {{ oid }})
{%- endmacro %}


{% macro property_commands(oid) -%}
  ARRAY(SELECT format('ALTER TABLE %s OWNER TO %s', oid::regclass, relowner::regrole) FROM pg_class WHERE oid = {{ oid }})
  || {{ pg_kept.grant_commands(oid) }}
  || ARRAY(
    SELECT format('GRANT %s (%I) ON %s TO %s %s', privilege_type, attname, attrelid::regclass,
                  {{ pg_kept.role_name('grantee') }}, CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
    FROM pg_attribute, aclexplode(attacl) WHERE attrelid = {{ oid }}
    UNION ALL
    SELECT format('COMMENT ON %s %s IS %L', CASE objsubid WHEN 0 THEN o.type ELSE 'COLUMN' END, o.identity, description)
    FROM pg_description, pg_identify_object(classoid, objoid, objsubid) o
    WHERE classoid = 'pg_class'::regclass AND objoid = {{ oid }}
    UNION ALL
    SELECT regexp_replace(pg_get_indexdef(indexrelid), 'INDEX', 'INDEX IF NOT EXISTS')
    FROM pg_index WHERE indrelid = {{ oid }} AND indexrelid::regclass::text NOT LIKE '%\_kept\_rows%'
    UNION ALL
    SELECT pg_get_triggerdef(t.oid) FROM pg_trigger t WHERE tgrelid = {{ oid }} AND NOT tgisinternal AND tgtype & 64 <> 0)
  || {{ pg_kept.sink_commands(oid) }}
{%- endmacro %}
