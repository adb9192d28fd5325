-- Replacements: the rules for their columns, and what applying one keeps.
CREATE SCHEMA replacements;
SET search_path = replacements;
SET client_min_messages = warning;
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
CREATE TABLE t (id int PRIMARY KEY, g text NOT NULL, n int);
INSERT INTO t VALUES (1, 'a', 10), (2, 'a', 20), (3, 'b', 30), (4, 'c', NULL);
CREATE MATERIALIZED VIEW v WITH (kept.schema = 'id int8 PRIMARY KEY, g text NOT NULL, n int') AS SELECT * FROM t;
CREATE MATERIALIZED VIEW u WITH (kept.maintain = 'async') AS SELECT id, n FROM t;

-- A declared target: the schema is inherited, or must be equal.
CREATE MATERIALIZED VIEW r WITH (kept.replaces = v) AS SELECT id AS a, upper(g), n FROM t;
SELECT kept.schema_of('r');
SELECT matview, replaces FROM kept.views WHERE replaces IS NOT NULL;
DROP MATERIALIZED VIEW v;
DROP MATERIALIZED VIEW r;
CREATE MATERIALIZED VIEW r WITH (kept.replaces = v) AS SELECT n, g, n AS m FROM t;
CREATE MATERIALIZED VIEW r WITH (kept.replaces = v) AS SELECT id, nullif(g, 'a'), n FROM t;
CREATE MATERIALIZED VIEW r WITH (kept.replaces = v) AS SELECT id, g, n::int8 FROM t;
CREATE MATERIALIZED VIEW r WITH (kept.replaces = v) AS SELECT id, g FROM t;
CREATE MATERIALIZED VIEW r WITH (kept.replaces = v) AS SELECT *, 1 AS one FROM t;
CREATE MATERIALIZED VIEW r WITH (kept.replaces = v) AS SELECT id, g COLLATE "C", n FROM t;
CREATE MATERIALIZED VIEW r WITH (kept.replaces = v, kept.assert_not_null = 'n') AS SELECT * FROM t;
CREATE MATERIALIZED VIEW r (id, g, n) WITH (kept.replaces = v) AS SELECT * FROM t;
CREATE MATERIALIZED VIEW r WITH (kept.replaces = v, kept.schema = 'id int NOT NULL, h text, n int, x int NOT NULL, UNIQUE (id, x)') AS SELECT *, 1 FROM t;
CREATE MATERIALIZED VIEW r WITH (kept.replaces = v, kept.schema = 'id bigint NOT NULL, g text NOT NULL, n int4, CONSTRAINT other UNIQUE (id)') AS SELECT * FROM t;
DROP MATERIALIZED VIEW r;

-- A target that is not declared.
CREATE MATERIALIZED VIEW r WITH (kept.replaces = u) AS SELECT id::int8, n AS m FROM t;
CREATE MATERIALIZED VIEW r WITH (kept.replaces = u, kept.schema = 'id int, n int') AS SELECT id, n FROM t;
CREATE MATERIALIZED VIEW r (id, n) WITH (kept.replaces = u) AS SELECT id, n + 1 FROM t;
CALL kept.apply_replacement('u', 'r');
SELECT u.*, declared FROM u, kept.views WHERE matview = 'u'::regclass ORDER BY id;
CREATE MATERIALIZED VIEW stale WITH (kept.replaces = u) AS SELECT id, n FROM t;
CREATE MATERIALIZED VIEW r WITH (kept.replaces = u, kept.schema = 'id int PRIMARY KEY, n int') AS SELECT id, n FROM t;
CALL kept.apply_replacement('u', 'r');
SELECT key_columns, status FROM kept.keys WHERE matview = 'u'::regclass;
CALL kept.apply_replacement('u', 'stale');

