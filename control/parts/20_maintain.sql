-- Maintenance: how far each view has come, and the routines that wait for it or steer it.

CREATE MATERIALIZED VIEW kept.view_ledger AS
SELECT NULL::oid AS matview, NULL::int8 AS saved_by, NULL::int8 AS state, NULL::int8 AS error_code,
       NULL::text AS error_message, NULL::text AS error_detail, NULL::text AS error_hint,
       NULL::int8 AS rows, NULL::int8 AS batches, NULL::int8 AS recomputes, NULL::int8 AS last_refreshed,
       NULL::int8 AS recompute_time, NULL::int8 AS incremental, NULL::int8 AS stateless,
       NULL::int8[] AS version, NULL::int8 AS lsn, NULL::int8 AS clock, NULL::int8 AS epoch,
       NULL::int8 AS signature, NULL::int8[] AS leaves, NULL::int8[] AS whole_row_tables,
       NULL::int8 AS hidden_write
WHERE false;
CREATE INDEX view_ledger_matview ON kept.view_ledger (matview);
COMMENT ON MATERIALIZED VIEW kept.view_ledger IS 'internal: the version and state of each view';
COMMENT ON INDEX kept.view_ledger_matview IS 'internal: finds a view''s progress';

CREATE MATERIALIZED VIEW kept.worker_ledger AS
SELECT NULL::oid AS key, NULL::int8 AS saved_by, NULL::text AS worker, NULL::int8 AS system,
       NULL::int8 AS timeline, NULL::int8 AS epoch, NULL::int8[] AS version, NULL::int8 AS lsn,
       NULL::int8 AS clock, NULL::int8 AS confirmed, NULL::int8[] AS in_step, NULL::int8[] AS covered,
       NULL::int8 AS saved_at
WHERE false;
CREATE INDEX worker_ledger_key ON kept.worker_ledger (key);
COMMENT ON MATERIALIZED VIEW kept.worker_ledger IS 'internal: where each worker goes on after a restart';
COMMENT ON INDEX kept.worker_ledger_key IS 'internal: finds a worker''s checkpoint';

CREATE MATERIALIZED VIEW kept.error_rows AS
SELECT NULL::oid AS matview, NULL::boolean AS named, NULL::boolean AS conclusive, NULL::int8 AS scan,
       NULL::oid AS source, NULL::text[] AS key_columns, NULL::text[] AS key_values
WHERE false;
CREATE INDEX error_rows_matview ON kept.error_rows (matview);
COMMENT ON MATERIALIZED VIEW kept.error_rows IS 'internal: the source rows on which a view''s query failed';
COMMENT ON INDEX kept.error_rows_matview IS 'internal: finds the rows on which a view failed';

CREATE FUNCTION kept.view_states()
RETURNS TABLE (matview regclass, maintain text, declared boolean, state text, strategy text, version pg_lsn,
               lag interval, lag_bytes int8, rows int8, last_refreshed timestamptz, batches int8,
               recomputes int8, error text, worker text, replaces regclass)
LANGUAGE c AS 'MODULE_PATHNAME', 'kept_view_states';
COMMENT ON FUNCTION kept.view_states() IS 'internal: the rows of kept.views';

-- Each of these is computed only if its column is read.
CREATE FUNCTION kept.state_bytes(regclass) RETURNS int8
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'kept_state_bytes';
COMMENT ON FUNCTION kept.state_bytes IS 'internal: kept.views.state_bytes';

CREATE FUNCTION kept.last_recompute(regclass) RETURNS text
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'kept_last_recompute';
COMMENT ON FUNCTION kept.last_recompute IS 'internal: kept.views.last_recompute';

CREATE FUNCTION kept.options_of(regclass) RETURNS jsonb
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'kept_options_of';
COMMENT ON FUNCTION kept.options_of IS 'internal: kept.views.options';

CREATE FUNCTION kept.error_row(regclass) RETURNS text
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'kept_error_row';
COMMENT ON FUNCTION kept.error_row IS 'internal: kept.views.error_row';

CREATE VIEW kept.views AS
SELECT *, kept.state_bytes(matview), kept.last_recompute(matview), kept.options_of(matview) AS options,
       kept.error_row(matview)
FROM kept.view_states();
COMMENT ON VIEW kept.views IS 'the state and lag of the kept views that you own or may read';
GRANT SELECT ON kept.views TO PUBLIC;

CREATE PROCEDURE kept.sync(matview regclass DEFAULT NULL, timeout interval DEFAULT '1 min')
LANGUAGE c AS 'MODULE_PATHNAME', 'kept_sync';
COMMENT ON PROCEDURE kept.sync(regclass, interval) IS
'waits until one view, or every view, reflects all that was committed before the call';

-- The first argument keeps SQL from calling it, past the reader's rights.
CREATE FUNCTION kept.exact_rows(internal, anyelement) RETURNS SETOF anyelement
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'kept_exact_rows';
COMMENT ON FUNCTION kept.exact_rows IS 'internal: what a kept view gives under kept.exact_reads';

CREATE FUNCTION kept.verify(matview regclass) RETURNS int8
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'kept_verify';
COMMENT ON FUNCTION kept.verify(regclass) IS
'the number of rows by which a view differs from its query at one version';

CREATE PROCEDURE kept.pause(matview regclass) LANGUAGE c AS 'MODULE_PATHNAME', 'kept_pause';
COMMENT ON PROCEDURE kept.pause(regclass) IS 'stops maintaining a view, which stays readable and holds back no WAL';

CREATE PROCEDURE kept.resume(matview regclass) LANGUAGE c AS 'MODULE_PATHNAME', 'kept_resume';
COMMENT ON PROCEDURE kept.resume(regclass) IS 'has a paused view catch up, or one in error try again';

CREATE PROCEDURE kept.release(matview regclass) LANGUAGE c AS 'MODULE_PATHNAME', 'kept_release';
COMMENT ON PROCEDURE kept.release(regclass) IS 'makes a kept view an ordinary materialized view, with the rows that it has';

CREATE FUNCTION kept.explain(matview regclass) RETURNS text
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'kept_explain';
COMMENT ON FUNCTION kept.explain(regclass) IS
'how each operator of a view is maintained, what state it keeps, and which source index would help';
