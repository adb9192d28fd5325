-- Declaring views, and reading their declarations back.

CREATE FUNCTION kept.check_length(value anyelement, length integer) RETURNS anyelement
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_check_length';
COMMENT ON FUNCTION kept.check_length(anyelement, integer) IS
'returns a string or an array of strings unchanged, or raises if a cast to that length would cut it';

CREATE FUNCTION kept.check_name(value anyelement) RETURNS anyelement
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_check_name';
COMMENT ON FUNCTION kept.check_name(anyelement) IS
'returns a text or an array of texts unchanged, or raises if a cast to name would cut it';

CREATE FUNCTION kept.schema_of(matview regclass) RETURNS text
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'kept_schema_of';
COMMENT ON FUNCTION kept.schema_of(regclass) IS
'a materialized view''s declared schema, or else its inferred one, as kept.schema takes it';

CREATE FUNCTION kept.infer_schema(query text) RETURNS text
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'kept_infer_schema';
COMMENT ON FUNCTION kept.infer_schema(text) IS
'a query''s names, types, nullability and keys, as kept.schema takes them';

CREATE FUNCTION kept.show_create(matview regclass) RETURNS text
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'kept_show_create';
COMMENT ON FUNCTION kept.show_create(regclass) IS 'one statement that makes a kept view again';

CREATE PROCEDURE kept.execute(statements text)
LANGUAGE c AS 'MODULE_PATHNAME', 'kept_execute';
COMMENT ON PROCEDURE kept.execute(text) IS
'makes kept views with a grammar that has column definitions after the view''s name';
