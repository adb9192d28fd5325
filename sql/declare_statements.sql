-- Options, and the statements that take them: CREATE, EXPLAIN, ALTER and REFRESH.
CREATE SCHEMA declare_statements;
SET search_path = declare_statements;
SET client_min_messages = warning;
\set SHOW_CONTEXT never
CREATE TABLE t (id int PRIMARY KEY, n int);
INSERT INTO t VALUES (1, 10), (2, 10), (3, NULL);
CREATE VIEW labels AS
SELECT objname, label::jsonb - 'settings' AS label FROM pg_seclabels
WHERE provider = 'kept' AND objtype = 'materialized view' AND objnamespace = 'declare_statements'::regnamespace;
\pset format unaligned
\pset tuples_only on

-- Options stand beside PostgreSQL's own, and are stored in their usual spelling.
CREATE MATERIALIZED VIEW opts WITH (fillfactor = 70, KEPT.Maintain = 'Manual', kept.max_lag = '1.5 seconds',
  kept.worker = reports, kept.old_rows = 'wal', kept.notify = 'Changed', kept.security_invoker = on,
  kept.require_incremental = no, kept.enforce_keys = 0) AS SELECT id FROM t;
SELECT reloptions, label FROM pg_class, labels WHERE oid = 'opts'::regclass AND objname = 'opts';
DROP MATERIALIZED VIEW opts;
CREATE MATERIALIZED VIEW v WITH (kept.scheme = 'id int') AS SELECT id FROM t;
CREATE MATERIALIZED VIEW v WITH (kept.maintain = 'sometimes') AS SELECT id FROM t;
CREATE MATERIALIZED VIEW v WITH (kept.maintain = 'manual', kept.maintain = 'async') AS SELECT id FROM t;
CREATE MATERIALIZED VIEW v WITH (kept.freeze = 'maybe') AS SELECT id FROM t;
CREATE MATERIALIZED VIEW v WITH (kept.freeze, kept.schema = 'id int') AS SELECT id FROM t;
CREATE MATERIALIZED VIEW v WITH (kept.max_lag = 'soon') AS SELECT id FROM t;
CREATE MATERIALIZED VIEW v WITH (kept.max_lag = '-1 s') AS SELECT id FROM t;
CREATE MATERIALIZED VIEW v WITH (kept.old_rows = 'index') AS SELECT id FROM t;
CREATE MATERIALIZED VIEW v WITH (kept.worker = '') AS SELECT id FROM t;
CREATE TABLE v WITH (kept.maintain = 'manual') AS SELECT id FROM t;
ALTER TABLE t SET (kept.maintain = 'manual');

-- Command tags, IF NOT EXISTS and WITH NO DATA.
\set QUIET off
CREATE MATERIALIZED VIEW filled WITH (kept.schema = 'id bigint PRIMARY KEY') AS SELECT id FROM t;
CREATE MATERIALIZED VIEW IF NOT EXISTS filled WITH (kept.schema = 'other text') AS SELECT id FROM t;
CREATE MATERIALIZED VIEW filled WITH (kept.freeze) AS SELECT id FROM t;
CREATE MATERIALIZED VIEW IF NOT EXISTS later WITH (kept.schema = 'id int PRIMARY KEY') AS SELECT id FROM t WITH NO DATA;
SELECT count(*) FROM later;
REFRESH MATERIALIZED VIEW CONCURRENTLY later;
SELECT count(*) FROM later;
REFRESH MATERIALIZED VIEW later WITH NO DATA;
SELECT state FROM kept.views WHERE matview = 'later'::regclass;
REFRESH MATERIALIZED VIEW later;
\set QUIET on
INSERT INTO t VALUES (4, 40);
CALL kept.sync();
SELECT (SELECT count(*) FROM filled), (SELECT count(*) FROM later);
REFRESH MATERIALIZED VIEW kept.key_ledger WITH NO DATA;
SELECT relispopulated FROM pg_class WHERE oid = 'kept.key_ledger'::regclass;
SET kept.synchronous_comit = on;
BEGIN READ ONLY;
REFRESH MATERIALIZED VIEW later;
ROLLBACK;
DROP MATERIALIZED VIEW filled, later;

-- A cached statement is left as it was, so it can run again.
DO $$ BEGIN
  FOR i IN 1..3 LOOP
    CREATE MATERIALIZED VIEW looped WITH (kept.schema = 'id bigint') AS SELECT id FROM t;
    ALTER MATERIALIZED VIEW looped SET (kept.maintain = 'manual');
    ASSERT (SELECT maintain = 'manual' AND declared FROM kept.views WHERE matview = 'looped'::regclass);
    DROP MATERIALIZED VIEW looped;
  END LOOP;
END $$;

-- EXPLAIN checks all that CREATE does, and makes the view only with ANALYZE.
EXPLAIN (COSTS OFF) CREATE MATERIALIZED VIEW shown WITH (kept.schema = 'id bigint PRIMARY KEY') AS SELECT id FROM t;
EXPLAIN CREATE MATERIALIZED VIEW shown WITH (kept.schema = 'n int PRIMARY KEY') AS SELECT n FROM t;
SELECT to_regclass('shown') IS NULL;
DO $$ BEGIN
  EXECUTE $e$EXPLAIN ANALYZE CREATE MATERIALIZED VIEW shown WITH (kept.schema = 'id bigint PRIMARY KEY') AS SELECT id FROM t$e$;
