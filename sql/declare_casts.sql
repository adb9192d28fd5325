-- Each column gets the implicit cast to its declared type, and none that rounds or cuts.
CREATE SCHEMA declare_casts;
SET search_path = declare_casts;
SET client_min_messages = warning;
SET DateStyle = ISO;
SET IntervalStyle = postgres;
\set SHOW_CONTEXT never
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TYPE pair AS (n bigint, tag varchar(3));
CREATE DOMAIN positive AS bigint CHECK (VALUE > 0);
CREATE DOMAIN code AS varchar(3) COLLATE "POSIX";
CREATE DOMAIN money2 AS numeric(10, 2);
CREATE TABLE t (id int PRIMARY KEY, s text UNIQUE NOT NULL, x numeric);
INSERT INTO t VALUES (1, 'a', 1.5), (2, 'bb', 1.50), (3, 'ccc', 2);

-- The value that a view holds for this expression and declared type, or the error.
CREATE FUNCTION try(expression text, type text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  result text;
BEGIN
  EXECUTE format('CREATE MATERIALIZED VIEW v WITH (kept.maintain = manual, kept.schema = %L) AS SELECT %s FROM t WHERE id = 1',
                 'c ' || type, expression);
  EXECUTE 'SELECT c::text FROM v' INTO result;
  result := kept.schema_of('v') || ' = ' || result;
  DROP MATERIALIZED VIEW v;
  RETURN result;
EXCEPTION WHEN OTHERS THEN
  RETURN SQLSTATE || ' ' || SQLERRM;
END $$;
\pset format unaligned
\pset tuples_only on

SELECT e || ' as ' || type || '  ->  ' || try(e, type) FROM (VALUES
  ('id', 'bigint'), ('id', 'numeric'), ('id', 'numeric(38, 2)'), ('id', 'numeric(5, -1)'), ('id', 'smallint'),
  ('id', 'text'), ('id', 'uuid'), ('id::bigint', 'float8'), ('x', 'float8'), ('x::float8', 'float4'),
  ('x', 'numeric(38, 2)'), ('x::numeric(38, 2)', 'numeric(38, 2)'), ('x::numeric(5, 1)', 'numeric(9, 3)'),
  ('x::numeric(5, 3)', 'numeric(9, 1)'), ('x::numeric(5, 3)', 'numeric'), ('x', 'money2'), ('id', 'money2'),
  ('ARRAY[x]', 'numeric(5, 1)[]'), ('ARRAY[id]', 'bigint[]'), ('ARRAY[id]', 'smallint[]'),
  ($$timestamp '2020-01-01'$$, 'timestamp(3)'), ($$timestamp '2020-01-01'$$, 'timestamp(6)'),
  ($$date '2020-01-01'$$, 'timestamp(0)'), ($$timestamp '2020-01-01'$$, 'date'),
  ($$interval '90 min'$$, 'interval hour'), ($$interval '2' day$$, 'interval day to minute'),
  ($$interval '1.5 s'$$, 'interval(0)'),
  ('s', 'varchar(3)'), ('s', 'char(3)'), ('s::varchar(5)', 'text'), ('s::varchar(5)', 'varchar'),
  ($$s || 'bcd'$$, 'varchar(3)'), ($$s || 'bcd'$$, 'char(3)'), ($$s || '   '$$, 'varchar(3)'),
  ($$s || 'éé'$$, 'varchar(3)'), ($$(s || 'bcd')::varchar(9)$$, 'varchar(3)'),
  ('s', 'code'), ($$s || 'bcd'$$, 'code'),
  ('ARRAY[s, NULL]', 'varchar(3)[]'), ($$ARRAY[s, 'long']$$, 'varchar(3)[]'), ($$ARRAY[s, 'long']$$, 'code[]'),
  ($$B'101'::varbit$$, 'bit(3)'), ($$B'101'::varbit$$, 'bit(4)'), ($$B'101'::varbit$$, 'varbit(2)'),
  ('id', 'positive'), ('-id', 'positive'), ($$'glad'::mood$$, 'mood'), ('s', 'mood'),
  ('ROW(id, s)', 'pair'), ($$ROW(NULL, 'abc')$$, 'pair'), ($$ROW(id, 'abcd')$$, 'pair'),
  ($$ROW(id, s || 'bcd')$$, 'pair'), ('ROW(x, s)', 'pair'), ('ROW(id)', 'pair'), ('ROW(id, s)', 'text')) cases (e, type);

CREATE MATERIALIZED VIEW v WITH (kept.schema = 'total int') AS SELECT count(*) FROM t;
CREATE MATERIALIZED VIEW v WITH (kept.schema = 'total numeric(38, 2)') AS SELECT sum(x) FROM t;
EXPLAIN (VERBOSE, COSTS OFF)
CREATE MATERIALIZED VIEW v WITH (kept.schema = 'id bigint, s varchar(3)') AS SELECT id, s FROM t;

-- A cast comes after DISTINCT and UNION, so two rows that it makes equal stay two rows.
CREATE MATERIALIZED VIEW merged WITH (kept.schema = 'f float8')
AS SELECT DISTINCT 9007199254740991 + id FROM t WHERE id < 3;
CREATE MATERIALIZED VIEW united WITH (kept.schema = 'f float8')
AS SELECT 9007199254740991 + id FROM t WHERE id = 1 UNION SELECT 9007199254740991 + id FROM t WHERE id = 2;
SELECT count(*), count(DISTINCT f) FROM merged UNION ALL SELECT count(*), count(DISTINCT f) FROM united;

-- A key passes through a cast that keeps values apart, and through no other.
CREATE MATERIALIZED VIEW widened WITH (kept.schema = 'id numeric(12, 2) PRIMARY KEY, s varchar(3) NOT NULL UNIQUE')
AS SELECT id, s FROM t;
CREATE MATERIALIZED VIEW v WITH (kept.schema = 'id float8 PRIMARY KEY') AS SELECT id::bigint + 0 FROM t GROUP BY 1;
CREATE MATERIALIZED VIEW v WITH (kept.schema = 's char(3) PRIMARY KEY') AS SELECT s FROM t;

-- The collation and the order are the query's.
CREATE MATERIALIZED VIEW ordered WITH (kept.schema = 'id bigint, s code')
AS SELECT id, s COLLATE "C" FROM t ORDER BY id DESC;
SELECT attcollation::regcollation FROM pg_attribute WHERE attrelid = 'ordered'::regclass AND attname = 's';
INSERT INTO t VALUES (4, 'd', 0);
CALL kept.sync('ordered');
SELECT * FROM ordered;
CREATE MATERIALIZED VIEW collated WITH (kept.schema = 's varchar(9), id bigint')
AS SELECT s, id FROM t ORDER BY s COLLATE "POSIX" DESC, id + 1;
EXPLAIN (COSTS OFF) SELECT * FROM collated;

-- The length check is in the text that a dump holds.
SELECT 'CREATE MATERIALIZED VIEW restored AS ' || pg_get_viewdef('widened') AS restore \gset
:restore
INSERT INTO t VALUES (5, 'long', 0);
REFRESH MATERIALIZED VIEW restored;
DELETE FROM t WHERE id = 5;

-- Declared types are dependencies.
CREATE MATERIALIZED VIEW typed WITH (kept.schema = 'id positive, p pair') AS SELECT id, ROW(id, s) FROM t;
\set VERBOSITY terse
DROP DOMAIN positive;
DROP TYPE pair;

DROP SCHEMA declare_casts CASCADE;
