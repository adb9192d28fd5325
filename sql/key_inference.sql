-- Each rule of key inference, beside a query for which it must not apply.
CREATE SCHEMA key_inference;
SET search_path = key_inference;
\pset format unaligned
\pset tuples_only on
\pset fieldsep '  =>  '

\set ECHO none
\i sql/shared/show_keys.sql
\set ECHO all
CREATE FUNCTION not_null(query text) RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(string_agg(name[1], ' '), 'none')
    FROM regexp_matches(kept.infer_schema(query), '(\w+) [^,]* NOT NULL', 'g') name
$$;

CREATE TABLE a (id int PRIMARY KEY, x int, y int NOT NULL);
CREATE TABLE b (bid int PRIMARY KEY, aid int NOT NULL, u int UNIQUE);
CREATE TABLE c (cid int PRIMARY KEY, ref int);
CREATE TABLE bag (x int, y int, n numeric, t text);

-- Indexes
CREATE TABLE idx (nnd int UNIQUE NULLS NOT DISTINCT, late int NOT NULL UNIQUE DEFERRABLE, part int NOT NULL,
                  rank int, email text NOT NULL, broken int NOT NULL, extra int NOT NULL);
CREATE UNIQUE INDEX ON idx (part) INCLUDE (extra) WHERE rank > 10;
CREATE UNIQUE INDEX ON idx (lower(email));
INSERT INTO idx VALUES (1, 1, 1, 1, 'a', 0, 0), (2, 2, 2, 2, 'b', 0, 0);
CREATE UNIQUE INDEX CONCURRENTLY ON idx (broken);
CREATE VIEW ranked AS SELECT part AS p, rank AS r FROM idx;
SELECT * FROM show(
    'SELECT * FROM a',
    'SELECT x, y FROM a',
    'SELECT u FROM b',
    'SELECT u FROM b WHERE u IS NOT NULL',
    'SELECT u FROM b WHERE NOT (u IS NULL OR aid = 1)',
    'SELECT u FROM b WHERE NOT (u IS NULL AND aid = 1)',
    'SELECT u FROM b WHERE u IN (1, 2) OR u > 7',
    'SELECT u FROM b WHERE u > 7 OR aid = 1',
    'SELECT u FROM b WHERE u <> ALL (''{}'')',
    'SELECT nnd, late, part, broken, extra FROM idx',
    'SELECT part, extra FROM idx WHERE rank > 20',
    'SELECT part FROM idx WHERE rank > 5',
    'SELECT part FROM idx WHERE (rank > 20) IS TRUE',
    'SELECT part FROM idx WHERE (rank < 20) IS FALSE',
    'SELECT part FROM idx WHERE (rank < 20) IS NOT TRUE',
    'SELECT p FROM ranked JOIN a ON id = p WHERE r = 11',
    'SELECT id FROM a LEFT JOIN idx ON part = x AND rank > 10',
    'SELECT email, lower(email), upper(email) FROM idx');

-- Inheritance and partitions
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE child () INHERITS (parent);
CREATE TABLE parted (id int PRIMARY KEY, v int NOT NULL) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF parted (UNIQUE (v)) FOR VALUES FROM (0) TO (10);
SELECT * FROM show('SELECT * FROM parent', 'SELECT * FROM ONLY parent', 'SELECT * FROM parted', 'SELECT * FROM low');
DROP TABLE child;
SELECT * FROM show('SELECT * FROM parent');

-- Grouping, limits and numbering
SELECT * FROM show(
    'SELECT x, y, count(*) FROM bag GROUP BY x, y',
    'SELECT x, count(*) FROM bag GROUP BY x, y',
    'SELECT x, count(*) FROM bag WHERE y = 1 GROUP BY x, y',
    'SELECT x, count(*) FROM bag WHERE (y = 1) IS TRUE GROUP BY x, y',
    'SELECT x, count(*) FROM bag WHERE y IS NULL GROUP BY x, y',
    'SELECT x, count(*) FROM bag WHERE y = x GROUP BY x, y',
    'SELECT x FROM bag WHERE y = (random() * 2)::int GROUP BY x, y',
    'SELECT x FROM bag GROUP BY x, x::text',
    'SELECT n FROM bag GROUP BY n, n::text',
    'SELECT u, count(*) FROM b JOIN c ON ref = bid WHERE u > 0 GROUP BY bid',
    'SELECT x, count(*) FROM bag GROUP BY ROLLUP (x)',
    'SELECT id, count(*) FROM a GROUP BY GROUPING SETS ((id), (id))',
    'SELECT x, grouping(x) FROM bag GROUP BY ROLLUP (x)',
    'SELECT DISTINCT x, y FROM bag',
    'SELECT DISTINCT ON (x) x, y FROM bag',
    'SELECT max(x) FROM bag',
    'SELECT x FROM bag LIMIT 1',
    'SELECT x FROM bag LIMIT 2',
    'SELECT x FROM bag ORDER BY x FETCH FIRST 1 ROW WITH TIES',
    'SELECT x, row_number() OVER (PARTITION BY x) FROM bag',
    'SELECT row_number() OVER (PARTITION BY x) FROM bag',
    'SELECT x, rank() OVER (PARTITION BY x) FROM bag',
    'SELECT x FROM (SELECT x, row_number() OVER (PARTITION BY x) n FROM bag) s WHERE n <= 1',
    'SELECT x FROM (SELECT x, row_number() OVER (PARTITION BY x) n FROM bag) s WHERE n <= 2',
    'SELECT id, v, n FROM a, unnest(ARRAY[x, y]) WITH ORDINALITY f(v, n)',
    'SELECT id, v FROM a, unnest(ARRAY[x, y]) v',
    'SELECT id, generate_series(1, 2) FROM a',
    'SELECT count(*), generate_series(1, 2) FROM a',
    'SELECT DISTINCT ON (x) x, generate_series(1, 2) FROM bag ORDER BY x',
    'SELECT DISTINCT ON (x) x, generate_series(1, 2) FROM bag',
    'VALUES (1, 1), (2, 1)');