END $$;
INSERT INTO t VALUES (5, 50);
CALL kept.sync('shown');
SELECT kept.schema_of('shown'), count(*) FROM shown;
DROP MATERIALIZED VIEW shown;
\set VERBOSITY sqlstate
EXPLAIN ANALYZE CREATE MATERIALIZED VIEW shown WITH (kept.schema = 'n int NOT NULL') AS SELECT n FROM t;
\set VERBOSITY default

-- Adoption keeps the view's OID, and brings its rows up to date.
CREATE MATERIALIZED VIEW plain AS SELECT id, n FROM t;
CREATE UNIQUE INDEX mine ON plain (id);
SELECT 'plain'::regclass::oid AS plain_oid \gset
DELETE FROM t WHERE id = 5;
ALTER MATERIALIZED VIEW plain SET (kept.schema = 'key int, n bigint');
ALTER MATERIALIZED VIEW plain SET (kept.schema = 'id int, n int UNIQUE NULLS NOT DISTINCT');
\set VERBOSITY sqlstate
ALTER MATERIALIZED VIEW plain SET (kept.schema = 'id int, n int NOT NULL');
\set VERBOSITY default
SELECT count(*) FROM labels;
ALTER MATERIALIZED VIEW plain SET (kept.schema = 'id int PRIMARY KEY, n int', fillfactor = 80);
SELECT 'plain'::regclass::oid = :plain_oid, (SELECT count(*) FROM plain), label FROM labels;
SELECT indexname FROM pg_indexes WHERE tablename = 'plain';

-- SET may change keys and options, but no column.
ALTER MATERIALIZED VIEW plain SET (kept.schema = 'id int, n int NOT NULL');
ALTER MATERIALIZED VIEW plain SET (kept.assert_not_null = 'n');
ALTER MATERIALIZED VIEW plain
  SET (kept.schema = 'id int PRIMARY KEY, n int, UNIQUE NULLS NOT DISTINCT (n, id)', kept.maintain = 'manual');
SELECT indexname FROM pg_indexes WHERE tablename = 'plain' ORDER BY 1;
ALTER MATERIALIZED VIEW plain RENAME COLUMN id TO "the id";
SELECT label FROM labels;
ALTER MATERIALIZED VIEW plain RENAME COLUMN "the id" TO id;

-- Resetting the last option gives the view back, with the user's own index and none of ours.
ALTER MATERIALIZED VIEW plain RESET (kept.nope);
ALTER MATERIALIZED VIEW plain RESET (kept.maintain = 'async');
ALTER MATERIALIZED VIEW plain RESET (kept.schema);
SELECT label FROM labels;
ALTER MATERIALIZED VIEW plain RESET (kept.maintain, fillfactor);
SELECT (SELECT count(*) FROM labels), (SELECT count(*) FROM kept.views WHERE matview = 'plain'::regclass),
       (SELECT bool_or(attnotnull) FROM pg_attribute WHERE attrelid = 'plain'::regclass AND attnum > 0),
       (SELECT array_agg(indexname) FROM pg_indexes WHERE tablename = 'plain');
INSERT INTO t VALUES (6, 60);
CALL kept.sync();
SELECT count(*) FROM plain;
REFRESH MATERIALIZED VIEW CONCURRENTLY plain;
SELECT count(*) FROM plain;
ALTER MATERIALIZED VIEW plain RESET (kept.maintain);
ALTER MATERIALIZED VIEW IF EXISTS absent SET (kept.maintain = 'manual');

-- kept.freeze declares what is inferred, with an existing view's own names.
ALTER MATERIALIZED VIEW plain RENAME COLUMN n TO amount;
ALTER MATERIALIZED VIEW plain SET (kept.freeze = true);
CREATE MATERIALIZED VIEW frozen (k) WITH (kept.freeze) AS SELECT n, count(*) FROM t GROUP BY n;
SELECT kept.schema_of(matview), declared FROM kept.views WHERE matview IN ('plain', 'frozen') ORDER BY 1;
ALTER MATERIALIZED VIEW plain RESET (kept.freeze);
SELECT objname FROM labels;
DROP MATERIALIZED VIEW plain, frozen;

-- Event triggers fire once for each statement.
CREATE FUNCTION announce() RETURNS event_trigger LANGUAGE plpgsql AS $$
BEGIN
  RAISE WARNING '% %', tg_tag, (SELECT array_agg(object_identity) FROM pg_event_trigger_ddl_commands());
END $$;
CREATE EVENT TRIGGER declare_statements ON ddl_command_end
WHEN TAG IN ('CREATE MATERIALIZED VIEW', 'ALTER MATERIALIZED VIEW', 'REFRESH MATERIALIZED VIEW', 'CREATE INDEX')
EXECUTE FUNCTION announce();
CREATE MATERIALIZED VIEW watched WITH (kept.schema = 'id int PRIMARY KEY') AS SELECT id FROM t;
ALTER MATERIALIZED VIEW watched SET (kept.maintain = 'manual');
REFRESH MATERIALIZED VIEW watched;
DROP EVENT TRIGGER declare_statements;

DROP SCHEMA declare_statements CASCADE;
