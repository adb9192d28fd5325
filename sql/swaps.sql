-- Exchanging two schemas' names.
SET client_min_messages = warning;
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
CREATE SCHEMA swaps;
CREATE SCHEMA blue;
CREATE SCHEMA "Green";
SET search_path = swaps;
CREATE TABLE t (id int PRIMARY KEY);
INSERT INTO t VALUES (1);
CREATE MATERIALIZED VIEW blue.v WITH (kept.maintain = 'async') AS SELECT id, 'old' AS made FROM t;
CREATE MATERIALIZED VIEW "Green".v WITH (kept.maintain = 'async') AS SELECT id, 'new' AS made FROM t WITH NO DATA;

CALL kept.swap_schemas('blue', 'Green', timeout => '0');
REFRESH MATERIALIZED VIEW "Green".v;
CALL kept.swap_schemas('blue', 'blue');
CALL kept.swap_schemas('blue', 'nothing');
CALL kept.swap_schemas('blue', 'kept');
CALL kept.swap_schemas('pg_catalog', 'blue');
CALL kept.swap_schemas('blue', NULL);
CREATE ROLE regress_swapper;
SET ROLE regress_swapper;
CALL kept.swap_schemas('blue', 'Green');
RESET ROLE;
DROP ROLE regress_swapper;

PREPARE made AS SELECT made FROM blue.v WHERE id = 1;
EXECUTE made;
BEGIN;
CALL kept.swap_schemas('blue', 'Green');
EXECUTE made;
ROLLBACK;
EXECUTE made;

-- Sinks and replacements stay with their relations, inside the schemas and out.
CREATE TABLE blue.out (id int, made text);
CREATE TABLE "Green".out (id int, made text);
CALL kept.create_sink('old', 'blue.v', 'blue.out', ARRAY['id']);
CALL kept.create_sink('new', '"Green".v', '"Green".out', ARRAY['id']);
CREATE MATERIALIZED VIEW pending WITH (kept.replaces = 'blue.v') AS SELECT id, 'newer' AS made FROM t;
CREATE VIEW outsider AS SELECT * FROM blue.v;
CREATE VIEW "Green".insider AS SELECT * FROM blue.v;
CREATE FUNCTION on_a_row("Green".v) RETURNS int RETURN 1;
CALL kept.execute('ALTER SCHEMA blue SWAP WITH "Green"');
EXECUTE made;
INSERT INTO t VALUES (2);
CALL kept.sync();
SELECT name, matview, target FROM kept.sinks ORDER BY name;
SELECT * FROM blue.out ORDER BY id;
SELECT matview, replaces FROM kept.views WHERE replaces IS NOT NULL;

-- Registered sources and fields keep their functions.
CREATE UNLOGGED TABLE blue.u (id int);
INSERT INTO blue.u VALUES (25);
CREATE FUNCTION blue.parts() RETURNS TABLE (part text, changed_at timestamptz)
BEGIN ATOMIC SELECT 'all', to_timestamp(0); END;
CREATE FUNCTION blue.f(int) RETURNS int IMMUTABLE RETURN $1 / 10;
CREATE FUNCTION "Green".f(int) RETURNS int IMMUTABLE RETURN $1;
CREATE COLLATION blue.plain FROM "C";
CALL kept.register_source('blue.u', 'blue.parts');
CREATE MATERIALIZED VIEW tens WITH (kept.maintain = 'manual', kept.partition_by = 'blue.f(id)') AS
SELECT id, 'x' AS word FROM blue.u;
SELECT kept.add_field('tens', 'word', 'blue.plain');
SET client_min_messages = error;
CALL kept.swap_schemas('blue', 'Green');
SET client_min_messages = warning;
ALTER FUNCTION "Green".f RENAME TO tenth;
SELECT obj_description(oid, 'pg_trigger') FROM pg_trigger WHERE tgrelid = '"Green".u'::regclass;
SELECT expression, data_type FROM kept.fields WHERE matview = 'tens'::regclass AND kind <> 'column' ORDER BY field_id;
SELECT target, is_stale FROM kept.stale_partitions('tens') ORDER BY target;
DROP FUNCTION "Green".tenth;
SELECT target, is_stale FROM kept.stale_partitions('tens') ORDER BY target;

DROP SCHEMA swaps, blue, "Green" CASCADE;
