-- A declared schema: names, nullability, keys, and what a schema may not hold.
CREATE SCHEMA declare_schema;
SET search_path = declare_schema;
SET client_min_messages = warning;
\set SHOW_CONTEXT never
CREATE TABLE t (id int PRIMARY KEY, grp text, n int);
INSERT INTO t VALUES (1, 'a', 10), (2, 'a', NULL), (3, NULL, 30);

-- Makes a view with this schema and query, and returns its schema or the error.
CREATE FUNCTION try(schema text, query text DEFAULT 'SELECT id, grp FROM t') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  result text;
BEGIN
  EXECUTE format('CREATE MATERIALIZED VIEW tried WITH (kept.maintain = manual, kept.schema = %L) AS %s', schema, query);
  result := kept.schema_of('tried');
  DROP MATERIALIZED VIEW tried;
  RETURN result;
EXCEPTION WHEN OTHERS THEN
  RETURN SQLSTATE || ' ' || SQLERRM;
END $$;
\pset format unaligned
\pset tuples_only on

-- Names match by position. A column is nullable unless declared otherwise, whatever its source is.
CREATE MATERIALIZED VIEW named WITH (kept.schema = 'a int, "B b" text') AS SELECT id, grp FROM t;
SELECT attname, attnotnull FROM pg_attribute WHERE attrelid = 'named'::regclass AND attnum > 0 ORDER BY attnum;
SELECT try('a bigint, b bigint', 'SELECT count(*), count(grp) FROM t');
SELECT try('a int');
SELECT try('a int, b text, c text');
SELECT try('');
SELECT try('a int, a text');
CREATE MATERIALIZED VIEW listed (x, y) WITH (kept.schema = 'a int, b text') AS SELECT id, grp FROM t;

-- NOT NULL is checked at creation, at REFRESH, and in maintenance.
SELECT left(try('id int, grp text NOT NULL'), 5);
CREATE MATERIALIZED VIEW checked WITH (kept.schema = 'id int, n int NOT NULL', kept.maintain = 'manual')
AS SELECT id, n FROM t WHERE id <> 2;
CREATE MATERIALIZED VIEW asserted (a, "B") WITH (kept.assert_not_null = '(A, "B")') AS SELECT id, n FROM t WHERE id <> 2;
SELECT attrelid::regclass, attname, attnotnull FROM pg_attribute
WHERE attrelid IN ('checked'::regclass, 'asserted'::regclass) AND attnum > 0 ORDER BY attrelid, attnum;
UPDATE t SET n = NULL WHERE id = 1;
\set VERBOSITY sqlstate
REFRESH MATERIALIZED VIEW checked;
REFRESH MATERIALIZED VIEW CONCURRENTLY checked;
CALL kept.sync();
SELECT * FROM asserted;
CREATE MATERIALIZED VIEW v WITH (kept.assert_not_null = 'n') AS SELECT id, n FROM t;
\set VERBOSITY default
SELECT * FROM checked ORDER BY id;
UPDATE t SET n = 10 WHERE id = 1;
CREATE MATERIALIZED VIEW v WITH (kept.assert_not_null = 'nope') AS SELECT id FROM t;
CREATE MATERIALIZED VIEW v WITH (kept.assert_not_null = 'id n') AS SELECT id, n FROM t;
CREATE MATERIALIZED VIEW v WITH (kept.assert_not_null = 'id', kept.schema = 'id int') AS SELECT id FROM t;
CREATE MATERIALIZED VIEW v WITH (kept.assert_not_null = 'id', kept.freeze) AS SELECT id FROM t;

-- Keys.
SELECT s || '  ->  ' || try(s) FROM unnest(ARRAY[
  'id int PRIMARY KEY, grp text',
  'id int, grp text, CONSTRAINT by_id PRIMARY KEY (id)',
  'id int CONSTRAINT by_id UNIQUE NOT NULL, grp text',
  'id int UNIQUE NULLS NOT DISTINCT, grp text NULL',
  'id int PRIMARY KEY, grp text, UNIQUE NULLS NOT DISTINCT (grp, id)',
  'id int UNIQUE PRIMARY KEY, grp text',
  'id int UNIQUE, grp text',
  'id int NOT NULL, grp text, UNIQUE (id, grp)',
  'id int NULL PRIMARY KEY, grp text',
  'id int NULL, grp text, PRIMARY KEY (id)',
  'id int NULL NOT NULL, grp text',
  'id int PRIMARY KEY, grp text PRIMARY KEY',
  'id int PRIMARY KEY, grp text, PRIMARY KEY (id)',
  'id int, grp text, PRIMARY KEY (id, id)',
  'id int, grp text, PRIMARY KEY (nope)',
  'id int CONSTRAINT k PRIMARY KEY, grp text NOT NULL, CONSTRAINT k UNIQUE (id, grp)',
  'id int, grp text PRIMARY KEY']) s;
