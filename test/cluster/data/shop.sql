-- Small, untidy tables for queries.sql.
CREATE TYPE tier AS ENUM ('basic', 'plus', 'gold');
CREATE TYPE place AS (city text, zip int);
CREATE DOMAIN amount AS numeric CHECK (VALUE > -1000);
DO $$ BEGIN
    CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
EXCEPTION WHEN feature_not_supported THEN
    CREATE COLLATION caseless FROM "C";
END $$;

CREATE TABLE customers (
    id int PRIMARY KEY, name text NOT NULL, region varchar(8), tier tier, referrer int, home place, tags text[],
    profile jsonb, note json, spot point, nick text COLLATE caseless, code char(3));
CREATE TABLE orders (
    id bigint PRIMARY KEY, customer int, placed timestamptz, due date, total amount, weight float8, paid bool,
    wait interval, price money, span int4range, doubled numeric GENERATED ALWAYS AS (total * 2) STORED);
CREATE TABLE lines (order_id bigint, product smallint, quantity int, body text);
CREATE TABLE events (at date NOT NULL, kind int, value int) PARTITION BY RANGE (at);
CREATE TABLE events_old PARTITION OF events FOR VALUES FROM (MINVALUE) TO ('2024-01-10');
CREATE TABLE events_new (value int, kind int, at date NOT NULL);
ALTER TABLE events ATTACH PARTITION events_new DEFAULT;

CREATE VIEW paid_orders AS SELECT * FROM orders WHERE paid;
CREATE VIEW guarded WITH (security_barrier) AS SELECT id, region FROM customers WHERE id % 2 = 0;
CREATE FUNCTION initial(text) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT left($1, 1)';
CREATE FUNCTION halved(numeric) RETURNS numeric IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1 / 2; END';
CREATE FUNCTION digits(int) RETURNS TABLE (place int, digit text) IMMUTABLE LANGUAGE sql
AS 'SELECT n::int, d FROM regexp_split_to_table($1::text, '''') WITH ORDINALITY AS t (d, n)';
CREATE FUNCTION is_due(day date, today date DEFAULT current_date) RETURNS bool IMMUTABLE RETURN day <= today;
CREATE AGGREGATE product(numeric) (SFUNC = numeric_mul, STYPE = numeric, INITCOND = 1);

CREATE FUNCTION pick(n int, salt int, choices int) RETURNS int IMMUTABLE
RETURN nullif((hashint4(n * 31 + salt) & 1023) % (choices + 1), choices);

-- Each call rewrites about a third of every table, and adds rows.
CREATE PROCEDURE stir(step int) LANGUAGE sql AS $$
    DELETE FROM customers WHERE pick(id, step, 2) = 0;
    INSERT INTO customers
    SELECT i, 'n' || coalesce(pick(i, step + 1, 9), 99), (ARRAY['north', 'south', 'east'])[pick(i, step + 2, 3) + 1],
           (enum_range(NULL::tier))[pick(i, step + 3, 3) + 1], pick(i, step + 4, 12),
           ROW('c' || pick(i, step + 5, 3), pick(i, step + 6, 2))::place,
           (ARRAY['a', 'b', NULL, 'a'])[:pick(i, step + 7, 5)],
           jsonb_build_object('age', pick(i, step + 8, 50), 'pets', to_jsonb((ARRAY[1, 2, 2])[:i % 4])),
           json_build_object('k', pick(i, step + 9, 2)), point(i % 3, step % 2),
           (ARRAY['Ann', 'ANN', 'bo'])[pick(i, step + 10, 3) + 1], 'x' || pick(i, step + 11, 2)
    FROM generate_series(1, 14) i WHERE i % 7 <> step % 7 ON CONFLICT DO NOTHING;

    DELETE FROM orders WHERE pick(id::int, step, 3) = 0;
    UPDATE orders SET total = total + 0.25, paid = NOT paid, customer = pick(id::int, step, 15) WHERE id % 5 = step % 5;
    INSERT INTO orders
    SELECT i, pick(i, step + 1, 16), timestamptz '2024-01-01 22:30Z' + pick(i, step + 2, 90) * interval '1 day',
           current_date + pick(i, step + 3, 9) * 3 - 14, round(pick(i, step + 4, 40) / 3.0, i % 3), pick(i, step + 5, 9) / 4.0,
           pick(i, step + 6, 2) = 0, pick(i, step + 7, 4) * interval '90 min', pick(i, step + 8, 9), int4range(i % 5, i % 5 + 3)
    FROM generate_series(1, 30 + step) i ON CONFLICT DO NOTHING;

    DELETE FROM lines WHERE pick(order_id::int + quantity, step, 2) = 0;
    UPDATE lines SET quantity = pick(product, step, 4) WHERE order_id % 6 = step % 6;
    INSERT INTO lines
    SELECT pick(i, step + 1, 30), pick(i, step + 2, 5), pick(i, step + 3, 4),
           CASE WHEN i = 1 THEN (SELECT string_agg(md5(j::text), '') FROM generate_series(step, 400) j) ELSE 'w' || i % 3 END
    FROM generate_series(1, 15) i, generate_series(0, i % 2);

    UPDATE events SET at = date '2024-01-01' + (at - date '2024-01-01' + 7) % 20 WHERE kind = step % 3;
    DELETE FROM events WHERE value = step;
    INSERT INTO events SELECT date '2024-01-01' + i * 2, pick(i, step, 3), pick(i, step + 1, 8) FROM generate_series(0, 7) i;
$$;
CALL stir(0);
