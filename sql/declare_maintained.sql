-- A declared schema holds for the rows that a worker writes, as for those of a fill.
CREATE SCHEMA declare_maintained;
SET search_path = declare_maintained;
SET client_min_messages = warning;
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
CREATE TYPE pair AS (n bigint, tag varchar(3));
CREATE DOMAIN positive AS bigint CHECK (VALUE > 0);
CREATE TABLE t (id int PRIMARY KEY, s text NOT NULL, n int NOT NULL);
INSERT INTO t VALUES (1, 'a', 10), (2, 'b', 20);
CREATE VIEW states AS
SELECT matview, state FROM kept.views JOIN pg_class ON oid = matview
WHERE relnamespace = 'declare_maintained'::regnamespace AND state <> 'ready' ORDER BY relname;

CREATE MATERIALIZED VIEW typed
WITH (kept.schema = 'id numeric(12, 2) PRIMARY KEY, s char(3), n positive NOT NULL, p pair, a varchar(3)[]')
AS SELECT id, s, n, ROW(id, s), ARRAY[s] FROM t ORDER BY id DESC;
CREATE MATERIALIZED VIEW grouped WITH (kept.schema = 's varchar(3) PRIMARY KEY, total numeric NOT NULL')
AS SELECT s, sum(n) FROM t GROUP BY s ORDER BY s;
CREATE MATERIALIZED VIEW above WITH (kept.schema = 's text PRIMARY KEY') AS SELECT s FROM grouped;
CREATE MATERIALIZED VIEW enforced WITH (kept.schema = 'id int, n int PRIMARY KEY', kept.enforce_keys)
AS SELECT id, n FROM t ORDER BY id;
-- Two rows that the cast makes equal stay two rows.
CREATE MATERIALIZED VIEW merged WITH (kept.schema = 'f float8') AS SELECT DISTINCT 9007199254740991 + id FROM t WHERE id < 3;
CALL kept.sync();
CREATE TABLE before AS SELECT matview, recomputes FROM kept.views;

-- Rows may exchange their keys, and none of this takes a recompute.
UPDATE t SET n = 30 - n;
CALL kept.sync();
BEGIN;
UPDATE t SET id = -id;
UPDATE t SET id = 3 + id;
INSERT INTO t VALUES (3, 'a', 5);
COMMIT;
CALL kept.sync();
TABLE typed;
TABLE grouped;
TABLE enforced;
SELECT count(*), count(DISTINCT f) FROM merged;
DELETE FROM t WHERE id = 2;
CALL kept.sync();
SELECT count(*) FROM merged;
SELECT matview FROM kept.views now JOIN before USING (matview) WHERE now.recomputes <> before.recomputes;

-- A row that breaks the contract is an error of its view and of those above it, until it is corrected.
\set VERBOSITY sqlstate
UPDATE t SET s = 'long' WHERE id = 3;
CALL kept.sync();
TABLE typed;
TABLE grouped;
TABLE above;
UPDATE t SET s = 'c', n = -1 WHERE id = 3;
CALL kept.sync();
TABLE states;
TABLE typed;
UPDATE t SET n = 10 WHERE id = 3;
CALL kept.sync();
TABLE states;
TABLE enforced;
ALTER TABLE t ALTER n DROP NOT NULL;
UPDATE t SET n = NULL WHERE id = 3;
CALL kept.sync();
TABLE typed;
TABLE grouped;
TABLE enforced;
\set VERBOSITY default
UPDATE t SET n = 7 WHERE id = 3;
CALL kept.sync();
TABLE states;
SELECT matview, kept.verify(matview), kept.schema_of(matview) FROM before
WHERE matview IN ('typed', 'grouped', 'above', 'enforced', 'merged') ORDER BY matview::text;

DROP SCHEMA declare_maintained CASCADE;
