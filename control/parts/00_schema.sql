\echo Use "CREATE EXTENSION pg_kept" to load this file. \quit

CREATE SCHEMA kept;
GRANT USAGE ON SCHEMA kept TO PUBLIC;
COMMENT ON SCHEMA kept IS 'Routines and catalog views for kept materialized views';

CREATE FUNCTION kept.first_argument(anyelement, anyelement) RETURNS anyelement
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_first_argument';
COMMENT ON FUNCTION kept.first_argument IS 'Internal: the transition function of kept.any_of';

CREATE AGGREGATE kept.any_of(anyelement) (SFUNC = kept.first_argument, STYPE = anyelement, PARALLEL = SAFE);
COMMENT ON AGGREGATE kept.any_of(anyelement) IS 'Internal: one of a group''s values';

CREATE FUNCTION kept.row_hash(VARIADIC "any") RETURNS int8
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_row_hash';
COMMENT ON FUNCTION kept.row_hash IS 'Internal: what the index of a view with no declared key holds';

CREATE FUNCTION kept.row_image(VARIADIC "any") RETURNS bytea
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_row_image';
COMMENT ON FUNCTION kept.row_image IS 'Internal: bytes that are equal exactly when the stored values are';

CREATE FUNCTION kept.sorted_text("any") RETURNS bytea
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_sorted_text';
COMMENT ON FUNCTION kept.sorted_text IS 'Internal: bytes that are equal for a list''s items in any order';