-- OR REPLACE makes a pending replacement anew, and leaves its target alone.
CALL kept.execute('CREATE OR REPLACE REPLACEMENT MATERIALIZED VIEW r FOR v AS SELECT * FROM t WHERE id = 1');
CALL kept.execute('CREATE OR REPLACE REPLACEMENT MATERIALIZED VIEW r FOR v AS SELECT * FROM t WHERE id = 2');
SELECT (SELECT id FROM r), count(*) FROM v;
CALL kept.execute('CREATE OR REPLACE REPLACEMENT MATERIALIZED VIEW u FOR v AS SELECT * FROM t');
DROP MATERIALIZED VIEW r;

-- What cannot be a target or a replacement.
CREATE VIEW over_v AS SELECT * FROM v;
CREATE MATERIALIZED VIEW plain AS SELECT * FROM over_v;
CREATE MATERIALIZED VIEW r WITH (kept.replaces = v) AS SELECT * FROM v;
CREATE MATERIALIZED VIEW r WITH (kept.replaces = v) AS SELECT * FROM t WHERE id IN (SELECT id FROM plain);
CREATE MATERIALIZED VIEW r WITH (kept.replaces = plain) AS SELECT * FROM t;
CREATE MATERIALIZED VIEW r WITH (kept.replaces = t) AS SELECT * FROM t;
CREATE MATERIALIZED VIEW r WITH (kept.replaces = nothing) AS SELECT * FROM t;
CREATE MATERIALIZED VIEW r WITH (kept.replaces = 'a b') AS SELECT * FROM t;
CREATE MATERIALIZED VIEW r WITH (kept.replaces = stale) AS SELECT id, n FROM t;
CREATE MATERIALIZED VIEW r WITH (kept.add_columns) AS SELECT * FROM t;
ALTER MATERIALIZED VIEW u SET (kept.replaces = v);
CALL kept.apply_replacement('v', 'stale');
CALL kept.apply_replacement('v', 'v');
CALL kept.apply_replacement('v', NULL);
CREATE MATERIALIZED VIEW r WITH (kept.replaces = v) AS SELECT * FROM t WITH NO DATA;
CALL kept.apply_replacement('v', 'r');
REFRESH MATERIALIZED VIEW r;
CREATE VIEW over_r AS SELECT * FROM r;
CALL kept.apply_replacement('v', 'r');
DROP MATERIALIZED VIEW r, stale CASCADE;
-- A view in between can come to read the target later.
CREATE VIEW between_them AS SELECT id::int8, g, n FROM t;
CREATE MATERIALIZED VIEW r WITH (kept.replaces = v) AS SELECT * FROM between_them;
CREATE OR REPLACE VIEW between_them AS SELECT * FROM v;
CALL kept.apply_replacement('v', 'r');
DROP VIEW between_them CASCADE;

-- Applying keeps all that hangs on the view, and writes only the rows that differ.
CREATE ROLE regress_replacer;
GRANT USAGE, CREATE ON SCHEMA replacements TO regress_replacer;
GRANT SELECT ON v, t TO regress_replacer;
COMMENT ON MATERIALIZED VIEW v IS 'stays';
CREATE INDEX v_by_n ON v (n);
CREATE MATERIALIZED VIEW sums WITH (kept.maintain = 'async') AS SELECT g, sum(n) FROM v GROUP BY g;
CREATE TABLE t2 (LIKE t INCLUDING ALL);
INSERT INTO t2 SELECT id, g, CASE id WHEN 3 THEN 33 ELSE n END FROM t WHERE id > 1;
CREATE MATERIALIZED VIEW r WITH (kept.replaces = v, kept.max_lag = '1 ms') AS SELECT * FROM t2;
INSERT INTO t2 VALUES (5, 'd', 50);
CALL kept.sync('r');
SELECT (SELECT count(*) FROM v WHERE id = 5), (SELECT count(*) FROM r WHERE id = 5);
CREATE TABLE before AS SELECT 'v'::regclass::oid, id, v.xmin::text AS written FROM v;
SET ROLE regress_replacer;
CREATE MATERIALIZED VIEW theirs WITH (kept.replaces = v) AS SELECT * FROM t;
CALL kept.apply_replacement('v', 'r');
CALL kept.execute('CREATE OR REPLACE MATERIALIZED VIEW v AS SELECT * FROM t');
RESET ROLE;
BEGIN;
CALL kept.apply_replacement('v', 'r');
SELECT id FROM v ORDER BY id;
ROLLBACK;
SELECT id FROM v ORDER BY id;
ALTER MATERIALIZED VIEW v RENAME TO "V renamed";
SELECT matview, replaces FROM kept.views WHERE replaces IS NOT NULL;
CALL kept.execute('ALTER MATERIALIZED VIEW "V renamed" APPLY REPLACEMENT replacements.r');
ALTER MATERIALIZED VIEW "V renamed" RENAME TO v;
SELECT v.*, written = v.xmin::text AS untouched FROM v LEFT JOIN before USING (id) ORDER BY id;
SELECT to_regclass('r') IS NULL, (SELECT DISTINCT oid FROM before) = 'v'::regclass, obj_description('v'::regclass),
       has_table_privilege('regress_replacer', 'v', 'SELECT'), to_regclass('v_by_n');
