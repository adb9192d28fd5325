-- An immediate view through DDL on itself and on what it reads.
CREATE SCHEMA immediate_ddl;
SET search_path = immediate_ddl;
\pset tuples_only on
\pset format unaligned
\set SHOW_CONTEXT never

\set ECHO none
\i sql/shared/audit.sql
\set ECHO all
CREATE VIEW watched AS
SELECT coalesce(string_agg(DISTINCT tgrelid::regclass::text, ' '), 'none') FROM pg_trigger
WHERE tgfoid = 'kept.capture'::regproc AND tgrelid::regclass::text NOT LIKE '%.%';

-- Partitions: written straight, moved between, made, attached, detached, truncated and dropped.
CREATE TABLE events (day int, kind text, n int) PARTITION BY RANGE (day);
CREATE TABLE day1 PARTITION OF events FOR VALUES FROM (1) TO (2);
INSERT INTO events VALUES (1, 'a', 1), (1, 'b', 2);
CREATE MATERIALIZED VIEW by_kind WITH (kept.maintain = 'immediate') AS SELECT kind, sum(n) FROM events GROUP BY kind;
CREATE MATERIALIZED VIEW best WITH (kept.maintain = 'immediate') AS SELECT max(sum) FROM by_kind;
CREATE TABLE later PARTITION OF events FOR VALUES FROM (3) TO (9) PARTITION BY LIST (kind);
CREATE TABLE later_rest PARTITION OF later DEFAULT;
INSERT INTO later_rest VALUES (3, 'a', 10);
UPDATE events SET day = 4, n = 3 WHERE kind = 'b';
SELECT audit();
CREATE TABLE day2 (gone int, n int, kind text, day int);
ALTER TABLE day2 DROP gone;
INSERT INTO day2 VALUES (100, 'c', 2);
ALTER TABLE events ATTACH PARTITION day2 FOR VALUES FROM (2) TO (3);
SELECT audit();
UPDATE day2 SET kind = 'a';
SELECT audit(), * FROM watched;
ALTER TABLE events DETACH PARTITION day2 CONCURRENTLY;
INSERT INTO day2 VALUES (1000, 'd', 2);
SELECT audit(), * FROM watched;
TRUNCATE day1;
SELECT audit();
INSERT INTO day1 VALUES (1, 'e', 5);
DROP TABLE later;
SELECT audit(), * FROM watched;

-- The triggers cannot be turned off or taken away, or used for anything else.
ALTER TABLE day1 DISABLE TRIGGER ALL;
INSERT INTO day1 VALUES (1, 'f', 6);
SELECT format('DROP TRIGGER %I ON day1', tgname) AS statement FROM pg_trigger WHERE tgrelid = 'day1'::regclass LIMIT 1 \gset
:statement;
INSERT INTO day1 VALUES (1, 'g', 7);
SELECT audit(), count(*) FROM pg_trigger WHERE tgrelid = 'day1'::regclass;
CREATE TRIGGER mine AFTER INSERT ON day2 FOR EACH ROW EXECUTE FUNCTION kept.capture('1');
INSERT INTO day2 VALUES (1, 'a', 2);
DROP TRIGGER mine ON day2;

-- Switching modes. A view stays immediate while an immediate one is built on it.
ALTER MATERIALIZED VIEW by_kind SET (kept.maintain = 'manual');
SECURITY LABEL FOR kept ON MATERIALIZED VIEW by_kind IS NULL;
ALTER MATERIALIZED VIEW best SET (kept.maintain = 'manual');
ALTER MATERIALIZED VIEW by_kind SET (kept.maintain = 'manual');
INSERT INTO events VALUES (1, 'h', 8);
SELECT audit(), * FROM watched;
ALTER MATERIALIZED VIEW best SET (kept.maintain = 'immediate');
ALTER MATERIALIZED VIEW by_kind SET (kept.maintain = 'immediate');
ALTER MATERIALIZED VIEW best SET (kept.maintain = 'immediate');
INSERT INTO events VALUES (1, 'h', 9);
SELECT audit();

-- With no rows it is not maintained, and what is built on it is in error until it has them again.
REFRESH MATERIALIZED VIEW by_kind WITH NO DATA;
INSERT INTO events VALUES (1, 'h', 10);
TABLE watched;
TABLE best;
REFRESH MATERIALIZED VIEW by_kind;
SELECT audit();
DROP MATERIALIZED VIEW by_kind CASCADE;
TABLE watched;

-- DDL that changes a result: a function, a plain view, an enum value, an inheritance child.
CREATE TYPE mood AS ENUM ('calm');
CREATE TABLE a (x int, m mood DEFAULT 'calm');
CREATE TABLE b AS SELECT 7 AS x, 'calm'::mood AS m;
INSERT INTO a VALUES (1);
CREATE FUNCTION scaled(int) RETURNS int IMMUTABLE RETURN $1 * 2;
CREATE VIEW chosen AS TABLE a;
CREATE MATERIALIZED VIEW derived WITH (kept.maintain = 'immediate') AS SELECT scaled(x), m::text FROM chosen;
CREATE OR REPLACE FUNCTION scaled(int) RETURNS int IMMUTABLE RETURN $1 * 3;
TABLE derived;
ALTER TYPE mood RENAME VALUE 'calm' TO 'still';
TABLE derived;
ALTER TABLE b INHERIT a;
UPDATE b SET x = 8;
SELECT audit();
CREATE OR REPLACE VIEW chosen AS TABLE b;
ALTER TABLE b ADD COLUMN extra int DEFAULT 1;
INSERT INTO b VALUES (9);
SELECT audit(), * FROM watched;
CREATE OR REPLACE FUNCTION scaled(int) RETURNS int IMMUTABLE RETURN 1 / ($1 - 9);
DROP TABLE a, b CASCADE;
TABLE watched;