-- Set operations
SELECT * FROM show(
    'SELECT x, y FROM bag UNION SELECT id, y FROM a',
    'SELECT x, y FROM bag EXCEPT SELECT id, y FROM a',
    'SELECT x, y FROM bag EXCEPT ALL SELECT id, y FROM a',
    'SELECT x, y FROM bag INTERSECT ALL SELECT id, y FROM a',
    'SELECT id FROM a UNION ALL SELECT bid FROM b',
    $$SELECT 'a' k, id FROM a UNION ALL SELECT 'b', bid FROM b UNION ALL SELECT 'c', cid FROM c$$,
    $$SELECT 'a' k, id FROM a UNION ALL SELECT 'b', bid FROM b UNION ALL SELECT 'a', cid FROM c$$,
    'SELECT 1 k, id FROM a UNION ALL SELECT 2.0, bid::int8 FROM b',
    'SELECT 1 k, id FROM a UNION ALL SELECT 1.0, bid FROM b');

-- Joins
SELECT * FROM show(
    'SELECT id, bid FROM a, b',
    'SELECT id, bid, cid FROM a, c, b WHERE aid = id AND ref = bid',
    'SELECT id, bid FROM a JOIN b ON u = id',
    'SELECT id, bid FROM a JOIN b ON aid < id',
    'SELECT id, bid FROM a LEFT JOIN b ON aid = id',
    'SELECT id, bid FROM a LEFT JOIN b ON aid = id WHERE bid > 0',
    'SELECT id, bid FROM a RIGHT JOIN b ON aid = id',
    'SELECT id, bid FROM a FULL JOIN b ON bid = id',
    'SELECT id FROM a FULL JOIN b b(id) USING (id) FULL JOIN c c(id) USING (id)',
    'SELECT coalesce(id, bid) FROM a FULL JOIN b ON bid = id AND u > x',
    'SELECT * FROM (SELECT DISTINCT x FROM bag) l FULL JOIN (SELECT DISTINCT y FROM bag) r ON x = y',
    'SELECT id FROM a WHERE id IN (SELECT x FROM bag) AND NOT EXISTS (SELECT FROM b WHERE aid = id)',
    'SELECT id, (SELECT u FROM b WHERE aid = id), EXISTS (SELECT FROM c WHERE ref = x) FROM a',
    'SELECT id, bid FROM a, LATERAL (SELECT bid FROM b WHERE aid = id OFFSET 1) s',
    'SELECT id, bid FROM a, LATERAL (SELECT bid FROM b WHERE aid = x LIMIT 1) s',
    'SELECT id, y2 FROM a, LATERAL (SELECT DISTINCT y y2 FROM bag WHERE x > id) s',
    'SELECT copy FROM a LEFT JOIN LATERAL (SELECT id copy WHERE x > 0) s ON true');

-- Casts
CREATE TABLE typed (i8 int8 NOT NULL UNIQUE, n numeric(9, 2) NOT NULL UNIQUE, v varchar(5) NOT NULL UNIQUE,
                    d date NOT NULL UNIQUE, ts timestamp NOT NULL UNIQUE, arr int[] NOT NULL UNIQUE);