SELECT label::jsonb -> 'options' FROM pg_seclabel WHERE objoid = 'v'::regclass;
-- It follows its new source, and depends on that alone.
UPDATE t2 SET n = 51 WHERE id = 5;
UPDATE t SET n = 0 WHERE id = 2;
CALL kept.sync();
SELECT * FROM sums ORDER BY g;
SELECT DISTINCT refobjid::regclass FROM pg_depend JOIN pg_rewrite r ON objid = r.oid AND classid = r.tableoid
WHERE ev_class = 'v'::regclass AND refclassid = 'pg_class'::regclass ORDER BY 1;

-- Keys are confirmed again for the new query.
ALTER TABLE t2 DROP CONSTRAINT t2_pkey;
INSERT INTO t2 VALUES (5, 'd', 52);
CALL kept.sync('v');
SELECT status, (SELECT count(*) FROM v WHERE id = 5) FROM kept.keys WHERE matview = 'v'::regclass;
CALL kept.execute('CREATE OR REPLACE MATERIALIZED VIEW v AS SELECT * FROM t2');
CALL kept.execute('CREATE OR REPLACE MATERIALIZED VIEW v WITH (fillfactor = 80) AS SELECT id, min(g), max(n) FROM t2 GROUP BY id');
SELECT status, (SELECT n FROM v WHERE id = 5) FROM kept.keys WHERE matview = 'v'::regclass;
SELECT reloptions FROM pg_class WHERE oid = 'v'::regclass;

-- Appended columns. The view had no TOAST table.
CREATE DOMAIN note AS text;
CREATE MATERIALIZED VIEW ids WITH (kept.maintain = 'async') AS SELECT * FROM u;
CALL kept.execute($$
  CREATE REPLACEMENT MATERIALIZED VIEW r (id int PRIMARY KEY, n int, long note NOT NULL) FOR u WITH (add_columns = true) AS
  SELECT id, n, (SELECT string_agg(md5((id * i)::text), '' ORDER BY i) FROM generate_series(1, 1000) i) FROM t;
  ALTER MATERIALIZED VIEW u APPLY REPLACEMENT r
$$);
INSERT INTO t VALUES (6, 'e', 60);
CALL kept.sync();
SELECT kept.schema_of('u');
SELECT id, n, length(long) FROM u ORDER BY id;
SELECT * FROM ids ORDER BY id;
SELECT (row).id, length((row).long) FROM (SELECT u AS row FROM u WHERE id = 6 OFFSET 0) whole;
DROP DOMAIN note;
CALL kept.execute($$CREATE OR REPLACE MATERIALIZED VIEW u (id int PRIMARY KEY, x int, n int, long note NOT NULL) WITH (add_columns = true) AS SELECT id, 1, n, g FROM t$$);
CALL kept.execute($$CREATE OR REPLACE MATERIALIZED VIEW ids WITH (add_columns = true) AS SELECT id, n, n AS id FROM t$$);
CALL kept.execute($$CREATE OR REPLACE MATERIALIZED VIEW ids WITH (add_columns = true) AS SELECT id, n, g FROM t WHERE id < 3$$);
SELECT * FROM ids ORDER BY id;

