\echo Use "ALTER EXTENSION pg_kept UPDATE" to load this file. \quit

-- The library then has each view recomputed, and repairs its sinks: see src/ddl/extension_update.cpp.

CREATE FUNCTION kept.check_times(anyelement, text[]) RETURNS anyelement
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_check_times';
COMMENT ON FUNCTION kept.check_times IS 'internal: raises for text such as ''now'' on its way to a cast';

CREATE FUNCTION kept.shows_statistics(oid) RETURNS boolean
LANGUAGE c STABLE STRICT PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'kept_shows_statistics';
COMMENT ON FUNCTION kept.shows_statistics IS 'internal: false for a kept.security_invoker view that you may not read';

CREATE FUNCTION kept.check_name(value anyelement) RETURNS anyelement
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'kept_check_name';
COMMENT ON FUNCTION kept.check_name(anyelement) IS
'returns a text or an array of texts unchanged, or raises if a cast to name would cut it';

CREATE MATERIALIZED VIEW kept.sink_origins AS
SELECT NULL::oid AS matview, NULL::text AS sink, NULL::bytea AS origin WHERE false;
CREATE INDEX sink_origins_matview ON kept.sink_origins (matview);
COMMENT ON MATERIALIZED VIEW kept.sink_origins IS 'internal: the database in which each sink was started';
COMMENT ON INDEX kept.sink_origins_matview IS 'internal: finds the origins of a view''s sinks';

-- The new procedure takes the old one's owner and rights.
ALTER PROCEDURE kept.create_sink RENAME TO former_create_sink;
CREATE PROCEDURE kept.create_sink(name text, matview regclass, target regclass, key text[] DEFAULT NULL,
                                  enforced boolean DEFAULT true, overwrite boolean DEFAULT false,
                                  final text DEFAULT NULL)
LANGUAGE c AS 'MODULE_PATHNAME', 'kept_create_sink';
COMMENT ON PROCEDURE kept.create_sink(text, regclass, regclass, text[], boolean, boolean, text) IS
'keeps an ordinary or foreign table equal to a kept view, by upserts and deletes on a key';
DO $$
DECLARE
    former pg_catalog.pg_proc := p FROM pg_catalog.pg_proc p WHERE oid = 'kept.former_create_sink'::regproc;
    granted record;
BEGIN
    EXECUTE format('ALTER PROCEDURE kept.create_sink OWNER TO %s', former.proowner::regrole);
    IF former.proacl IS NULL THEN RETURN; END IF;
    REVOKE ALL ON PROCEDURE kept.create_sink FROM PUBLIC;
    FOR granted IN SELECT * FROM aclexplode(former.proacl) LOOP
        EXECUTE format('GRANT EXECUTE ON PROCEDURE kept.create_sink TO %s %s',
                       CASE granted.grantee WHEN 0 THEN 'PUBLIC' ELSE granted.grantee::regrole::text END,
                       CASE WHEN granted.is_grantable THEN 'WITH GRANT OPTION' END);
    END LOOP;
END $$;
DROP PROCEDURE kept.former_create_sink;

CREATE FUNCTION kept.final_of(regclass, sink text) RETURNS text
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'kept_final_of';
COMMENT ON FUNCTION kept.final_of IS 'internal: kept.sinks.final';

CREATE OR REPLACE VIEW kept.sinks AS SELECT *, kept.final_of(matview, name) AS final FROM kept.sink_states();

CREATE MATERIALIZED VIEW kept.history_log AS
SELECT NULL::oid AS matview, NULL::int8 AS xid, NULL::int8 AS position, NULL::timestamptz AS written,
       NULL::"char" AS kind, NULL::int4 AS width, NULL::int8 AS types, NULL::bytea AS snapshot, NULL::bytea AS rows
WHERE false;
CREATE INDEX history_log_order ON kept.history_log (matview, xid, position);
COMMENT ON MATERIALIZED VIEW kept.history_log IS 'internal: the changes of the views that have kept.history';
COMMENT ON INDEX kept.history_log_order IS 'internal: finds the changes that a transaction made to a view';

CREATE FUNCTION kept.changes(matview anyelement, after text DEFAULT NULL)
RETURNS TABLE (cursor text, weight int8, data anyelement)
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'kept_changes';
COMMENT ON FUNCTION kept.changes IS
'the net change of a view with kept.history since a cursor, or all of its rows; name the view as in NULL::spending';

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

CREATE FUNCTION kept.state_bytes(regclass) RETURNS int8
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'kept_state_bytes';
COMMENT ON FUNCTION kept.state_bytes IS 'internal: kept.views.state_bytes';

CREATE FUNCTION kept.last_recompute(regclass) RETURNS text
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'kept_last_recompute';
COMMENT ON FUNCTION kept.last_recompute IS 'internal: kept.views.last_recompute';

CREATE FUNCTION kept.options_of(regclass) RETURNS jsonb
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'kept_options_of';
COMMENT ON FUNCTION kept.options_of IS 'internal: kept.views.options';

CREATE MATERIALIZED VIEW kept.error_rows AS
SELECT NULL::oid AS matview, NULL::boolean AS named, NULL::boolean AS conclusive, NULL::int8 AS scan,
       NULL::oid AS source, NULL::text[] AS key_columns, NULL::text[] AS key_values
WHERE false;
CREATE INDEX error_rows_matview ON kept.error_rows (matview);
COMMENT ON MATERIALIZED VIEW kept.error_rows IS 'internal: the source rows on which a view''s query failed';
COMMENT ON INDEX kept.error_rows_matview IS 'internal: finds the rows on which a view failed';

CREATE FUNCTION kept.exact_rows(internal, anyelement) RETURNS SETOF anyelement
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'kept_exact_rows';
COMMENT ON FUNCTION kept.exact_rows IS 'internal: what a kept view gives under kept.exact_reads';

CREATE PROCEDURE kept.release(matview regclass) LANGUAGE c AS 'MODULE_PATHNAME', 'kept_release';
COMMENT ON PROCEDURE kept.release(regclass) IS 'makes a kept view an ordinary materialized view, with the rows that it has';

CREATE FUNCTION kept.error_row(regclass) RETURNS text
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'kept_error_row';
COMMENT ON FUNCTION kept.error_row IS 'internal: kept.views.error_row';

CREATE OR REPLACE VIEW kept.views AS
SELECT *, kept.state_bytes(matview), kept.last_recompute(matview), kept.options_of(matview) AS options,
       kept.error_row(matview)
FROM kept.view_states();
