-- What the planner makes of a kept view's keys, NOT NULL columns and ORDER BY.
CREATE SCHEMA planner;
SET search_path = planner;
SET enable_indexscan = off;
SET enable_bitmapscan = off;
SET enable_mergejoin = off;
SET enable_nestloop = off;
SET enable_sort = off;

CREATE TABLE item (id int PRIMARY KEY, name text, price int);
INSERT INTO item SELECT i, 'item ' || i, i % 3 FROM generate_series(1, 5) i;
CREATE TABLE sale (item_id int);
INSERT INTO sale SELECT i % 7 FROM generate_series(1, 700) i;
CREATE MATERIALIZED VIEW v
WITH (kept.maintain = 'manual', kept.schema = 'id int PRIMARY KEY, name text NOT NULL, price int') AS TABLE item;
CREATE VIEW renamed AS SELECT name AS label, id AS number FROM v;
ANALYZE item, sale, v;
\pset tuples_only on
\pset format unaligned

-- A trusted key
EXPLAIN (costs off) SELECT item_id FROM sale LEFT JOIN v ON id = item_id;
EXPLAIN (costs off) SELECT DISTINCT id, name FROM v;
EXPLAIN (costs off) SELECT DISTINCT ON (id) name FROM v;
EXPLAIN (costs off) SELECT id + 1, name FROM v GROUP BY id, name;
EXPLAIN (costs off) SELECT DISTINCT number FROM renamed;
EXPLAIN (costs off) WITH s AS (SELECT id FROM v GROUP BY id) SELECT count(*) FROM s;
SELECT id + 1, (SELECT name) FROM v GROUP BY id, name ORDER BY id DESC LIMIT 2;

-- None of these is on a key of their rows.
EXPLAIN (costs off) SELECT DISTINCT price FROM v;
EXPLAIN (costs off) SELECT DISTINCT id / 2 FROM v;
SELECT count(*) FROM (SELECT DISTINCT id FROM v, sale) s;
SELECT count(*) FROM (SELECT DISTINCT id, unnest('{1,1}'::int[]) FROM v) s;
SELECT count(*) FROM (SELECT id FROM v GROUP BY ROLLUP (id)) s;
SELECT count(*) FROM (SELECT id FROM v GROUP BY id HAVING id > 1) s;

-- NOT NULL
EXPLAIN (costs off) SELECT id FROM v WHERE name IS NOT NULL AND (id IS NULL OR price IS NULL);
EXPLAIN (costs off) SELECT FROM renamed WHERE label IS NOT NULL;
EXPLAIN (costs off, verbose) SELECT name IS NULL, price IS NULL FROM v;
SELECT count(*) FROM sale LEFT JOIN v ON id = item_id WHERE name IS NULL;
SELECT count(*) FROM (SELECT name FROM v FULL JOIN sale ON id = item_id) s WHERE name IS NULL;
SELECT id IS NULL, count(*) FROM v GROUP BY ROLLUP (id) HAVING id IS NULL;

-- Relations that are not kept views are planned as before.
CREATE MATERIALIZED VIEW ordinary AS TABLE item;
CREATE UNIQUE INDEX ON ordinary (id) NULLS NOT DISTINCT;
EXPLAIN (costs off) SELECT DISTINCT id FROM ordinary;
EXPLAIN (costs off) SELECT DISTINCT id FROM item;

-- An unconfirmed key, also in a plan that was made before
PREPARE distinct_ids AS SELECT count(*) FROM (SELECT DISTINCT id FROM v) s;
EXPLAIN (costs off) EXECUTE distinct_ids;
ALTER TABLE item DROP CONSTRAINT item_pkey;
INSERT INTO item VALUES (1, 'again', 9);
REFRESH MATERIALIZED VIEW v;
EXPLAIN (costs off) EXECUTE distinct_ids;
EXECUTE distinct_ids;
EXPLAIN (costs off) SELECT item_id FROM sale LEFT JOIN v ON id = item_id;
EXPLAIN (costs off) SELECT id FROM v GROUP BY id;
EXPLAIN (costs off) SELECT id FROM v WHERE id IS NOT NULL;

-- Trusted again
DELETE FROM item WHERE name = 'again';
ALTER TABLE item ADD PRIMARY KEY (id);
REFRESH MATERIALIZED VIEW v;
EXPLAIN (costs off) EXECUTE distinct_ids;

-- The view's own order, after rows have moved
RESET enable_sort;
CREATE MATERIALIZED VIEW dearest WITH (kept.maintain = 'manual', kept.schema = 'id int8 PRIMARY KEY, price numeric')
AS SELECT id, price FROM item ORDER BY price DESC NULLS LAST, id;
CREATE MATERIALIZED VIEW by_name WITH (kept.maintain = 'manual')
AS SELECT name FROM item GROUP BY name ORDER BY name COLLATE "POSIX" DESC;
CREATE VIEW dearest_ids AS SELECT id FROM dearest;
UPDATE item SET price = 7, name = 'Item 9' WHERE id = 3;
UPDATE item SET price = NULL WHERE id = 2;
INSERT INTO item VALUES (0, 'a', 2);
REFRESH MATERIALIZED VIEW dearest;
REFRESH MATERIALIZED VIEW by_name;
TABLE dearest;
TABLE by_name;
SELECT id FROM dearest WHERE id > 0 LIMIT 2;
SELECT ARRAY(TABLE dearest_ids), (SELECT sum(id) FROM (SELECT id FROM dearest LIMIT 2) s);
COPY dearest (id) TO STDOUT;
-- A read that is more than plain is left alone.
EXPLAIN (costs off) SELECT id FROM dearest ORDER BY id;
EXPLAIN (costs off) SELECT count(*) FROM dearest;
EXPLAIN (costs off) TABLE v;

SET client_min_messages = warning;
DROP SCHEMA planner CASCADE;
