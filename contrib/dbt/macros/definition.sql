{# A model's query and its kept.* options, as SQL. #}
{% macro definition(relation, sql) %}
  {% set given = get_column_schema_from_query(sql ~ '\n', config.get('sql_header')) | map(attribute='name') | list %}
  {% set contract = config.get('contract') %}
  {% set columns = {} %}
  {% for column in model.columns.values() if contract.enforced %}
    {% do columns.update({pg_kept.column_name(column): column}) %}
  {% endfor %}
  {% if contract.enforced and columns.keys() | sort(case_sensitive=true) != given | sort(case_sensitive=true) %}
    {% do exceptions.raise_compiler_error(
        "The model's columns differ from its contract's.\n  In the query: " ~ given | join(', ')
        ~ '\n  In the contract: ' ~ columns.keys() | join(', ')) %}
  {% endif %}

  {# dbt matches columns by name, and a view's new ones can only come last. #}
  {% set names = columns.keys() | list if contract.enforced else given %}
  {% set present = [] if should_full_refresh() else pg_kept.kept_columns(relation) %}
  {% set names = present | select('in', names) | list + names | reject('in', present) | list %}
  {% set query = sql ~ '\n' %}
  {% if names != given %}
    {% set query = 'SELECT ' ~ pg_kept.identifiers(names) ~ ' FROM (\n' ~ query ~ ') AS model' %}
  {% endif %}

  {% set options = pg_kept.configured_options() %}
  {% if contract.enforced %}
    {% do options.update({'schema': pg_kept.contract_schema(names, columns)}) %}
  {% endif %}
  {% set clauses = [] %}
  {% for name, value in options.items() %}
    {% do clauses.append('kept.' ~ pg_kept.identifiers([name]) ~ ' = ' ~ pg_kept.literal(value)) %}
  {% endfor %}
  {{ return({'query': query, 'options': clauses | join(', ')}) }}
{% endmacro %}


{% macro configured_options() %}
  {% set configured = (config.get('meta') or {}).get('kept') or config.get('kept') or {} %}
  {% if configured is not mapping %}
    {% do exceptions.raise_compiler_error("A model's kept options are a mapping, as in {'maintain': 'immediate'}.") %}
  {% endif %}
  {% set options = {'maintain': 'async'} %}
  {% for name, value in configured.items() if value is not none %}
    {% set text = tojson(value) if value is mapping
                  else value | join(', ') if value is sequence and value is not string
                  else value | string %}
    {% do options.update({name.removeprefix('kept.'): text}) %}
  {% endfor %}
  {% if 'replaces' in options or 'add_columns' in options %}
    {% do exceptions.raise_compiler_error(
        'A model takes neither kept.replaces nor kept.add_columns: change the model, and it is replaced in place.') %}
  {% endif %}
  {{ return(options) }}
{% endmacro %}


{% macro contract_schema(names, columns) %}
  {% set constraints = [] %}
  {% for name, column in columns.items() %}
    {% for constraint in column.constraints %}
      {% do constraints.append((constraint, [name])) %}
    {% endfor %}
  {% endfor %}
  {% for constraint in model.constraints %}
    {% set on = [] %}
    {% for name in constraint.columns %}
      {% do on.append(name if name in columns else name[1:-1] if name.startswith('"') else name | lower) %}
    {% endfor %}
    {% do constraints.append((constraint, on)) %}
  {% endfor %}

  {% set not_null = [] %}
  {% set keys = {} %}
  {% for constraint, on in constraints %}
    {% set key = pg_kept.identifiers(on | sort) %}
    {% if constraint.type == 'not_null' %}
      {% do not_null.extend(on) %}
    {% elif constraint.type == 'primary_key' %}
      {% do keys.update({key: 'PRIMARY KEY (' ~ pg_kept.identifiers(on) ~ ')'}) %}
    {% elif constraint.type == 'unique' %}
      {% do keys.setdefault(key, 'UNIQUE NULLS NOT DISTINCT (' ~ pg_kept.identifiers(on) ~ ')') %}
    {% elif constraint.warn_unenforced %}
      {% do exceptions.warn('Kept view ' ~ this ~ ' does not enforce its ' ~ constraint.type
                            ~ ' constraint. Make it a data test, or set warn_unenforced: false.') %}
    {% endif %}
  {% endfor %}

  {% set parts = [] %}
  {% for name in names %}
    {% set type = columns[name].data_type %}
    {% if not type %}
      {% do exceptions.raise_compiler_error('Column ' ~ name ~ ' of the contract has no data_type.') %}
    {% endif %}
    {% set type = api.Column.translate_type(type) if config.get('contract').alias_types else type %}
    {% do parts.append(pg_kept.identifiers([name]) ~ ' ' ~ type ~ (' NOT NULL' if name in not_null else '')) %}
  {% endfor %}
  {{ return((parts + keys.values() | list) | join(', ')) }}
{% endmacro %}
