-- Dependencies, staleness and kept.refresh_stale.
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
CREATE SCHEMA partitions;
SET search_path = partitions;

CREATE TABLE sales (day date NOT NULL, shop int, amount int) PARTITION BY RANGE (day);
CREATE TABLE sales_1 PARTITION OF sales FOR VALUES FROM ('2024-01-01') TO ('2024-02-01');
CREATE TABLE sales_2 PARTITION OF sales FOR VALUES FROM ('2024-02-01') TO ('2024-03-01');
CREATE TABLE sales_3 PARTITION OF sales FOR VALUES FROM ('2024-03-01') TO ('2024-04-01');
INSERT INTO sales VALUES ('2024-01-05', 1, 10), ('2024-01-31', 2, 20), ('2024-02-01', 1, 30), ('2024-03-09', 2, 40);
CREATE TABLE refunds (day date NOT NULL, amount int) PARTITION BY RANGE (day);
CREATE TABLE refunds_1 PARTITION OF refunds FOR VALUES FROM ('2024-01-01') TO ('2024-02-01');
CREATE TABLE refunds_23 PARTITION OF refunds FOR VALUES FROM ('2024-02-01') TO ('2024-04-01');
INSERT INTO refunds VALUES ('2024-01-05', 1), ('2024-02-01', 2), ('2024-03-09', 3);
CREATE TABLE shops (shop int PRIMARY KEY, name text);
INSERT INTO shops VALUES (1, 'north'), (2, 'south');

-- Also checks that the plan's SQL yields the same pairs.
CREATE FUNCTION depends(partition_by text, query text) RETURNS TABLE (target jsonb, sources text)
LANGUAGE plpgsql AS $$
DECLARE
    differing int8;
