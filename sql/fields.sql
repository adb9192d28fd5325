-- Field ids, the statistics of targets, and skipping.
SET client_min_messages = warning;
CREATE SCHEMA fields;
SET search_path = fields;

-- The hashes that Iceberg's specification lists, without their sign bit.
SELECT kept.bucket(n, 34) = 2017239379 AS int, kept.bucket(n, 34::int8) = 2017239379 AS long,
       kept.bucket(n, 14.20) = -500754589 & n AS decimal, kept.bucket(n, date '2017-11-16') = -653330422 & n AS date,
       kept.bucket(n, time '22:31:08') = -662762989 & n AS time,
       kept.bucket(n, timestamp '2017-11-16 22:31:08') = -2047944441 & n AS timestamp,
       kept.bucket(n, timestamptz '2017-11-16 14:31:08-08') = -2047944441 & n AS timestamptz,
       kept.bucket(n, text 'iceberg') = 1210000089 AS string,
       kept.bucket(n, uuid 'f79c3e09-677c-4bbd-a479-3f349cb785e7') = 1488055340 AS uuid,
       kept.bucket(n, bytea '\x00010203') = -188683207 & n AS binary
FROM (VALUES (2147483647)) buckets (n);
SELECT kept.bucket(0, 1);

CREATE TABLE people (id int PRIMARY KEY, team int, name text);
INSERT INTO people VALUES (1, 1, 'Adam'), (2, 1, 'anna'), (11, 2, 'Berta'), (12, 2, NULL), (21, 3, 'Zoe');
CREATE MATERIALIZED VIEW roster WITH (kept.partition_by = 'team, id / 10') AS
SELECT id, team, name COLLATE "C" FROM people;
SELECT kept.add_field('roster', 'lower(name)'), kept.add_field('roster', 'LOWER( "name" )') AS again,
       kept.add_field('roster', 'name') AS stored, kept.add_field('roster', 'name', 'POSIX') AS collated;
CALL kept.drop_field('roster', kept.add_field('roster', 'id + 1'));
CREATE INDEX roster_length ON roster (length(name));
DROP INDEX roster_length;
ALTER MATERIALIZED VIEW roster RENAME name TO who;
SELECT * FROM kept.fields WHERE matview = 'roster'::regclass ORDER BY field_id;

CALL kept.drop_field('roster', 1);
CALL kept.drop_field('roster', 4);
CALL kept.drop_field('roster', 7);
SELECT kept.add_field('roster', 'id + random()');
SELECT kept.add_field('roster', 'id', 'C');
SELECT kept.add_field('roster', 'who', 'no such');
SELECT kept.add_field('roster', 'id / (id - 1)');

CREATE VIEW stats AS
SELECT target, field_id, lower_bound, upper_bound, null_count, row_count, collator_version IS NOT NULL AS versioned
FROM kept.field_stats WHERE matview::text = 'roster' AND field_id IN (1, 3, 5, 6) ORDER BY 1, 2;
TABLE stats;
-- Bounds widen with the rows, and tighten at a refresh.
INSERT INTO people VALUES (3, 1, 'Carl');
DELETE FROM people WHERE id IN (1, 21);
CALL kept.sync();
SELECT * FROM stats WHERE field_id IN (1, 5);
REFRESH MATERIALIZED VIEW roster;
SELECT * FROM stats WHERE field_id IN (1, 5);

SET enable_indexscan = off;
SET enable_bitmapscan = off;
\set ECHO none
\i sql/shared/skips.sql
\set ECHO all
INSERT INTO people VALUES (21, 3, 'Zoe');
CALL kept.sync();
EXPLAIN (COSTS OFF) SELECT * FROM roster WHERE lower(who) = 'zoe';
SELECT filter, skips.* FROM unnest(ARRAY[
    $$lower(who) = 'zoe'$$, $$who COLLATE "POSIX" < 'B'$$, $$who < 'B'$$, $$who COLLATE ucs_basic < 'B'$$,
    $$who IS NULL$$, $$team IN (1, 3)$$, $$team = 1 OR id > 20$$, $$id / 10 = 1$$, $$3 < team$$, $$upper(who) = 'ZOE'$$
]) filter, skips('SELECT * FROM roster WHERE ' || filter);

-- A cached plan chooses at each execution.
SET plan_cache_mode = force_generic_plan;
PREPARE named (text) AS SELECT * FROM roster WHERE lower(who) = $1;
SELECT * FROM skips($$EXECUTE named ('dora')$$);
INSERT INTO people VALUES (13, 2, 'Dora');
CALL kept.sync();
SELECT * FROM skips($$EXECUTE named ('dora')$$);
SELECT t, (SELECT count(*) FROM roster WHERE team = t) FROM generate_series(0, 3) t;

