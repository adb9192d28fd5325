{# What the database and the run hold. #}

{% macro is_installed() %}
  {{ return(pg_kept.select("SELECT EXISTS (SELECT FROM pg_extension WHERE extname = 'pg_kept')", begin=false)[0][0]) }}
{% endmacro %}


{% macro is_kept(oid) -%}
  EXISTS (SELECT FROM pg_seclabel label JOIN pg_class labelled ON labelled.oid = label.objoid
          WHERE label.objoid = {{ oid }} AND label.classoid = 'pg_class'::regclass AND label.provider = 'kept'
            AND labelled.relkind = 'm')
{%- endmacro %}


{% macro kept_columns(relation) %}
  {% set rows = pg_kept.select('SELECT attname FROM pg_attribute WHERE attnum > 0 AND attrelid = ' ~ pg_kept.oid_of(relation)
                               ~ ' AND ' ~ pg_kept.is_kept('attrelid') ~ ' ORDER BY attnum') %}
  {{ return(rows | map(attribute=0) | list) }}
{% endmacro %}


{# The views that CASCADE would drop with the relations whose OIDs `roots` selects. Each is deeper than what it reads. #}
{% macro dependents_sql(roots) -%}
  WITH RECURSIVE reached (catalog, object, depth) AS (
    SELECT 'pg_class'::regclass::oid, root::oid, 0 FROM ({{ roots }}) roots (root)
    UNION
    SELECT CASE WHEN r.oid IS NULL THEN dep.classid ELSE 'pg_class'::regclass::oid END, coalesce(r.ev_class, dep.objid),
           depth + 1
    FROM reached JOIN pg_depend dep ON dep.refclassid = catalog AND dep.refobjid = object
    LEFT JOIN pg_rewrite r ON dep.classid = 'pg_rewrite'::regclass AND r.oid = dep.objid AND r.ev_type = '1'
    WHERE coalesce(r.ev_class, dep.objid) <> object AND depth < 200
  )
  SELECT c.oid, n.nspname AS schema_name, c.relname AS name, c.relkind::text AS kind, max(depth) AS depth,
         min(depth) = 1 AS reads_root, {{ pg_kept.is_kept('c.oid') }} AS is_kept
  FROM reached JOIN pg_class c ON c.oid = object JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE catalog = 'pg_class'::regclass AND depth > 0 AND c.relkind IN ('v', 'm') AND n.nspname <> 'pg_catalog'
  GROUP BY c.oid, n.nspname, c.relname, c.relkind
{%- endmacro %}


{% macro dependents(roots) %}
  {{ return(pg_kept.select(pg_kept.dependents_sql(roots), begin=false).rows) }}
{% endmacro %}


{# The models that this command builds. #}
{% macro selected_nodes() %}
  {% set nodes = [] %}
  {% for id in selected_resources if execute and id.startswith('model.') and flags.WHICH in ('run', 'build', 'retry') %}
    {% do nodes.append(graph.nodes[id]) %}
  {% endfor %}
  {{ return(nodes) }}
{% endmacro %}


{# An array of the selected models that will read whatever then has their sources' names. #}
{% macro names_to_be_built() -%}
  ARRAY[
    {%- for node in pg_kept.selected_nodes() if node.config.materialized != 'materialized_view' -%}
      format('%I.%I', {{ pg_kept.literal(node.schema) }}, {{ pg_kept.literal(node.alias) }}){{ ', ' if not loop.last }}
    {%- endfor -%}
  ]::text[]
{%- endmacro %}