-- OR REPLACE is all or nothing, and only for kept views.
CALL kept.execute('CREATE OR REPLACE MATERIALIZED VIEW ids AS SELECT id, 1 / n AS n, g FROM t');
CALL kept.execute('CREATE OR REPLACE MATERIALIZED VIEW ids AS SELECT * FROM ids');
CALL kept.execute('CREATE OR REPLACE MATERIALIZED VIEW ids AS SELECT id, n, g FROM t WITH NO DATA');
CALL kept.execute('CREATE OR REPLACE MATERIALIZED VIEW IF NOT EXISTS ids AS SELECT id, n, g FROM t');
CALL kept.execute('CREATE OR REPLACE MATERIALIZED VIEW plain AS SELECT * FROM t');
SELECT * FROM ids ORDER BY id;

-- A key that a pending replacement loses is lost in the target too.
CREATE TABLE t3 (id int PRIMARY KEY, g text, n int);
CREATE MATERIALIZED VIEW r WITH (kept.replaces = v) AS SELECT * FROM t3;
ALTER TABLE t3 DROP CONSTRAINT t3_pkey;
INSERT INTO t3 VALUES (1, 'a', 1), (1, 'a', 2);
CALL kept.apply_replacement('v', 'r');
SELECT status, (SELECT count(DISTINCT id) || ' of ' || count(*) FROM v) FROM kept.keys WHERE matview = 'v'::regclass;

-- Fields keep their ids, and their statistics follow the rows.
CREATE MATERIALIZED VIEW parted WITH (kept.maintain = 'manual', kept.partition_by = 'id % 2') AS SELECT id, n FROM t;
SELECT kept.add_field('parted', 'n + 1');
CALL kept.execute($$CREATE OR REPLACE MATERIALIZED VIEW parted WITH (add_columns) AS SELECT id, n, g FROM t WHERE id < 4$$);
SELECT field_id, kind, name, expression FROM kept.fields WHERE matview = 'parted'::regclass ORDER BY 1;
SELECT target, lower_bound, upper_bound, row_count FROM kept.field_stats WHERE matview = 'parted'::regclass AND field_id = 5 ORDER BY 1;
CREATE MATERIALIZED VIEW r WITH (kept.replaces = parted, kept.partition_by = 'g') AS SELECT id, n, g FROM t;
CALL kept.apply_replacement('parted', 'r');
SELECT field_id FROM kept.fields WHERE matview = 'parted'::regclass ORDER BY 1;
SELECT target, is_stale FROM kept.stale_partitions('parted') ORDER BY 1;

-- An immediate view follows its new source at once, and so do its dependents and its sink.
CREATE MATERIALIZED VIEW prompt WITH (kept.maintain = 'immediate') AS SELECT g, sum(n) AS total FROM t GROUP BY g;
CREATE MATERIALIZED VIEW prompt_total WITH (kept.maintain = 'immediate') AS SELECT sum(total) FROM prompt;
CREATE TABLE prompt_out (g text PRIMARY KEY, total int8, rows int8);
CALL kept.create_sink('prompt', 'prompt', 'prompt_out', ARRAY['g']);
CREATE MATERIALIZED VIEW r WITH (kept.replaces = prompt, kept.add_columns) AS
SELECT g, sum(n) AS total, count(*) AS rows FROM t3 GROUP BY g;
BEGIN;
CALL kept.apply_replacement('prompt', 'r');
SELECT * FROM prompt_total;
INSERT INTO t3 VALUES (2, 'b', 100);
INSERT INTO t VALUES (7, 'a', 1000);
SELECT * FROM prompt JOIN prompt_out USING (g), prompt_total ORDER BY g;
COMMIT;
SELECT count(*) FROM pg_trigger WHERE tgrelid = 't'::regclass;

DROP SCHEMA replacements CASCADE;
DROP ROLE regress_replacer;