-- The places of rows that have moved are ignored until they are rebuilt.
VACUUM FULL roster;
SELECT * FROM skips('SELECT * FROM roster WHERE team = 2');
UPDATE people SET name = 'Emil' WHERE id = 12;
CALL kept.sync();
SELECT * FROM skips('SELECT * FROM roster WHERE team = 2');
SET kept.enable_skipping = off;
SELECT * FROM skips('SELECT * FROM roster WHERE team = 2');
RESET kept.enable_skipping;

-- Ids outlast a change of partitioning. An adopted view has statistics too.
ALTER MATERIALIZED VIEW roster SET (kept.partition_by = 'kept.bucket(2, id)');
SELECT field_id, kind, expression FROM kept.fields WHERE matview = 'roster'::regclass AND kind <> 'column' ORDER BY 1;
SELECT * FROM stats WHERE field_id = 1;
CREATE MATERIALIZED VIEW adopted AS SELECT id FROM people;
ALTER MATERIALIZED VIEW adopted SET (kept.maintain = 'manual', kept.security_invoker);
SELECT target, lower_bound, upper_bound, row_count FROM kept.field_stats WHERE matview = 'adopted'::regclass;

-- Bounds are a view's values, and take the same rights.
CREATE ROLE regress_field_reader;
GRANT USAGE ON SCHEMA fields TO regress_field_reader;
GRANT SELECT (id) ON roster TO regress_field_reader;
GRANT SELECT ON adopted TO regress_field_reader;
CREATE VIEW shown AS
SELECT (SELECT count(DISTINCT matview) FROM kept.fields) AS fields, (SELECT count(*) FROM kept.field_stats) AS stats;
GRANT SELECT ON shown TO regress_field_reader;
SET ROLE regress_field_reader;
TABLE shown;
SELECT * FROM kept.stale_partitions('adopted');
SELECT kept.add_field('adopted', 'id + 1');
RESET ROLE;
GRANT SELECT ON people TO regress_field_reader;
SET ROLE regress_field_reader;
TABLE shown;
RESET ROLE;

-- Labels in the targets' names change, and those in expressions follow.
CREATE TYPE mood AS ENUM ('a');
CREATE TYPE pair AS (moods mood[], x int);
CREATE TABLE pairs (p pair, n int);
INSERT INTO pairs VALUES (('{a}', 1), 1);
CREATE MATERIALIZED VIEW by_pair WITH (kept.maintain = 'immediate', kept.partition_by = 'p') AS TABLE pairs;
SELECT kept.add_field('by_pair', $$(p).moods[(p).x] = 'a'$$);
ALTER TYPE mood RENAME VALUE 'a' TO 'z';
UPDATE pairs SET n = 2;
SELECT n FROM by_pair WHERE n = 2;
ALTER TYPE pair RENAME ATTRIBUTE x TO y;
UPDATE pairs SET n = 3;
SELECT n FROM by_pair WHERE n = 3;
SELECT expression, data_type FROM kept.fields WHERE matview = 'by_pair'::regclass AND expression IS NOT NULL;
CREATE MATERIALIZED VIEW by_name WITH (kept.partition_by = 'n::regclass') AS TABLE pairs;

-- Skipping raises no error that the filter would not, and minds clock changes.
CREATE TABLE moments (k int, n int, at timestamp);
INSERT INTO moments VALUES (1, 1, '2024-03-10 02:30'), (1, 2, '2024-03-10 03:00');
CREATE MATERIALIZED VIEW by_k WITH (kept.maintain = 'manual', kept.partition_by = 'k') AS TABLE moments;
SELECT count(*) FROM by_k WHERE k > 0 OR n = (SELECT n FROM moments);
SELECT count(*) FROM by_k WHERE k < 0 OR n = (SELECT n FROM moments);
SET plan_cache_mode = force_generic_plan;
PREPARE divided(int) AS SELECT count(*) FROM by_k WHERE k > 0 OR n = 10 / $1;
EXECUTE divided(0);
RESET plan_cache_mode;
SET TimeZone = 'America/New_York';
SELECT n FROM by_k WHERE at > timestamptz '2024-03-10 03:15';
RESET TimeZone;

-- Each row is read once when a subquery's result arrives in the middle of the scan.
CREATE MATERIALIZED VIEW spread WITH (kept.maintain = 'manual', kept.partition_by = 'k') AS
SELECT n / 500 AS k, n FROM generate_series(0, 2999) n;
SELECT count(*), count(DISTINCT n) AS different FROM spread WHERE k < 2 OR k = (SELECT 4);

DROP SCHEMA fields CASCADE;
DROP ROLE regress_field_reader;
