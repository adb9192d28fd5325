\echo Use "CREATE EXTENSION pg_kept" to load this file. \quit

CREATE SCHEMA kept;
GRANT USAGE ON SCHEMA kept TO PUBLIC;
COMMENT ON SCHEMA kept IS 'Routines and catalog views for kept materialized views';

CREATE FUNCTION kept.first_argument(anyelement, anyelement) RETURNS anyelement
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_first_argument';
COMMENT ON FUNCTION kept.first_argument IS 'internal: the transition function of kept.any_of';

CREATE AGGREGATE kept.any_of(anyelement) (SFUNC = kept.first_argument, STYPE = anyelement, PARALLEL = SAFE);
COMMENT ON AGGREGATE kept.any_of(anyelement) IS 'internal: one of a group''s values';

CREATE FUNCTION kept.row_hash(VARIADIC "any") RETURNS int8
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_row_hash';
COMMENT ON FUNCTION kept.row_hash IS 'internal: what the index of a view with no declared key holds';

CREATE FUNCTION kept.row_image(VARIADIC "any") RETURNS bytea
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_row_image';
COMMENT ON FUNCTION kept.row_image IS 'internal: bytes that are equal exactly when the stored values are';

-- The first argument keeps SQL from calling it with bytes of its own.
CREATE FUNCTION kept.unpack_records(internal, bytea) RETURNS record
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_unpack_records';
COMMENT ON FUNCTION kept.unpack_records IS 'internal: a stored intermediate value of a row type';

CREATE FUNCTION kept.check_times(anyelement, text[]) RETURNS anyelement
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_check_times';
COMMENT ON FUNCTION kept.check_times IS 'internal: raises for text such as ''now'' on its way to a cast';

CREATE FUNCTION kept.shows_statistics(oid) RETURNS boolean
LANGUAGE c STABLE STRICT PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'kept_shows_statistics';
COMMENT ON FUNCTION kept.shows_statistics IS 'internal: false for a kept.security_invoker view that you may not read';

CREATE FUNCTION kept.sorted_text("any") RETURNS bytea
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_sorted_text';
COMMENT ON FUNCTION kept.sorted_text IS 'internal: bytes that are equal for a list''s items in any order';
