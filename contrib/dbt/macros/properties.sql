{# Indexes, grants and columns. dbt's own macros read information_schema, which has no materialized views. #}

{# An index is named after its configuration, so one that is still wanted stays, and others' indexes are left alone. #}
{% macro apply_indexes(relation) %}
  {% set present = pg_kept.select(
      "SELECT relname, oid::regclass::text FROM pg_index JOIN pg_class ON oid = indexrelid"
      ~ " WHERE relname ~ '__dbt_[0-9a-f]{12}$' AND indrelid = " ~ pg_kept.oid_of(relation)) %}
  {% set wanted = [] %}
  {% for configured in config.get('indexes') or [] %}
    {% set index = adapter.parse_index(configured) %}
    {% set kind = 'UNIQUE INDEX' if index.unique else 'INDEX' %}
    {% set body = ' ON ' ~ relation ~ ' USING ' ~ (index.type or 'btree') ~ ' (' ~ index.columns | join(', ') ~ ')' %}
    {% set prefix = relation.identifier.encode()[:45].decode(errors='ignore') %}
    {% set name = prefix ~ '__dbt_' ~ local_md5(kind ~ body.replace(relation | string, relation.identifier))[:12] %}
    {% if name not in wanted and name not in present | map(attribute=0) %}
      {% do pg_kept.execute_sql('CREATE ' ~ kind ~ ' ' ~ pg_kept.identifiers([name]) ~ body) %}
    {% endif %}
    {% do wanted.append(name) %}
  {% endfor %}
  {% for name, qualified in present if name not in wanted %}
    {% do pg_kept.execute_sql('DROP INDEX ' ~ qualified) %}
  {% endfor %}
{% endmacro %}


{% macro apply_view_grants(relation) %}
  {% set wanted = config.get('grants') %}
  {% if wanted %}
    {% set held = adapter.standardize_grants_dict(pg_kept.select(
        "SELECT CASE grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(grantee) END AS grantee, privilege_type"
        ~ " FROM pg_class, aclexplode(relacl) WHERE grantor = relowner AND grantee <> relowner AND oid = "
        ~ pg_kept.oid_of(relation))) %}
    {% set statements = get_dcl_statement_list(relation, diff_of_two_dicts(held, wanted), get_revoke_sql)
                        + get_dcl_statement_list(relation, diff_of_two_dicts(wanted, held), get_grant_sql) %}
    {% if statements %}
      {% do call_dcl_statements(statements) %}
    {% endif %}
  {% endif %}
{% endmacro %}


{# In place of dbt's, for persist_docs, unit tests' inputs, and macros such as dbt_utils.star.

   An incremental model also calls it before on_schema_change, which drops columns with CASCADE by a macro that no
   package can take the place of. So the server is told to spare kept views for the rest of the transaction. #}
{% macro get_columns_in_relation(relation) %}
  {% set columns = adapter.dispatch('get_columns_in_relation', 'dbt')(relation) %}
  {% if not execute or adapter.type() != 'postgres' %}
    {{ return(columns) }}
  {% elif columns %}
    {% do pg_kept.execute_sql('SET LOCAL kept.allow_cascade = off') %}
    {{ return(columns) }}
  {% endif %}
  {% set query %}
    SELECT attname, format_type(atttypid, NULL), information_schema._pg_char_max_length(atttypid, atttypmod),
           information_schema._pg_numeric_precision(atttypid, atttypmod),
           information_schema._pg_numeric_scale(atttypid, atttypmod)
    FROM pg_attribute WHERE attrelid = {{ pg_kept.oid_of(relation) }} AND attnum > 0 AND {{ pg_kept.is_kept('attrelid') }}
    ORDER BY attnum
  {% endset %}
  {{ return(sql_convert_columns_in_relation(pg_kept.select(query))) }}
{% endmacro %}