SELECT * FROM show(
    'SELECT id::int8 a, id::numeric(12, 2) b, id::float8 c, id::text d, id::float4 e, id::bool f FROM a',
    'SELECT x::int8, y::text, n::text FROM bag GROUP BY bag.x, bag.y, bag.n',
    'SELECT i8::float8 a, i8::numeric(30, -1) b, i8::int4 c FROM typed',
    'SELECT n::numeric(9, 1) a, n::int b, n::numeric(12, 3) c FROM typed',
    'SELECT v::varchar(4) a, v::char(5) b, v::varchar(6) c, v::text d FROM typed',
    'SELECT d::timestamptz a, d::timestamp b FROM typed',
    'SELECT ts::date a, ts::timestamp(0) b, ts::timestamptz c FROM typed',
    'SELECT arr::float4[] a, arr::int8[] b FROM typed');

-- Operator families
CREATE TYPE pair AS (n numeric);
CREATE TABLE odd (p pair NOT NULL);
CREATE UNIQUE INDEX ON odd (p record_image_ops);
SELECT * FROM show(
    'SELECT * FROM odd',
    'SELECT p FROM odd GROUP BY p ORDER BY p USING *<',
    $$SELECT id FROM a JOIN typed ON v = 'x'$$,
    $$SELECT id FROM a JOIN typed ON v = 'x'::char(1)$$,
    'SELECT id FROM a JOIN typed ON i8 = x',
    'SELECT id FROM a JOIN typed ON i8 = x::float8',
    'SELECT id FROM a JOIN typed ON ts = now()');

-- An index that was built under another version of the database's collation
BEGIN;
UPDATE pg_database SET datcollversion = '0.1' WHERE datname = current_database();
SELECT * FROM show('SELECT i8, v FROM typed');
ROLLBACK;

-- Non-null columns
SELECT query, not_null(query) FROM unnest(ARRAY[
    'SELECT id, x, y, id + y s, x + y t, coalesce(x, y) c, nullif(y, 1) n, x IS NULL i FROM a',
    'SELECT id, x, bid, u FROM a JOIN b ON x = u',
    'SELECT id, bid, coalesce(bid, 0) c FROM a LEFT JOIN b ON aid = id',
    'SELECT id, bid FROM a FULL JOIN b ON aid = id',
    'SELECT count(x), sum(y), max(x), min(y) FILTER (WHERE x > 0), stddev(y) FROM a GROUP BY id',
    'SELECT count(x), sum(y) FROM a',
    'SELECT y, sum(id) FROM a GROUP BY ROLLUP (y)',
    'SELECT id, y FROM a UNION SELECT bid, u FROM b',
    'SELECT CASE WHEN x > 0 THEN y ELSE 0 END a, CASE WHEN x > 0 THEN y END b FROM a',
    'SELECT arr[1], array_length(arr, 2), lower(int4range(NULL, 1)) FROM typed']) query;

-- Declared types
CREATE MATERIALIZED VIEW sized WITH (kept.maintain = 'manual', kept.schema = 't varchar(3), UNIQUE NULLS NOT DISTINCT (t)')
AS SELECT DISTINCT t FROM bag;
CREATE MATERIALIZED VIEW padded WITH (kept.maintain = 'manual', kept.schema = 't char(3), UNIQUE NULLS NOT DISTINCT (t)')
AS SELECT DISTINCT t FROM bag;

-- Kept views as sources: a declared one offers its trusted keys and no others.
CREATE MATERIALIZED VIEW declared WITH (kept.maintain = 'manual', kept.schema = 'bid int PRIMARY KEY, u int NOT NULL')
AS SELECT bid, u FROM b WHERE u > 0;
CREATE MATERIALIZED VIEW undeclared WITH (kept.maintain = 'manual') AS SELECT bid, u FROM b WHERE u > 0;
CREATE MATERIALIZED VIEW enforced WITH (kept.maintain = 'manual', kept.enforce_keys, kept.schema = 'aid int PRIMARY KEY')
AS SELECT aid FROM b;
CREATE MATERIALIZED VIEW ordinary AS SELECT bid, u FROM b;
CREATE UNIQUE INDEX ON ordinary (u) NULLS NOT DISTINCT;
CREATE MATERIALIZED VIEW above WITH (kept.maintain = 'manual', kept.schema = 'bid int PRIMARY KEY, cid int')
AS SELECT bid, cid FROM declared LEFT JOIN c ON cid = u;
SELECT * FROM show('TABLE declared', 'TABLE undeclared', 'TABLE enforced', 'TABLE ordinary', 'TABLE above');
SELECT derivation FROM kept.keys WHERE matview = 'above'::regclass;
ALTER TABLE b DROP CONSTRAINT b_pkey;
SELECT * FROM show('TABLE declared', 'TABLE undeclared', 'TABLE enforced', 'TABLE above');
SELECT matview, reason FROM kept.unconfirmed_keys WHERE matview IN ('declared'::regclass, 'above'::regclass)
ORDER BY matview::text;

SET client_min_messages = warning;
DROP SCHEMA key_inference CASCADE;
