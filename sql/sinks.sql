-- Sinks into local tables. Those into foreign tables are in test/cluster/sinks.
CREATE SCHEMA sinks;
SET search_path = sinks;
SET client_min_messages = warning;
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
CREATE TABLE t (id int PRIMARY KEY, g text, n int);
INSERT INTO t VALUES (1, 'a', 10), (2, 'a', 20), (3, 'b', 30), (4, NULL, 40);
CREATE MATERIALIZED VIEW sums WITH (kept.maintain = 'async') AS SELECT g, sum(n) AS total FROM t GROUP BY g;
CREATE MATERIALIZED VIEW v WITH (kept.schema = 'id int PRIMARY KEY, g text, n int') AS SELECT * FROM t;

-- The target may have other types, another order and more columns. What it held is mended.
CREATE TABLE out (total numeric, seen int DEFAULT 7, g varchar(5));
INSERT INTO out VALUES (30, 1, 'a'), (0, 2, 'b'), (1, 3, 'junk'), (40, 4, NULL), (41, 5, NULL);
CREATE TABLE log (entry serial, what text);
CREATE FUNCTION log() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN INSERT INTO sinks.log (what) VALUES (TG_OP || ' ' || coalesce(NEW, OLD)::text); RETURN NULL; END $$;
CALL kept.create_sink('out', 'sums', 'out', key => ARRAY['g'], overwrite => true);
SELECT * FROM out ORDER BY g;
SELECT * FROM kept.sinks;
CREATE TRIGGER log AFTER INSERT OR UPDATE OR DELETE ON out FOR EACH ROW EXECUTE FUNCTION log();
BEGIN;
UPDATE t SET n = 41 WHERE id = 4;
UPDATE t SET g = 'c' WHERE id = 3;
COMMIT;
CALL kept.sync('sums');
SELECT what FROM log ORDER BY what;

-- A replacement sends only the rows that differ, and appended columns none.
TRUNCATE log;
CALL kept.execute($$CREATE OR REPLACE MATERIALIZED VIEW sums AS SELECT g, sum(n) AS total FROM t WHERE id > 1 GROUP BY g$$);
CALL kept.execute($$CREATE OR REPLACE MATERIALIZED VIEW sums WITH (add_columns) AS SELECT g, sum(n) AS total, count(*) AS rows FROM t WHERE id > 1 GROUP BY g$$);
SELECT what FROM log ORDER BY what;
ALTER TABLE out ADD rows int;
DELETE FROM out WHERE g = 'c';
CALL kept.repair_sink('out');
SELECT * FROM out ORDER BY g;

-- Renames are followed, and a new table under the old name is not written to.
CREATE SCHEMA sinks_aside;
ALTER TABLE out RENAME total TO "The total";
ALTER TABLE out RENAME TO "Out";
ALTER TABLE "Out" SET SCHEMA sinks_aside;
ALTER SCHEMA sinks_aside RENAME TO sinks_moved;
ALTER MATERIALIZED VIEW sums RENAME g TO grp;
CREATE TABLE out (g text, total int8, rows int);
INSERT INTO t VALUES (5, 'd', 50);
CALL kept.sync('sums');
SELECT * FROM kept.sinks;
SELECT (SELECT count(*) FROM out), * FROM sinks_moved."Out" WHERE g = 'd';
RESET client_min_messages;
DROP TABLE sinks_moved."Out";
SET client_min_messages = warning;
SELECT count(*) FROM kept.sinks;

-- What is refused.
CREATE TABLE copy (LIKE t INCLUDING ALL);
CREATE UNLOGGED TABLE unlogged (LIKE t);
CREATE TABLE dates (id int, g text, n date);
CREATE TABLE floats (id float4, g text, n int);
CREATE TABLE checked (LIKE t, CHECK (n < 20));
CALL kept.create_sink('s', 'v', 'copy', ARRAY['g']);
CALL kept.create_sink('s', 'sums', 'out', key => '{}');
CALL kept.create_sink('s', 'v', 'copy', ARRAY['nope']);
CALL kept.create_sink('s', 'v', 'copy', ARRAY['id', NULL]);
CALL kept.create_sink('', 'v', 'copy');
CALL kept.create_sink('s', 'v', NULL);
CALL kept.create_sink('s', 't', 'copy');
CALL kept.create_sink('s', 'v', 'sums');
CALL kept.create_sink('s', 'v', 'unlogged');
CALL kept.create_sink('s', 'v', 'out');
CALL kept.create_sink('s', 'v', 'dates');
CALL kept.create_sink('s', 'v', 'floats');
CALL kept.create_sink('s', 'v', 't');
\set VERBOSITY terse
CALL kept.create_sink('s', 'v', 'checked');
\set VERBOSITY default
CALL kept.drop_sink('s');
CALL kept.create_sink('s', 'v', 'copy');
CALL kept.create_sink('s', 'v', 'checked');
CALL kept.create_sink('again', 'v', 'copy');
CREATE MATERIALIZED VIEW r WITH (kept.replaces = v) AS SELECT * FROM copy;

