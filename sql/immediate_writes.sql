-- An immediate view equals its query after every statement, however the rows were written.
CREATE SCHEMA immediate_writes;
SET search_path = immediate_writes;
\pset tuples_only on
\pset format unaligned
\set SHOW_CONTEXT never

\set ECHO none
\i sql/shared/audit.sql
\set ECHO all

CREATE TABLE shops (shop int PRIMARY KEY, city text, note text);
CREATE TABLE sales (id int PRIMARY KEY, shop int REFERENCES shops ON DELETE CASCADE ON UPDATE CASCADE, amount int);
INSERT INTO shops VALUES (1, 'Oslo'), (2, 'Rome'), (3, 'Rome');
INSERT INTO sales SELECT i, i % 3 + 1, i * 10 FROM generate_series(1, 6) i;
CREATE MATERIALIZED VIEW by_shop WITH (kept.maintain = 'immediate', kept.schema = 'shop int, n int8, least int, total int8 NOT NULL')
AS SELECT shop, count(*), min(amount), sum(amount) FROM sales GROUP BY shop;
CREATE MATERIALIZED VIEW by_city WITH (kept.maintain = 'immediate')
AS SELECT city, sum(amount) FROM shops LEFT JOIN sales USING (shop) GROUP BY city;
CREATE MATERIALIZED VIEW pairs WITH (kept.maintain = 'immediate')
AS SELECT a.id, b.id AS other FROM sales a JOIN sales b ON a.shop = b.shop AND a.id < b.id;
CREATE MATERIALIZED VIEW sizes WITH (kept.maintain = 'immediate') AS SELECT count(*) FROM sales GROUP BY shop;
CREATE MATERIALIZED VIEW lists WITH (kept.maintain = 'immediate') AS SELECT array_agg(id ORDER BY id) FROM sales;
CREATE MATERIALIZED VIEW large WITH (kept.maintain = 'immediate') AS SELECT id, amount FROM sales WHERE amount > 30;
CREATE MATERIALIZED VIEW shares WITH (kept.maintain = 'immediate')
AS SELECT id, total, sum FROM sales JOIN by_shop USING (shop) JOIN shops USING (shop) JOIN by_city USING (city);
SELECT matview, state, strategy, lag, rows FROM kept.views WHERE matview::text NOT LIKE '%.%';
SELECT view, split_part(kept.explain(view), E'\n', 2) FROM unnest('{by_shop, by_city, sizes, large}'::regclass[]) view;

-- Inside a transaction, with savepoints.
BEGIN;
INSERT INTO sales VALUES (7, 1, 5);
SELECT * FROM by_shop ORDER BY shop;
SAVEPOINT s;
DELETE FROM sales WHERE shop = 1;
SELECT audit(), rows FROM kept.views WHERE matview = 'by_shop'::regclass;
ROLLBACK TO s;
UPDATE sales SET shop = 2 WHERE id = 7;
SELECT audit();
ROLLBACK;
SELECT audit();

-- COPY, upserts, MERGE, cascades, and CTEs that write two tables, or one table twice.
COPY sales FROM STDIN;
7	1	70
8	2	80
\.
SELECT audit();
INSERT INTO sales VALUES (8, 3, 1), (9, 3, 90) ON CONFLICT (id) DO UPDATE SET amount = excluded.amount;
SELECT audit();
MERGE INTO sales USING (VALUES (1), (2), (10)) AS v (i) ON id = i
WHEN MATCHED AND id = 1 THEN DELETE WHEN MATCHED THEN UPDATE SET shop = 1 WHEN NOT MATCHED THEN INSERT VALUES (i, 2, 100);
SELECT audit();
UPDATE shops SET shop = 4 WHERE shop = 3;
SELECT audit();
DELETE FROM shops WHERE shop = 4;
SELECT audit();
WITH shop AS (INSERT INTO shops VALUES (3, 'Lima') RETURNING shop),
     moved AS (UPDATE sales SET shop = 3 WHERE id = 2), gone AS (DELETE FROM sales WHERE id = 3)
INSERT INTO sales SELECT 11, shop, 110 FROM shop;
SELECT audit();
WITH raised AS (UPDATE sales SET amount = amount + 1 RETURNING id) SELECT count(*) FROM raised;
SELECT audit();