BEGIN
    EXECUTE format('CREATE MATERIALIZED VIEW probe WITH (kept.maintain = manual, kept.partition_by = %L) AS %s
                    WITH NO DATA', partition_by, query);
    EXECUTE format($q$ WITH plan AS (%s), listed AS (SELECT * FROM kept.dependencies('probe'))
                       SELECT count(*) FROM ((TABLE plan EXCEPT ALL TABLE listed)
                                             UNION ALL (TABLE listed EXCEPT ALL TABLE plan)) d $q$,
                   kept.dependencies_plan('probe')) INTO differing;
    ASSERT differing = 0;
    RETURN QUERY SELECT d.target, string_agg(source::text, ' ' ORDER BY source::text COLLATE "C")
                 FROM kept.dependencies('probe') d GROUP BY 1 ORDER BY 1;
    DROP MATERIALIZED VIEW probe;
END $$;

-- The same key, a coarser one, and two expressions.
SELECT * FROM depends('day', 'SELECT day, sum(amount) FROM sales GROUP BY day');
SELECT * FROM depends($$date_trunc('quarter', day::timestamp)$$, 'SELECT * FROM sales');
SELECT * FROM depends('month, kept.bucket(2, shop)', 'SELECT extract(month FROM day) AS month, shop FROM sales');
-- Joins on the key, on a range of it, and on nothing of it.
SELECT * FROM depends('day', 'SELECT day, s.amount - r.amount FROM sales s JOIN refunds r USING (day)');
SELECT * FROM depends('day', 'SELECT day, s.amount - r.amount FROM sales s LEFT JOIN refunds r USING (day)');
SELECT * FROM depends('day', 'SELECT s.day, sum(t.amount) FROM sales s JOIN sales t ON t.day BETWEEN s.day - 7 AND s.day
                              GROUP BY 1');
SELECT * FROM depends('day', 'SELECT day, name FROM sales JOIN shops USING (shop)');
SELECT * FROM depends('day', 'SELECT s.day, r.amount FROM sales s, refunds r WHERE s.shop = 1');
SELECT * FROM depends('day', 'SELECT day, amount FROM sales UNION ALL SELECT day, -amount FROM refunds');
-- Rows that reach across partitions, and rows that do not.
SELECT * FROM depends('day', 'SELECT day, sum(amount) OVER (ORDER BY day) FROM refunds');
SELECT * FROM depends('day', 'SELECT day, rank() OVER (PARTITION BY day ORDER BY amount) FROM refunds');
SELECT * FROM depends('day', 'SELECT * FROM refunds ORDER BY amount LIMIT 1');
SELECT * FROM depends('day', 'SELECT * FROM refunds WHERE amount > (SELECT avg(amount) / 20 FROM sales)');
SELECT * FROM depends('day', 'SELECT * FROM sales s WHERE NOT EXISTS (SELECT FROM refunds r WHERE r.day = s.day)');
SELECT * FROM depends('total', 'SELECT day, sum(amount) AS total FROM refunds GROUP BY day');

CREATE MATERIALIZED VIEW daily
WITH (kept.maintain = 'manual', kept.partition_by = 'day',
      kept.schema = 'day date, name text NOT NULL, total int8, UNIQUE NULLS NOT DISTINCT (day, name)') AS
SELECT day, name, sum(amount) FROM sales JOIN shops USING (shop) GROUP BY day, name;
CREATE FUNCTION stale(matview regclass DEFAULT 'daily') RETURNS text
RETURN (SELECT coalesce(string_agg(target::text, ' ' ORDER BY target), 'none')
        FROM kept.stale_partitions(matview) WHERE is_stale);
CALL kept.sync('daily');
SELECT stale();
CALL kept.refresh_stale('daily');

-- Only the rows and the times of stale targets are touched.
CREATE TABLE rows_before AS SELECT day, ctid AS place FROM daily;
CREATE TABLE times_before AS SELECT * FROM kept.stale_partitions('daily');
UPDATE sales SET amount = 11 WHERE day = '2024-01-05';
INSERT INTO sales VALUES ('2024-01-06', 1, 5);
SELECT target, refreshed_at IS NOT NULL AS built, sources_changed_at > refreshed_at AS later, is_stale
FROM kept.stale_partitions('daily') ORDER BY 1;
CALL kept.refresh_stale('daily');
SELECT daily.*, daily.ctid = place AS untouched, s.refreshed_at > b.refreshed_at AS refreshed
FROM daily LEFT JOIN rows_before USING (day)
JOIN kept.stale_partitions('daily') s ON s.target = jsonb_build_array(day) LEFT JOIN times_before b USING (target)
ORDER BY day;
SELECT stale(), rows FROM kept.views WHERE matview = 'daily'::regclass;

DELETE FROM sales WHERE day = '2024-02-01';
SELECT stale();
CALL kept.refresh_stale('daily');
TRUNCATE sales_3;
SELECT stale();
CALL kept.refresh_stale('daily');
CREATE TABLE sales_4 (amount int, day date NOT NULL, shop int);
INSERT INTO sales_4 VALUES (50, '2024-04-02', 1);
ALTER TABLE sales ATTACH PARTITION sales_4 FOR VALUES FROM ('2024-04-01') TO ('2024-05-01');
SELECT stale();
CALL kept.refresh_stale('daily');
ALTER TABLE sales DETACH PARTITION sales_4;
SELECT stale();
UPDATE sales_4 SET amount = 51;
ALTER TABLE sales ATTACH PARTITION sales_4 FOR VALUES FROM ('2024-04-01') TO ('2024-05-01');
SELECT stale();
UPDATE shops SET name = 'east' WHERE shop = 2;
SELECT stale();
REFRESH MATERIALIZED VIEW daily;
SELECT stale();
DROP TABLE sales_4;
SELECT stale();
CALL kept.refresh_stale('daily');
SELECT stale(), kept.verify('daily');
SELECT DISTINCT relreplident FROM pg_class WHERE relnamespace = 'partitions'::regnamespace AND relkind = 'r';

-- A transaction's own writes count, on either side of its refresh. Those that are rolled back do not.
BEGIN;
INSERT INTO sales VALUES ('2024-02-02', 1, 1);
SELECT stale();
CALL kept.refresh_stale('daily');
SELECT stale();
COMMIT;
SELECT stale();
BEGIN;
INSERT INTO sales VALUES ('2024-02-03', 1, 1);
CALL kept.refresh_stale('daily');
INSERT INTO sales VALUES ('2024-03-03', 1, 1);
COMMIT;
SELECT stale();
CALL kept.refresh_stale('daily');
BEGIN;
DELETE FROM sales;
ROLLBACK;
SELECT stale(), kept.verify('daily');

-- A refresh that fails changes nothing.
INSERT INTO shops VALUES (3, NULL);
CALL kept.refresh_stale('daily');
INSERT INTO sales VALUES ('2024-03-04', 3, 1);
SET client_min_messages = warning;
\set VERBOSITY sqlstate
CALL kept.refresh_stale('daily');
SELECT stale();
DELETE FROM sales WHERE shop = 3;
CREATE MATERIALIZED VIEW amounts
WITH (kept.maintain = 'manual', kept.partition_by = 'day', kept.enforce_keys,
      kept.schema = 'day date, amount int PRIMARY KEY') AS TABLE refunds;
UPDATE refunds SET amount = 3 WHERE amount = 1;
CALL kept.refresh_stale('amounts');
\set VERBOSITY default
UPDATE refunds SET amount = 1 WHERE day = '2024-03-09';
CALL kept.refresh_stale('amounts');
CALL kept.refresh_stale('daily');
SELECT * FROM amounts ORDER BY day;

-- What else a result rests on: upstream views, functions and the time.
CREATE MATERIALIZED VIEW plain AS TABLE shops;
CREATE FUNCTION doubled(int8) RETURNS int8 IMMUTABLE RETURN $1 * 2;
CREATE MATERIALIZED VIEW downstream WITH (kept.maintain = 'manual') AS
SELECT doubled(sum(total)::int8), (SELECT count(*) FROM plain) FROM daily;
CREATE MATERIALIZED VIEW follower WITH (kept.maintain = 'async') AS SELECT sum(total) FROM daily;
CREATE MATERIALIZED VIEW recent WITH (kept.maintain = 'manual', kept.partition_by = 'day') AS
SELECT * FROM refunds WHERE day < now();
UPDATE sales SET amount = amount + 1 WHERE day = '2024-01-06';
SELECT stale('downstream'), stale('recent');
CALL kept.refresh_stale('daily');
CALL kept.sync();
SELECT stale('downstream'), kept.verify('follower');
CALL kept.refresh_stale('downstream');
REFRESH MATERIALIZED VIEW plain;
SELECT stale('downstream');
CALL kept.refresh_stale('downstream');
SELECT stale('downstream');
CREATE OR REPLACE FUNCTION doubled(int8) RETURNS int8 IMMUTABLE RETURN $1 + $1 + 1;
SELECT stale('downstream');
CALL kept.refresh_stale('downstream');
SELECT stale('downstream'), kept.verify('downstream');

-- A view with no rows is filled.
INSERT INTO sales VALUES ('2024-02-01', 1, 1), ('2024-03-09', 1, 1);
CREATE MATERIALIZED VIEW ratios WITH (kept.maintain = 'manual', kept.partition_by = 'day') AS
SELECT day, 100 / count(s.day) AS ratio FROM refunds r LEFT JOIN sales s USING (day) GROUP BY day WITH NO DATA;
SELECT stale('ratios');
CALL kept.refresh_stale('ratios');
-- Without February's sales, the query divides by zero for a target that is not stale.
INSERT INTO sales VALUES ('2024-03-09', 1, 1);
SELECT stale('ratios');
CALL kept.refresh_stale('ratios');
SELECT stale('ratios'), * FROM ratios ORDER BY day;

-- Refusals, and rights.
CALL kept.refresh_stale('follower');
CALL kept.refresh_stale('plain');
CALL kept.refresh_stale(NULL);
SELECT * FROM kept.dependencies('shops');
CREATE ROLE regress_partition_reader;
GRANT USAGE ON SCHEMA partitions TO regress_partition_reader;
GRANT SELECT ON amounts TO regress_partition_reader;
GRANT SELECT (name) ON daily TO regress_partition_reader;
INSERT INTO refunds VALUES ('2024-01-20', 9);
SELECT stale('amounts');
SET ROLE regress_partition_reader;
SELECT stale('amounts');
SELECT stale('daily');
SELECT * FROM kept.dependencies('recent');
SELECT kept.dependencies_plan('amounts');
CALL kept.refresh_stale('amounts');
RESET ROLE;

-- Targets are named by labels, which can change.
CREATE TYPE mood AS ENUM ('a');
CREATE TABLE moods (m mood, n int);
INSERT INTO moods VALUES ('a', 1);
CREATE MATERIALIZED VIEW by_mood WITH (kept.maintain = 'manual', kept.partition_by = 'm') AS TABLE moods;
ALTER TYPE mood RENAME VALUE 'a' TO 'z';
UPDATE moods SET n = 100;
CALL kept.refresh_stale('by_mood');
SELECT * FROM by_mood WHERE n = 100;

-- Another row in the same place, from the same transaction.
BEGIN;
CREATE TABLE reloaded (n int);
INSERT INTO reloaded VALUES (1);
CREATE MATERIALIZED VIEW of_reloaded WITH (kept.maintain = 'manual') AS TABLE reloaded;
TRUNCATE reloaded;
INSERT INTO reloaded VALUES (2);
COMMIT;
SELECT target, is_stale FROM kept.stale_partitions('of_reloaded');

-- The planner inlines a SQL function, and so scans a table that the query does not name.
CREATE FUNCTION reloaded_rows() RETURNS SETOF int STABLE LANGUAGE sql AS 'SELECT n FROM partitions.reloaded';
CREATE MATERIALIZED VIEW inlined WITH (kept.maintain = 'manual', kept.partition_by = 'n') AS
SELECT n FROM reloaded_rows() n UNION ALL SELECT n FROM moods;
INSERT INTO reloaded VALUES (3);
CALL kept.refresh_stale('inlined');
SELECT * FROM inlined ORDER BY n;

DROP SCHEMA partitions CASCADE;
DROP ROLE regress_partition_reader;
SELECT count(*) AS left_behind FROM (TABLE kept.part_ledger UNION ALL TABLE kept.target_ledger) records
WHERE matview NOT IN (SELECT oid FROM pg_class);