-- A lost key lets duplicates in at once, and is trusted again when it comes back.
CREATE TABLE people (id int PRIMARY KEY, name text);
CREATE MATERIALIZED VIEW names WITH (kept.maintain = 'immediate', kept.schema = 'id int PRIMARY KEY, name text') AS TABLE people;
INSERT INTO people VALUES (1, 'Ann');
ALTER TABLE people DROP CONSTRAINT people_pkey;
INSERT INTO people VALUES (1, 'Bob');
SELECT audit(), status FROM kept.keys WHERE matview = 'names'::regclass;
DELETE FROM people WHERE name = 'Bob';
ALTER TABLE people ADD PRIMARY KEY (id);
SELECT audit(), status FROM kept.keys WHERE matview = 'names'::regclass;
CREATE MATERIALIZED VIEW unique_names WITH (kept.maintain = 'immediate', kept.enforce_keys, kept.schema = 'name text PRIMARY KEY')
AS SELECT name FROM people;
INSERT INTO people VALUES (2, 'Ann');
DROP MATERIALIZED VIEW unique_names;

-- A replacement changes which tables are watched, and reaches the views above.
CREATE TABLE guests AS SELECT 5 AS id, 'Eve' AS name;
ALTER TABLE guests ADD PRIMARY KEY (id);
CREATE MATERIALIZED VIEW initials WITH (kept.maintain = 'immediate') AS SELECT left(name, 1) FROM names;
CREATE MATERIALIZED VIEW new_names WITH (kept.maintain = 'immediate', kept.replaces = 'names') AS TABLE guests;
CALL kept.apply_replacement('names', 'new_names');
INSERT INTO guests VALUES (6, 'Fay');
SELECT audit(), * FROM watched;
SELECT * FROM initials ORDER BY 1;
DROP MATERIALIZED VIEW names CASCADE;

-- What no trigger sees is refused.
CREATE MATERIALIZED VIEW plain AS TABLE people;
CREATE MATERIALIZED VIEW refused WITH (kept.maintain = 'immediate') AS TABLE plain;
CREATE MATERIALIZED VIEW refused WITH (kept.maintain = 'immediate') AS SELECT id FROM people WHERE now() > '2020-01-01';
DROP MATERIALIZED VIEW plain;

-- The owner needs TRIGGER, and a writer no right to the view. Writers go on when the owner loses a right.
CREATE ROLE regress_keeper;
CREATE ROLE regress_writer;
GRANT ALL ON SCHEMA immediate_ddl TO regress_keeper, regress_writer;
GRANT SELECT ON people TO regress_keeper;
GRANT INSERT ON people TO regress_writer;
SET ROLE regress_keeper;
CREATE MATERIALIZED VIEW who WITH (kept.maintain = 'immediate') AS SELECT id, current_user::text FROM people;
RESET ROLE;
GRANT TRIGGER ON people TO regress_keeper;
SET ROLE regress_keeper;
CREATE MATERIALIZED VIEW who WITH (kept.maintain = 'immediate') AS SELECT id, current_user::text FROM people;
SET ROLE regress_writer;
INSERT INTO people VALUES (2, 'Cy');
RESET ROLE;
SELECT * FROM who ORDER BY id;
REVOKE SELECT ON people FROM regress_keeper;
INSERT INTO people VALUES (3, 'Di');
INSERT INTO people VALUES (4, 'Ed');
TABLE who;
GRANT SELECT ON people TO regress_keeper;
SELECT count(*) FROM who;

-- The settings are those of the view's creation, and the writer keeps its own.
CREATE TABLE visits (at timestamptz);
SET TimeZone = 'UTC';
CREATE MATERIALIZED VIEW daily WITH (kept.maintain = 'immediate') AS SELECT to_char(at, 'DD') AS day, count(*) FROM visits GROUP BY 1;
SET TimeZone = 'Asia/Tokyo';
INSERT INTO visits VALUES ('2024-01-01 23:00+00');
SELECT *, current_setting('TimeZone') FROM daily;

-- An owner's function never runs under the writer's search_path, be it only in an index.
CREATE FUNCTION safe_path(int8) RETURNS int8 IMMUTABLE LANGUAGE plpgsql
AS $$ BEGIN RAISE NOTICE 'search_path is %', current_setting('search_path'); RETURN $1; END $$;
DELETE FROM visits;
SET client_min_messages = warning;  -- the build may or may not see the deleted rows
CREATE INDEX ON daily (safe_path(count));
SET client_min_messages = notice;
INSERT INTO visits VALUES ('2024-01-02');

SET client_min_messages = warning;
DROP SCHEMA immediate_ddl CASCADE;
DROP ROLE regress_keeper, regress_writer;