-- Rights: the view's owner writes.
CREATE ROLE regress_sinker;
GRANT USAGE, CREATE ON SCHEMA sinks TO regress_sinker;
GRANT SELECT ON t, checked TO regress_sinker;
SET ROLE regress_sinker;
SELECT count(*) FROM kept.sinks;
CALL kept.drop_sink('s');
CALL kept.create_sink('theirs', 'v', 'checked');
CREATE MATERIALIZED VIEW theirs WITH (kept.maintain = 'manual') AS SELECT * FROM t;
CALL kept.create_sink('theirs', 'theirs', 'checked', ARRAY['id']);
RESET ROLE;

-- Rows may exchange the values of another unique index.
CREATE UNIQUE INDEX ON copy (n);
UPDATE t SET n = 30 - n WHERE id < 3;
CALL kept.sync('v');
SELECT * FROM copy WHERE id < 3 ORDER BY id;

-- A key that is not enforced has one of its rows, until the last is gone.
CREATE TABLE one_each (LIKE t, UNIQUE NULLS NOT DISTINCT (g));
CALL kept.create_sink('one_each', 'v', 'one_each', ARRAY['g'], enforced => false);
SELECT g, (id, g, n)::text IN (SELECT t::text FROM t) FROM one_each ORDER BY g;
DELETE FROM t WHERE id = (SELECT id FROM one_each WHERE g = 'a');
CALL kept.sync('v');
SELECT count(*) FROM one_each JOIN t USING (id, g, n) WHERE g = 'a';
DELETE FROM t WHERE g = 'a' OR g IS NULL;
CALL kept.sync('v');
SELECT g FROM one_each ORDER BY g;

-- So has a key that is lost.
ALTER TABLE t DROP CONSTRAINT t_pkey;
INSERT INTO t VALUES (5, 'd', 51);
CALL kept.sync('v');
SELECT name, enforced, state FROM kept.sinks ORDER BY name;
DELETE FROM t WHERE n = 51;
ALTER TABLE t ADD PRIMARY KEY (id);
REFRESH MATERIALIZED VIEW v;
SELECT * FROM copy ORDER BY id;
SELECT name, enforced, state FROM kept.sinks ORDER BY name;

-- An emptied view leaves its targets alone, and a dropped sink too.
CALL kept.drop_sink('one_each');
REFRESH MATERIALIZED VIEW v WITH NO DATA;
DELETE FROM t WHERE id = 3;
SELECT state, (SELECT count(*) FROM copy) FROM kept.sinks;
REFRESH MATERIALIZED VIEW v;
SELECT state, (SELECT count(*) FROM copy), (SELECT count(*) FROM one_each) FROM kept.sinks;

-- No target has a deferred constraint, or shares rows with another.
CREATE MATERIALIZED VIEW ids WITH (kept.schema = 'id int PRIMARY KEY') AS SELECT 1 AS id;
CREATE TABLE known (id int PRIMARY KEY);
INSERT INTO known VALUES (1);
CREATE TABLE whole (id int) PARTITION BY LIST (id);
CREATE TABLE part PARTITION OF whole DEFAULT;
ALTER TABLE part ADD CONSTRAINT late FOREIGN KEY (id) REFERENCES known DEFERRABLE INITIALLY DEFERRED;
CALL kept.create_sink('whole', 'ids', 'whole');
ALTER TABLE part ALTER CONSTRAINT late DEFERRABLE INITIALLY IMMEDIATE;
CALL kept.create_sink('whole', 'ids', 'whole');
CALL kept.create_sink('part', 'ids', 'part');
TABLE whole;

-- An identity takes the view's values if it is in the key. Nothing else that is GENERATED ALWAYS can.
CREATE TABLE numbered (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n int);
INSERT INTO numbered (n) VALUES (10), (20);
CREATE MATERIALIZED VIEW both_columns WITH (kept.maintain = 'async') AS TABLE numbered;
CREATE MATERIALIZED VIEW key_alone WITH (kept.maintain = 'async') AS SELECT id FROM numbered;
CREATE TABLE both_out (LIKE numbered INCLUDING ALL);
CREATE TABLE key_out (LIKE numbered INCLUDING ALL);
CALL kept.create_sink('both_out', 'both_columns', 'both_out', ARRAY['id']);
CALL kept.create_sink('key_out', 'key_alone', 'key_out', ARRAY['id']);
UPDATE numbered SET n = 11 WHERE id = 1;
UPDATE numbered SET id = DEFAULT WHERE id = 2;
CALL kept.sync();
SELECT * FROM both_out b FULL JOIN key_out k ON b.id = k.id ORDER BY b.id;
SELECT name, state FROM kept.sinks WHERE name LIKE '%\_out' ORDER BY name;
CREATE TABLE counted (id int, n int GENERATED ALWAYS AS IDENTITY);
CALL kept.create_sink('refused', 'both_columns', 'counted', ARRAY['id']);
CREATE TABLE computed (id int, n int GENERATED ALWAYS AS (id * 10) STORED);
CALL kept.create_sink('refused', 'both_columns', 'computed', ARRAY['id']);

DROP SCHEMA sinks, sinks_moved CASCADE;
DROP ROLE regress_sinker;
SELECT count(*) FROM kept.sink_ledger;