-- Other triggers write both tables in mid-statement, before and after ours, and roll some of it back.
CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  UPDATE shops SET city = city || '+' WHERE shop = NEW.shop;
  BEGIN
    UPDATE sales SET amount = amount + 1 WHERE shop = NEW.shop;
    BEGIN
      DELETE FROM sales WHERE shop <> NEW.shop;
      RAISE division_by_zero;
    EXCEPTION WHEN division_by_zero THEN
      DELETE FROM sales WHERE id = NEW.id - 10;
    END;
  EXCEPTION WHEN unique_violation THEN NULL;
  END;
  RETURN NEW;
END $$;
CREATE TRIGGER early BEFORE INSERT ON sales FOR EACH ROW EXECUTE FUNCTION meddle();
CREATE TRIGGER a_first AFTER INSERT ON sales FOR EACH ROW EXECUTE FUNCTION meddle();
CREATE CONSTRAINT TRIGGER z_last AFTER INSERT ON sales INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION meddle();
INSERT INTO sales VALUES (12, 1, 120), (13, 2, 130), (14, 1, 140);
SELECT audit();
BEGIN;
INSERT INTO sales VALUES (15, 3, 150);
SET CONSTRAINTS ALL IMMEDIATE;
SELECT audit();
COMMIT;
DROP FUNCTION meddle CASCADE;

-- A function that is called by a query sees its own writes. So does a session that acts as a replica.
CREATE FUNCTION sell(id int) RETURNS text LANGUAGE sql AS 'INSERT INTO sales VALUES (id, 1, id); SELECT audit()';
SELECT sell(i) FROM generate_series(16, 17) i;
SET session_replication_role = replica;
SELECT sell(18);
RESET session_replication_role;

-- More groups than the lock table has room for.
BEGIN;
CREATE TABLE wide (g int);
CREATE MATERIALIZED VIEW by_g WITH (kept.maintain = 'immediate') AS SELECT g, count(*) FROM wide GROUP BY g;
INSERT INTO wide SELECT generate_series(1, 20000);
SELECT count(*) FROM pg_locks WHERE locktype = 'object' AND classid::regclass::text LIKE 'kept_state%';
SELECT rows FROM kept.views WHERE matview = 'by_g'::regclass;
ROLLBACK;

-- The writer gets the query's error, and nothing is lost.
INSERT INTO shops VALUES (5, 'Kiel');
INSERT INTO sales VALUES (19, 5, NULL);
SELECT audit();

-- But not an error over rows that never coexisted, such as the old x with the new y.
BEGIN;
CREATE TABLE l AS SELECT 1 AS k, 1 AS x;
CREATE TABLE r AS SELECT 1 AS k, 2 AS y;
CREATE MATERIALIZED VIEW ratio WITH (kept.maintain = 'immediate') AS SELECT 6 / (x - y) AS q FROM l JOIN r USING (k);
WITH swapped AS (UPDATE l SET x = 2) UPDATE r SET y = 1;
TABLE ratio;
UPDATE r SET y = 2;
ROLLBACK;

-- A query with no rule is recomputed, also for a column that only that part reads.
BEGIN;
CREATE MATERIALIZED VIEW chain WITH (kept.maintain = 'immediate')
AS WITH RECURSIVE c AS (SELECT shop, note FROM shops WHERE shop = 1 UNION SELECT DISTINCT s.shop, s.note FROM c JOIN shops s ON s.shop = c.shop + 1) TABLE c;
UPDATE shops SET note = 'new';
SELECT audit();
ROLLBACK;

-- A REFRESH in the midst of a write does not count its rows twice.
BEGIN;
CREATE FUNCTION refresh_it() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN REFRESH MATERIALIZED VIEW sizes; RETURN NEW; END';
CREATE TRIGGER a_refresh AFTER INSERT ON sales FOR EACH ROW EXECUTE FUNCTION refresh_it();
INSERT INTO sales VALUES (20, 1, 1);
SELECT audit();
ROLLBACK;

BEGIN;
TRUNCATE sales;
SELECT audit();
INSERT INTO sales VALUES (1, 1, 1);
SELECT audit();
ROLLBACK;
SELECT audit();

SET client_min_messages = warning;
DROP SCHEMA immediate_writes CASCADE;
