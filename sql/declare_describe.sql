-- kept.schema_of, kept.infer_schema, EXPLAIN (schema), kept.show_create, and who may call them.
CREATE SCHEMA declare_describe;
SET search_path = declare_describe;
SET client_min_messages = warning;
\set SHOW_CONTEXT never
CREATE TABLE t (id int PRIMARY KEY, "Tag" varchar(5), doc json, at timestamptz);
INSERT INTO t VALUES (1, 'a', '{}', '2020-01-01 03:00+00'), (2, NULL, NULL, NULL);
\pset format unaligned
\pset tuples_only on

-- kept.schema accepts whatever is inferred, and gives it back unchanged.
CREATE FUNCTION round_trip(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  inferred text := kept.infer_schema(query);
BEGIN
  EXECUTE format('CREATE MATERIALIZED VIEW v WITH (kept.maintain = manual, kept.schema = %L) AS %s', inferred, query);
  ASSERT kept.schema_of('v') = inferred;
  DROP MATERIALIZED VIEW v;
  RETURN inferred;
END $$;
SELECT round_trip(q) FROM unnest(ARRAY[
  'SELECT id, "Tag", doc FROM t;',
  'SELECT "Tag", count(*), count(doc), 1 AS count_2 FROM t GROUP BY 1',
  'SELECT json_agg(doc), max(id) FROM t',
  'SELECT json_agg(doc) FROM t',
  'SELECT min(id) AS xmin, max(id) AS xmax FROM t',
  'SELECT id + 1, id + 2, "Tag"::bpchar, "Tag"::"char" AS "order" FROM t',
  'SELECT * FROM (SELECT id FROM t) a, (SELECT id FROM t) b']) q;
SELECT kept.infer_schema('SELECT nope FROM t');
SELECT kept.infer_schema('SELECT ROW(1, 2)');
SELECT kept.infer_schema('DELETE FROM t RETURNING id');
SELECT kept.infer_schema('SELECT 1; SELECT 2');
SELECT kept.infer_schema('SELECT 1 INTO x');

EXPLAIN (schema) SELECT DISTINCT "Tag" FROM t;
EXPLAIN (schema) CREATE MATERIALIZED VIEW v (k) AS SELECT id FROM t;
EXPLAIN (schema) CREATE MATERIALIZED VIEW v WITH (kept.schema = 'k bigint PRIMARY KEY') AS SELECT id FROM t;
EXPLAIN (schema) CREATE MATERIALIZED VIEW v WITH (kept.assert_not_null = 'at') AS SELECT at FROM t;
EXPLAIN (schema off, costs off) SELECT 1;
EXPLAIN (schema, analyze) SELECT 1;
EXPLAIN (schema) DELETE FROM t;

CREATE MATERIALIZED VIEW ordinary AS SELECT id FROM t;
SELECT kept.schema_of('ordinary');
SELECT kept.schema_of('t');
SELECT kept.show_create('ordinary');

-- show_create makes the same view again, under any search_path and time zone.
CREATE FUNCTION remake(view regclass) RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog SET TimeZone = 'UTC' AS $$
DECLARE
  name text := view::text;
  statement text := kept.show_create(view);
  facts text := $q$SELECT ROW(label, pg_get_viewdef(oid), reloptions, relispopulated)::text
                   FROM pg_class JOIN pg_seclabel ON objoid = oid WHERE oid = $1::regclass$q$;
  before text;
  after text;
BEGIN
  EXECUTE facts INTO before USING name;
  EXECUTE 'DROP MATERIALIZED VIEW ' || name;
  EXECUTE statement;
  EXECUTE facts INTO after USING name;
  ASSERT before = after, before || after;
  RETURN split_part(statement, E' AS\n', 1);
END $$;
SET TimeZone = 'UTC';
CREATE MATERIALIZED VIEW "It's" WITH (fillfactor = 50, toast.autovacuum_enabled = off, kept.max_lag = '2 min',
  kept.schema = $$"i'd" bigint CONSTRAINT k PRIMARY KEY, tag varchar(2), doc json$$) AS SELECT id, "Tag", doc FROM t ORDER BY 1;
CREATE MATERIALIZED VIEW asserted (a) WITH (kept.assert_not_null = 'a') AS SELECT id FROM t WITH NO DATA;
SET TimeZone = 'America/New_York';
CREATE MATERIALIZED VIEW days WITH (kept.maintain = 'manual') AS SELECT at::date - date '2020-01-01' AS day FROM t;
SELECT remake('"It''s"');
SELECT remake('asserted');
SELECT remake('days');
SELECT min(day) FROM days;
CREATE MATERIALIZED VIEW v WITH (kept.settings = '{"role": "postgres"}') AS SELECT 1;
CREATE MATERIALIZED VIEW v WITH (kept.settings = '{"TimeZone": "Nowhere"}') AS SELECT 1;

-- Rights.
CREATE ROLE regress_describer;
GRANT USAGE, CREATE ON SCHEMA declare_describe TO regress_describer;
SET ROLE regress_describer;
SELECT kept.schema_of('"It''s"');
SELECT kept.show_create('"It''s"');
SELECT kept.infer_schema('SELECT id FROM t');
EXPLAIN (schema) SELECT (SELECT max(id) FROM t);
SELECT count(*) FROM kept.keys;
SELECT * FROM kept.key_ledger;
CALL kept.replan('"It''s"');
CALL kept.replan();
\set VERBOSITY sqlstate
ALTER MATERIALIZED VIEW days SET (kept.maintain = 'async');
REFRESH MATERIALIZED VIEW days;
CREATE MATERIALIZED VIEW stolen WITH (kept.maintain = 'manual') AS SELECT id FROM t;
\set VERBOSITY default
RESET ROLE;
GRANT SELECT ON t, "It's" TO regress_describer;
SET ROLE regress_describer;
CREATE MATERIALIZED VIEW own WITH (kept.maintain = 'manual', kept.schema = 'id bigint PRIMARY KEY, tag varchar(2)')
AS SELECT id, "Tag" FROM t;
REFRESH MATERIALIZED VIEW own;
SELECT matview, key_columns, status FROM kept.keys ORDER BY matview::text;
RESET ROLE;

DROP SCHEMA declare_describe CASCADE;
DROP ROLE regress_describer;
