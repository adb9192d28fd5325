-- Sinks.

CREATE MATERIALIZED VIEW kept.sink_ledger AS
SELECT NULL::oid AS matview, NULL::text AS sink, NULL::text AS error WHERE false;
CREATE INDEX sink_ledger_matview ON kept.sink_ledger (matview);
COMMENT ON MATERIALIZED VIEW kept.sink_ledger IS 'internal: the sinks whose targets must be compared with their views';
COMMENT ON INDEX kept.sink_ledger_matview IS 'internal: finds a view''s sinks';

CREATE MATERIALIZED VIEW kept.sink_queue AS
SELECT NULL::oid AS matview, NULL::text AS sink, NULL::bytea AS keys WHERE false;
CREATE INDEX sink_queue_matview ON kept.sink_queue (matview);
COMMENT ON MATERIALIZED VIEW kept.sink_queue IS 'internal: the keys that have yet to be written to foreign tables';
COMMENT ON INDEX kept.sink_queue_matview IS 'internal: finds a view''s queued keys';

CREATE MATERIALIZED VIEW kept.sink_origins AS
SELECT NULL::oid AS matview, NULL::text AS sink, NULL::bytea AS origin WHERE false;
CREATE INDEX sink_origins_matview ON kept.sink_origins (matview);
COMMENT ON MATERIALIZED VIEW kept.sink_origins IS 'internal: the database in which each sink was started';
COMMENT ON INDEX kept.sink_origins_matview IS 'internal: finds the origins of a view''s sinks';

CREATE PROCEDURE kept.create_sink(name text, matview regclass, target regclass, key text[] DEFAULT NULL,
                                  enforced boolean DEFAULT true, overwrite boolean DEFAULT false,
                                  final text DEFAULT NULL)
LANGUAGE c AS 'MODULE_PATHNAME', 'kept_create_sink';
COMMENT ON PROCEDURE kept.create_sink(text, regclass, regclass, text[], boolean, boolean, text) IS
'keeps an ordinary or foreign table equal to a kept view, by upserts and deletes on a key';

CREATE PROCEDURE kept.drop_sink(name text) LANGUAGE c AS 'MODULE_PATHNAME', 'kept_drop_sink';
COMMENT ON PROCEDURE kept.drop_sink(text) IS 'ends a sink, and leaves its target as it is';

CREATE PROCEDURE kept.repair_sink(name text) LANGUAGE c AS 'MODULE_PATHNAME', 'kept_repair_sink';
COMMENT ON PROCEDURE kept.repair_sink(text) IS
'compares a sink''s target with its view and writes the difference, with any columns that both have gained';

CREATE FUNCTION kept.sink_states()
RETURNS TABLE (name text, matview regclass, target regclass, key_columns text[], enforced boolean, state text,
               error text)
LANGUAGE c AS 'MODULE_PATHNAME', 'kept_sink_states';
COMMENT ON FUNCTION kept.sink_states() IS 'internal: the rows of kept.sinks';

CREATE FUNCTION kept.final_of(regclass, sink text) RETURNS text
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'kept_final_of';
COMMENT ON FUNCTION kept.final_of IS 'internal: kept.sinks.final';

CREATE VIEW kept.sinks AS SELECT *, kept.final_of(matview, name) AS final FROM kept.sink_states();
COMMENT ON VIEW kept.sinks IS 'the sinks of the kept views that you own or may read';
GRANT SELECT ON kept.sinks TO PUBLIC;