SELECT try('j json PRIMARY KEY', 'SELECT to_json(count(*)) FROM t');
CREATE MATERIALIZED VIEW keyed
WITH (kept.schema = 'id int PRIMARY KEY, grp text, CONSTRAINT "Both" UNIQUE NULLS NOT DISTINCT (grp, id)')
AS SELECT id, grp FROM t;
SELECT indexdef FROM pg_indexes WHERE tablename = 'keyed' ORDER BY indexname;
CREATE MATERIALIZED VIEW v WITH (kept.schema = 'grp text UNIQUE NULLS NOT DISTINCT, n int, c bigint')
AS SELECT grp, n, count(*) FROM t GROUP BY grp, n;
CREATE MATERIALIZED VIEW v WITH (kept.schema = 'n int PRIMARY KEY') AS SELECT n FROM t;

-- Nothing else.
SELECT s || '  ->  ' || try(s) FROM unnest(ARRAY[
  'id int DEFAULT 1, grp text',
  'id int CHECK (id > 0), grp text',
  'id int, grp text, CHECK (id > 0)',
  'id int REFERENCES t, grp text',
  'id int, grp text, FOREIGN KEY (id) REFERENCES t',
  'id int GENERATED ALWAYS AS IDENTITY, grp text',
  'id int GENERATED ALWAYS AS (1) STORED, grp text',
  'id int, grp text COLLATE "C"',
  'id int PRIMARY KEY DEFERRABLE, grp text',
  'id int, grp text, PRIMARY KEY (id) INITIALLY DEFERRED',
  'id serial, grp text',
  'id BIGSERIAL, grp text',
  'id int, grp text COMPRESSION pglz',
  'id int, grp text, PRIMARY KEY (id) INCLUDE (grp)',
  'id int, grp text, EXCLUDE (id WITH =)',
  'LIKE t',
  'id int, grp anyelement',
  'id int, grp text) INHERITS (t',
  'id int, grp text); DROP TABLE t; --']) s;

-- Spellings that people type.
SELECT try(s) FROM unnest(ARRAY[
  'ID Integer Primary Key, GRP Character Varying(5)',
  '(id int4, grp pg_catalog.text)',
  E'\r\n\tid int, -- the key (for now\r\n\t/* and */ grp text, -- last\r\n',
  '(id int, grp text,);',
  '"select" int NOT NULL, "naïve ""名""" text']) s;

-- Errors point into the schema.
CREATE MATERIALIZED VIEW v WITH (kept.schema = $$
    "é" int,
    grp texxt$$) AS SELECT id, grp FROM t;
CREATE MATERIALIZED VIEW v WITH (kept.schema = '"é" int, grp text NOT NUL') AS SELECT id, grp FROM t;
CREATE MATERIALIZED VIEW v WITH (kept.schema = 'id int, grp') AS SELECT id, grp FROM t;
CREATE MATERIALIZED VIEW v WITH (kept.schema = '"é" int, grp text DEFAULT 1') AS SELECT id, grp FROM t;

-- DDL on a source changes no declared column, and SELECT * is pinned.
CREATE MATERIALIZED VIEW star WITH (kept.schema = 'id bigint PRIMARY KEY, grp text, n int') AS SELECT * FROM t;
ALTER TABLE t ADD COLUMN later int DEFAULT 7;
ALTER TABLE t RENAME COLUMN grp TO renamed;
UPDATE t SET renamed = 'z' WHERE renamed IS NULL;
ALTER TABLE t ALTER COLUMN renamed SET NOT NULL;
CALL kept.sync('star');
SELECT kept.schema_of('star');
SELECT * FROM star ORDER BY id;

DROP SCHEMA declare_schema CASCADE;
