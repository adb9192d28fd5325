-- A declared key is trusted exactly while it can be proved.
CREATE SCHEMA key_life;
SET search_path = key_life;
SET client_min_messages = warning;
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
CREATE VIEW keys AS
SELECT matview, status, (SELECT string_agg(indisunique::text, ',') FROM pg_index WHERE indrelid = matview) AS is_unique
FROM kept.keys JOIN pg_class ON oid = matview WHERE relnamespace = 'key_life'::regnamespace ORDER BY relname;
CREATE TABLE t (id int PRIMARY KEY, n int);
INSERT INTO t VALUES (1, 10), (2, 20);

CREATE MATERIALIZED VIEW a WITH (kept.schema = 'id bigint PRIMARY KEY, n int') AS SELECT * FROM t;
CREATE VIEW through AS SELECT * FROM a;
CREATE MATERIALIZED VIEW b WITH (kept.schema = 'id bigint PRIMARY KEY') AS SELECT id FROM through;
CREATE MATERIALIZED VIEW c WITH (kept.schema = 'id bigint PRIMARY KEY', kept.maintain = 'manual') AS SELECT id FROM b;
CREATE MATERIALIZED VIEW grouped WITH (kept.schema = 'id int PRIMARY KEY') AS SELECT id FROM t GROUP BY id;
SELECT matview, key_columns, is_primary, status, derivation FROM kept.keys ORDER BY matview::text;

-- The DDL succeeds, and the loss reaches the views built on this one in the same transaction.
BEGIN;
ALTER TABLE t DROP CONSTRAINT t_pkey;
TABLE keys;
ROLLBACK;
TABLE keys;
ALTER TABLE t DROP CONSTRAINT t_pkey;
SELECT matview, key_columns, reason, version ~ '^pg_kept \d.*PostgreSQL \d', since <= now()
FROM kept.unconfirmed_keys ORDER BY matview::text;
CREATE MATERIALIZED VIEW d WITH (kept.schema = 'id bigint PRIMARY KEY') AS SELECT id FROM a;

-- The views take duplicates.
INSERT INTO t VALUES (1, 11), (1, 11);
CALL kept.sync();
REFRESH MATERIALIZED VIEW c;
SELECT (SELECT count(*) FROM a), (SELECT count(*) FROM b), (SELECT count(*) FROM c), (SELECT count(*) FROM grouped);

-- Trust comes back by itself, but to a manual view only when its rows allow.
DELETE FROM t WHERE n = 11;
ALTER TABLE t ADD PRIMARY KEY (id);
CALL kept.sync();
TABLE keys;
SELECT matview, reason FROM kept.unconfirmed_keys;
REFRESH MATERIALIZED VIEW c;
TABLE keys;
DROP MATERIALIZED VIEW c;

-- A constraint that one transaction drops and makes again is never missed.
BEGIN;
ALTER TABLE t DROP CONSTRAINT t_pkey;
CREATE UNIQUE INDEX t_id ON t (id);
COMMIT;
TABLE keys;
SELECT derivation FROM kept.keys WHERE matview = 'a'::regclass;
DROP VIEW through CASCADE;
DROP MATERIALIZED VIEW a, grouped;

-- Other DDL that a proof rests on.
CREATE VIEW source AS SELECT id FROM t;
CREATE MATERIALIZED VIEW m WITH (kept.schema = 'id int PRIMARY KEY', kept.maintain = 'manual') AS SELECT id FROM source;
CREATE VIEW why AS SELECT is_unique, reason FROM keys LEFT JOIN kept.unconfirmed_keys USING (matview);
ALTER TABLE t ALTER id DROP NOT NULL;
TABLE why;
ALTER TABLE t ALTER id SET NOT NULL;
TABLE why;
DROP INDEX CONCURRENTLY t_id;
TABLE why;
CREATE UNIQUE INDEX CONCURRENTLY t_id ON t (id);
TABLE why;
CREATE TABLE child () INHERITS (t);
TABLE why;
ALTER TABLE child NO INHERIT t;
TABLE why;
ALTER TABLE child INHERIT t;
SELECT is_unique FROM keys;
DROP TABLE child;
TABLE why;
CREATE OR REPLACE VIEW source AS SELECT id / 2 AS id FROM t;
SELECT is_unique FROM keys;
CREATE OR REPLACE VIEW source AS SELECT id FROM t;
TABLE why;

-- kept.replan finds what no DDL announced.
UPDATE pg_index SET indisvalid = false WHERE indexrelid = 't_id'::regclass;
TABLE keys;
CALL kept.replan('m');
TABLE keys;
REINDEX INDEX t_id;
CALL kept.replan();
TABLE keys;
CALL kept.replan('t');

-- A key always has an index, under any name.
ALTER INDEX m_pkey RENAME TO renamed;
DROP INDEX CONCURRENTLY renamed;
SET client_min_messages = notice;
DROP INDEX renamed;
SET client_min_messages = warning;
TABLE keys;
CREATE INDEX own ON m (id DESC);
DROP INDEX m_pkey;
SELECT indexdef FROM pg_indexes WHERE tablename = 'm';
DROP MATERIALIZED VIEW m;

-- An enforced key is checked against the rows.
CREATE MATERIALIZED VIEW e WITH (kept.schema = 'n int PRIMARY KEY', kept.enforce_keys) AS SELECT n FROM t;
CREATE MATERIALIZED VIEW f WITH (kept.schema = 'id int PRIMARY KEY', kept.enforce_keys) AS SELECT id FROM t;
TABLE keys;
INSERT INTO t VALUES (3, 10);
CALL kept.sync();
\set VERBOSITY sqlstate
SELECT * FROM e;
REFRESH MATERIALIZED VIEW e;
CREATE MATERIALIZED VIEW g WITH (kept.schema = 'n int PRIMARY KEY', kept.enforce_keys) AS SELECT n FROM t;
ALTER MATERIALIZED VIEW e RESET (kept.enforce_keys);
SELECT count(*) FROM e;
TABLE keys;
ALTER MATERIALIZED VIEW e SET (kept.enforce_keys);
\set VERBOSITY default
DELETE FROM t WHERE id = 3;
ALTER MATERIALIZED VIEW e SET (kept.enforce_keys);
TABLE keys;

-- A declared view offers only its declared keys; any other offers those inferred, with no index.
CREATE MATERIALIZED VIEW keyless WITH (kept.schema = 'id int NOT NULL') AS SELECT id FROM t;
CREATE MATERIALIZED VIEW undeclared WITH (kept.maintain = 'async') AS SELECT id FROM t;
SELECT kept.infer_schema('TABLE keyless'), kept.infer_schema('TABLE undeclared');
SELECT count(*) FROM pg_index WHERE indrelid = 'undeclared'::regclass AND indisunique;

DROP SCHEMA key_life CASCADE;
SELECT count(*) FROM kept.key_ledger WHERE matview NOT IN (SELECT oid FROM pg_class);
