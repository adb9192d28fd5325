-- kept.explain, kept.verify and kept.require_incremental, and what creation says or refuses.
CREATE SCHEMA maintain_routines;
SET search_path = maintain_routines;
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
CREATE TABLE teams (id int PRIMARY KEY, name text, parent int);
CREATE TABLE games (id int PRIMARY KEY, team int, score int, played date);
ALTER TABLE teams REPLICA IDENTITY FULL;
ALTER TABLE games REPLICA IDENTITY FULL;
INSERT INTO teams VALUES (1, 'red', NULL), (2, 'blue', 1), (3, 'grey', 2);
INSERT INTO games SELECT i, i % 2 + 1, i % 3, current_date - i FROM generate_series(1, 9) i;
CREATE FUNCTION explained(regclass) RETURNS text RETURN regexp_replace(kept.explain($1), ' \(\d+ \w+\)', '', 'g');

CREATE MATERIALIZED VIEW standings WITH (kept.require_incremental) AS
SELECT name, max(score) FROM teams LEFT JOIN games ON team = teams.id AND played > current_date - 30 GROUP BY name;
SELECT explained('standings');
CREATE INDEX ON teams (name);
CREATE INDEX ON games (team);
CREATE INDEX ON games (played);
SELECT explained('standings') LIKE '%would help%';
-- Its own indexes stay until a REFRESH.
SELECT explained('standings') LIKE '%view''s own%', state_bytes > 0, options - 'kept.settings'
FROM kept.views WHERE matview = 'standings'::regclass;
REFRESH MATERIALIZED VIEW standings;
SELECT explained('standings') LIKE '%view''s own%', last_recompute FROM kept.views WHERE matview = 'standings'::regclass;
CREATE MATERIALIZED VIEW shares WITH (kept.require_incremental) AS SELECT id, score / sum(score) OVER () FROM games;

CREATE MATERIALIZED VIEW best WITH (kept.require_incremental) AS
SELECT id, score, rank() OVER (PARTITION BY team ORDER BY score) FROM games ORDER BY score DESC LIMIT 2;
SELECT explained('best');

-- A part with no rule is named, and recomputed only when what it reads changes.
CREATE VIEW lineage AS
WITH RECURSIVE below AS (SELECT 1 AS id UNION SELECT DISTINCT t.id FROM teams t JOIN below ON t.parent = below.id)
SELECT count(*) FROM below JOIN games ON team = below.id;
CREATE MATERIALIZED VIEW family WITH (kept.require_incremental) AS TABLE lineage;
CREATE MATERIALIZED VIEW family WITH (kept.maintain = 'async') AS TABLE lineage;
SELECT explained('family');
CALL kept.sync();
SELECT recomputes AS before FROM kept.views WHERE matview = 'family'::regclass \gset
DELETE FROM games WHERE id = 9;
CALL kept.sync();
SELECT count, strategy, recomputes - :before FROM family, kept.views WHERE matview = 'family'::regclass;
UPDATE teams SET parent = NULL WHERE id = 2;
CALL kept.sync();
SELECT count, strategy, recomputes - :before FROM family, kept.views WHERE matview = 'family'::regclass;

-- A function in C that claims to be IMMUTABLE can make views wrong, and kept.verify says so, also where
-- the answer is open. The worker has no such setting.
CREATE FUNCTION setting(text, bool) RETURNS text IMMUTABLE LANGUAGE internal AS 'show_config_by_name_missing_ok';
CREATE FUNCTION with_bonus(int) RETURNS int IMMUTABLE LANGUAGE plpgsql
AS $$BEGIN RETURN $1 + coalesce(maintain_routines.setting('test.bonus', true), '0')::int; END$$;
CREATE MATERIALIZED VIEW plain WITH (kept.maintain = 'async') AS SELECT with_bonus(id) FROM teams;
CREATE MATERIALIZED VIEW tied WITH (kept.maintain = 'async') AS SELECT with_bonus(id) FROM games ORDER BY score LIMIT 1;
CREATE MATERIALIZED VIEW listed WITH (kept.maintain = 'async') AS SELECT string_agg(with_bonus(id)::text, ',') FROM teams;
CREATE MATERIALIZED VIEW summed WITH (kept.maintain = 'async') AS SELECT sum(with_bonus(id) / 3::float8) FROM games;
CREATE MATERIALIZED VIEW numbered WITH (kept.maintain = 'async') AS SELECT lag(with_bonus(id)) OVER (ORDER BY id) FROM teams;
CREATE VIEW verified AS
SELECT kept.verify('plain') AS plain, kept.verify('tied') AS tied, kept.verify('listed') AS listed,
       kept.verify('summed') AS summed, kept.verify('numbered') AS numbered;
UPDATE teams SET name = name WHERE id = 1;
UPDATE games SET played = played WHERE id < 5;
TABLE verified;
SET test.bonus = 100;
TABLE verified;

-- What no feed describes is refused by name.
CREATE UNLOGGED TABLE scratch (n int);
CREATE FUNCTION might_read() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN 1; END';
DO $$
DECLARE
  query text;
BEGIN
  FOREACH query IN ARRAY ARRAY[
    'SELECT random() FROM games', 'SELECT id, now() - played FROM games', 'SELECT * FROM (SELECT localtimestamp) x',
    'SELECT id FROM games WHERE played < clock_timestamp()', 'SELECT might_read()',
    'SELECT id FROM games TABLESAMPLE system (50)', 'SELECT xmin AS writer FROM games', 'TABLE scratch',
    'SELECT ''now''::text::time', 'SELECT id FROM games WHERE played < ''Today 10:00''::text::timestamp',
    'SELECT id FROM games WHERE played < coalesce(nullif(id, 1)::text, ''now'')::date',
    'SELECT id FROM games WHERE played = ANY (''{today}''::text[]::date[])',
    'SELECT id FROM games WHERE played <@ ''[yesterday,)''::text::daterange',
    'SELECT relname FROM pg_class', 'SELECT current_setting(''work_mem'')'] LOOP
    BEGIN
      EXECUTE 'CREATE MATERIALIZED VIEW refused WITH (kept.maintain = ''async'') AS ' || query;
      RAISE 'accepted: %', query;
    EXCEPTION WHEN feature_not_supported THEN
      RAISE NOTICE '%', SQLERRM;
    END;
  END LOOP;
END $$;

SET client_min_messages = warning;
DROP SCHEMA maintain_routines CASCADE;
