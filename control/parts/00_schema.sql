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

CREATE FUNCTION kept.sort_position(anyelement, upper boolean) RETURNS float8
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_sort_position';
COMMENT ON FUNCTION kept.sort_position IS 'internal: what a view''s own index holds of a number, a time, a network or a range';

CREATE FUNCTION kept.only_days(interval) RETURNS interval
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_only_days';
COMMENT ON FUNCTION kept.only_days IS 'internal: the months and days of an interval';

CREATE FUNCTION kept.without_days(interval) RETURNS interval
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_without_days';
COMMENT ON FUNCTION kept.without_days IS 'internal: the rest of an interval';

CREATE FUNCTION kept.bucket_bound(start timestamptz, length float8, upper boolean) RETURNS timestamptz
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_bucket_bound';
COMMENT ON FUNCTION kept.bucket_bound IS 'internal: a time that no row of a time bucket lies beyond';

CREATE FUNCTION kept.extent(hash int8, float8, float8) RETURNS box
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_extent';
COMMENT ON FUNCTION kept.extent IS 'internal: what a view''s own index holds of two positions';

CREATE FUNCTION kept.sort_value(anyelement) RETURNS anyarray
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_sort_value';
COMMENT ON FUNCTION kept.sort_value IS 'internal: what a view''s own index holds of any other value that has an order';

CREATE FUNCTION kept.span(low anyarray, high anyarray) RETURNS anyarray
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_span';
COMMENT ON FUNCTION kept.span IS 'internal: what a view''s own index holds of two such values';

CREATE FUNCTION kept.spans_meet(anyarray, anyarray) RETURNS boolean
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_spans_meet';
COMMENT ON FUNCTION kept.spans_meet IS 'internal: whether each span begins before the other has ended';

CREATE OPERATOR kept.&&& (LEFTARG = anyarray, RIGHTARG = anyarray, FUNCTION = kept.spans_meet,
                          RESTRICT = areasel, JOIN = areajoinsel);
COMMENT ON OPERATOR kept.&&& (anyarray, anyarray) IS 'internal: kept.spans_meet';

CREATE FUNCTION kept.span_consistent(internal, anyarray, int2, oid, internal) RETURNS boolean
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_span_consistent';
COMMENT ON FUNCTION kept.span_consistent IS 'internal: a part of kept.span_ops';

CREATE FUNCTION kept.span_union(internal, internal) RETURNS bytea
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_span_union';
COMMENT ON FUNCTION kept.span_union IS 'internal: a part of kept.span_ops';

CREATE FUNCTION kept.span_compress(internal) RETURNS internal
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_span_compress';
COMMENT ON FUNCTION kept.span_compress IS 'internal: a part of kept.span_ops';

CREATE FUNCTION kept.span_penalty(internal, internal, internal) RETURNS internal
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_span_penalty';
COMMENT ON FUNCTION kept.span_penalty IS 'internal: a part of kept.span_ops';

CREATE FUNCTION kept.span_split(internal, internal) RETURNS internal
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_span_split';
COMMENT ON FUNCTION kept.span_split IS 'internal: a part of kept.span_ops';

CREATE FUNCTION kept.span_same(bytea, bytea, internal) RETURNS internal
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_span_same';
COMMENT ON FUNCTION kept.span_same IS 'internal: a part of kept.span_ops';

CREATE OPERATOR CLASS kept.span_ops FOR TYPE anyarray USING gist AS STORAGE bytea,
OPERATOR 1 kept.&&&, FUNCTION 1 kept.span_consistent, FUNCTION 2 kept.span_union, FUNCTION 3 kept.span_compress,
FUNCTION 5 kept.span_penalty, FUNCTION 6 kept.span_split, FUNCTION 7 kept.span_same;
COMMENT ON OPERATOR FAMILY kept.span_ops USING gist IS 'internal: the family of the class kept.span_ops';
COMMENT ON OPERATOR CLASS kept.span_ops USING gist IS 'internal: finds spans in a view''s own index';

CREATE FUNCTION kept.seek_support(internal) RETURNS internal
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'kept_seek_support';
COMMENT ON FUNCTION kept.seek_support IS 'internal: how many rows kept.seek gives';

-- The first argument keeps SQL from calling these two.
CREATE FUNCTION kept.seek(internal, state int4, expected_rows float8, VARIADIC "any") RETURNS SETOF internal
LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000 SUPPORT kept.seek_support AS 'MODULE_PATHNAME', 'kept_seek';
COMMENT ON FUNCTION kept.seek IS 'internal: the rows that a view''s own index finds';

CREATE FUNCTION kept.found_value(internal, int4) RETURNS record
LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'kept_found_value';
COMMENT ON FUNCTION kept.found_value IS 'internal: a column of such a row';

CREATE FUNCTION kept.exact_total_step(internal, oid, float8, float8) RETURNS internal
LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'kept_exact_total_step';
COMMENT ON FUNCTION kept.exact_total_step IS 'internal: the transition function of kept.exact_total';

CREATE FUNCTION kept.exact_total_result(internal) RETURNS float8
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'kept_exact_total_result';
COMMENT ON FUNCTION kept.exact_total_result IS 'internal: the final function of kept.exact_total';

CREATE AGGREGATE kept.exact_total(oid, float8, float8)
(SFUNC = kept.exact_total_step, STYPE = internal, SSPACE = 640, FINALFUNC = kept.exact_total_result);
COMMENT ON AGGREGATE kept.exact_total(oid, float8, float8) IS 'internal: an aggregate of floats, rounded only once';

CREATE FUNCTION kept.moments_step(float8[], float8[]) RETURNS float8[]
LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'kept_moments_step';
COMMENT ON FUNCTION kept.moments_step IS 'internal: the transition function of kept.moments';

CREATE AGGREGATE kept.moments(float8[]) (SFUNC = kept.moments_step, STYPE = float8[]);
COMMENT ON AGGREGATE kept.moments(float8[]) IS 'internal: the state of a running variance or regression of floats';

CREATE FUNCTION kept.spread(int8, numeric, numeric, bool, bool) RETURNS numeric
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'kept_spread';
COMMENT ON FUNCTION kept.spread IS 'internal: a variance or its root, from a count, a sum and a sum of squares';
