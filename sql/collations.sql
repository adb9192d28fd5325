-- Keys, order and bounds under ICU collations.
CREATE SCHEMA collations;
SET search_path = collations;
SET client_min_messages = error;
\pset format unaligned
\pset tuples_only on
\set ECHO none
\i sql/shared/show_keys.sql
\i sql/shared/skips.sql
\set ECHO all

-- A nondeterministic collation merges values.
CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TABLE a (id int PRIMARY KEY);
CREATE TABLE named (v varchar(5) NOT NULL UNIQUE, folded text COLLATE nocase NOT NULL);
CREATE UNIQUE INDEX ON named (folded COLLATE "C");
SELECT * FROM show(
    $$SELECT 'a'::text COLLATE nocase k, id FROM a UNION ALL SELECT 'A', id FROM a$$,
    'SELECT v, v COLLATE nocase w, folded FROM named',
    'SELECT DISTINCT folded FROM named',
    'SELECT folded FROM named GROUP BY folded COLLATE "C", folded',
    $$SELECT id FROM a JOIN named ON v = 'x'$$,
    $$SELECT id FROM a JOIN named ON v = 'x' COLLATE nocase$$);

-- A key does not outlast the version of the collation that its source's index was built under.
CREATE COLLATION root (provider = icu, locale = 'und');
CREATE TABLE words (word text COLLATE root PRIMARY KEY);
CREATE MATERIALIZED VIEW m WITH (kept.schema = 'word text PRIMARY KEY', kept.maintain = 'manual') AS TABLE words;
CREATE VIEW trust AS
SELECT status, indisunique, (SELECT reason FROM kept.unconfirmed_keys WHERE matview = indrelid), keys('TABLE words')
FROM kept.keys JOIN pg_index ON indrelid = matview WHERE matview = 'm'::regclass;
UPDATE pg_collation SET collversion = '0.1' WHERE oid = 'root'::regcollation;
CALL kept.replan();
TABLE trust;
REINDEX TABLE words;
TABLE trust;
ALTER COLLATION root REFRESH VERSION;
TABLE trust;

-- A plain read follows the collation of the view's ORDER BY.
CREATE TABLE people (team int, who text COLLATE "C");
INSERT INTO people VALUES (1, 'Adam'), (2, 'Berta'), (3, 'Zoe');
CREATE MATERIALIZED VIEW by_name WITH (kept.maintain = 'manual')
AS SELECT who FROM people GROUP BY who ORDER BY who COLLATE "und-x-icu";
INSERT INTO people VALUES (1, 'anna');
REFRESH MATERIALIZED VIEW by_name;
TABLE by_name;

-- Bounds serve only their own collation.
CREATE COLLATION german (provider = icu, locale = 'de', version = '1');
CREATE MATERIALIZED VIEW roster WITH (kept.partition_by = 'team', kept.maintain = 'manual') AS TABLE people;
SELECT kept.add_field('roster', 'who', 'german') AS field \gset
CREATE VIEW bounds AS
SELECT target, lower_bound, upper_bound, collator_version IS NOT NULL FROM kept.field_stats
WHERE matview = 'roster'::regclass AND field_id = :field ORDER BY 1;
TABLE bounds;
SELECT name, skips.* FROM unnest('{german, sv-x-icu, C}'::text[]) name,
    skips(format($$SELECT * FROM roster WHERE who COLLATE %I > 'X'$$, name));

-- Those of another version of the collator are ignored until they are rebuilt.
ALTER COLLATION german REFRESH VERSION;
SELECT * FROM skips($$SELECT * FROM roster WHERE who COLLATE german > 'X'$$);
TABLE bounds;
REFRESH MATERIALIZED VIEW roster;
SELECT * FROM skips($$SELECT * FROM roster WHERE who COLLATE german > 'X'$$);

DROP SCHEMA collations CASCADE;
