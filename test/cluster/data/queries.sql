-- One query to a line, over shop.sql. A heading says what kept.views and the oracle must show.

-- incremental
SELECT * FROM customers
SELECT * FROM orders
SELECT * FROM lines
SELECT FROM lines
SELECT 1 AS one
SELECT spot, note FROM customers
SELECT c AS whole FROM customers c
SELECT o AS whole, c.name FROM customers c LEFT JOIN orders o ON o.customer = c.id
SELECT to_jsonb(c) - 'note' AS doc FROM customers c
SELECT row_to_json(x) AS doc FROM (SELECT id, name FROM customers) x
SELECT (home).city, (home).zip, tags[1] AS tag, tags[2:3] AS others, profile -> 'age' AS age FROM customers
SELECT initial(name), halved(id) FROM customers WHERE initial(region) <> 's'
SELECT date_trunc('month', placed), to_char(placed, 'Dy') AS day, placed::date, concat(id, '-', paid) FROM orders
SELECT * FROM customers c NATURAL FULL JOIN (SELECT customer AS id, count(*) FROM orders GROUP BY 1) o
SELECT j.* FROM (customers c JOIN (SELECT customer AS id, total FROM orders) o USING (id)) j
SELECT c.id, o.id AS order_id FROM customers c FULL JOIN orders o ON o.customer = c.id AND o.paid AND c.tier > 'basic'
SELECT c.id, o.id AS order_id FROM customers c FULL JOIN orders o ON false
SELECT c.id, o.id AS order_id FROM customers c LEFT JOIN orders o ON o.customer IS NOT DISTINCT FROM c.referrer
SELECT c.id, o.id AS order_id FROM customers c LEFT JOIN orders o ON o.span @> c.id AND EXISTS (SELECT FROM lines WHERE order_id = o.id AND product = c.referrer)
SELECT c.id, x.flag FROM customers c LEFT JOIN (SELECT customer, coalesce(paid, true) AS flag, 1 FROM orders) x ON x.customer = c.id
SELECT a.id, b.id AS b, c.id AS c FROM customers a LEFT JOIN customers b ON b.id = a.referrer LEFT JOIN customers c ON c.id = b.referrer
SELECT a.id, b.id AS b FROM customers a JOIN customers b ON a.nick = b.nick AND a.code = b.code
SELECT a.id FROM customers a LEFT JOIN customers b ON a.home = b.home AND b.id > 7 WHERE b.id IS NULL
SELECT id FROM customers WHERE referrer NOT IN (SELECT customer FROM orders WHERE total > 11)
SELECT id, referrer > ALL (SELECT quantity FROM lines WHERE order_id = c.id) AS most FROM customers c
SELECT id, CASE WHEN id < 5 THEN (SELECT total FROM orders WHERE id = c.id) ELSE -1 END FROM customers c
SELECT id, CASE (SELECT count(*) FROM orders WHERE customer = c.id) WHEN 0 THEN 'none' WHEN 1 THEN 'one' END FROM customers c
SELECT id, CASE WHEN (SELECT count(*) FROM orders WHERE customer = c.id) = 1 THEN (SELECT total FROM orders WHERE customer = c.id) END FROM customers c
SELECT id, (SELECT total FROM orders WHERE customer = c.id ORDER BY placed DESC, id LIMIT 1) FROM customers c
SELECT id, ARRAY(SELECT id FROM orders WHERE customer = c.id ORDER BY id DESC) FROM customers c
SELECT id, (SELECT json_agg(x ORDER BY x.id) FROM (SELECT id, total FROM orders WHERE customer = c.id) x) FROM customers c
SELECT id, (SELECT array_to_json(array_agg(x)) FROM (SELECT id, total FROM orders WHERE customer = c.id ORDER BY id) x) FROM customers c
SELECT id, (SELECT row_to_json(x) FROM (SELECT count(*), sum(total) FROM orders WHERE customer = c.id) x) FROM customers c
SELECT id, (SELECT count(*) FROM unnest(tags) t WHERE t = 'a') FROM customers
SELECT id, (SELECT count(*) FROM orders WHERE customer = (note ->> 'k')::int + spot[0]) FROM customers
SELECT id FROM customers c WHERE EXISTS (SELECT FROM orders WHERE customer = c.id UNION ALL SELECT FROM lines WHERE order_id = c.id OFFSET 2)
SELECT id FROM orders WHERE total > (SELECT avg(total) FROM orders) AND (SELECT max(quantity) FROM lines WHERE product = 1) <= customer
SELECT c.id, o.total FROM customers c LEFT JOIN orders o ON o.customer = c.id WHERE o.total > 3 OR o.total < c.id
SELECT id, total / nullif((SELECT sum(total) FROM orders), 0) AS share FROM orders
SELECT region, (SELECT count(*) FROM customers WHERE region = c.region) FROM customers c GROUP BY region
SELECT sum((SELECT count(*) FROM lines WHERE order_id = o.id)) FROM orders o
SELECT (SELECT max(product) FROM lines WHERE order_id = o.id), count(*) FROM orders o GROUP BY 1
SELECT id, CASE WHEN referrer <> 0 THEN (SELECT count(*) FROM lines WHERE quantity = 4 / c.referrer) END FROM customers c
SELECT id FROM customers c WHERE id % 2 = 0 OR EXISTS (SELECT FROM lines WHERE quantity = 3 / (c.id % 2))
SELECT id, CASE WHEN name !~ '^n\d$' THEN -1 WHEN id > 3 THEN (SELECT max(id) FROM orders WHERE customer = left(substr(c.name, 2) || 'x', 1)::int) END FROM customers c
SELECT id, CASE WHEN jsonb_typeof(profile -> 'age') = 'array' THEN (SELECT count(*) FROM jsonb_array_elements(profile -> 'age') e JOIN lines ON quantity = e::int) END FROM customers
SELECT product, sum(10 / product) FROM lines GROUP BY 1 HAVING product <> 0
SELECT product AS a, product AS b FROM lines GROUP BY ROLLUP (a, b)
SELECT name FROM customers UNION SELECT 'b' COLLATE "C"
SELECT id, array_agg(x), string_agg(x::text, '') FROM customers, unnest(ARRAY[referrer, 3, id]) x GROUP BY id
SELECT id, row_number() OVER (), x FROM customers LEFT JOIN unnest(ARRAY[referrer, 3, id]) x ON true WHERE id = 2
SELECT c.id, o.* FROM customers c, LATERAL (SELECT total FROM orders WHERE customer = c.id ORDER BY total::text, id LIMIT 2 OFFSET 1) o
SELECT c.id, x.* FROM customers c, LATERAL (SELECT paid, count(*) FROM orders WHERE customer = c.id GROUP BY ROLLUP (paid)) x
SELECT c.id, x.* FROM customers c, LATERAL (VALUES (c.name), (c.region), ((SELECT min(body) FROM lines WHERE order_id = c.id))) x
SELECT c.id, x.* FROM customers c, LATERAL (WITH mine AS (SELECT id FROM orders WHERE customer = c.id) SELECT max(a.id - b.id) FROM mine a, mine b) x
SELECT id, tag, n FROM customers LEFT JOIN unnest(tags) WITH ORDINALITY t (tag, n) ON true
SELECT id, unnest(tags), generate_series(1, referrer % 3) FROM customers
SELECT id, generate_series(1, generate_series(1, referrer % 3)) FROM customers
SELECT id, e.* FROM customers, jsonb_each(profile) e
SELECT id, (jsonb_each_text(profile)).* FROM customers
SELECT id, r.* FROM customers, jsonb_to_record(profile) r (age int, pets int[])
SELECT id, r.* FROM customers, ROWS FROM (unnest(tags), jsonb_array_elements(profile -> 'pets')) r
SELECT id, d.* FROM customers, digits(id * 7) d
SELECT unnest(tags), count(*) FROM customers GROUP BY 1
SELECT day::date, count(e.at) FROM generate_series(timestamp '2024-01-01', '2024-01-20', '1 day') day LEFT JOIN events e ON e.at = day GROUP BY 1
SELECT v.*, count(c.id) FROM (VALUES ('north', 1), ('west', NULL)) v (region, n) LEFT JOIN customers c USING (region) GROUP BY 1, 2
SELECT count(*) AS a, count(total) AS b, sum(total), avg(total), min(total::text), max(placed), stddev(total), var_pop(customer) FROM orders
SELECT customer, sum(weight) AS a, sum(wait) AS b, avg(wait), sum(price) AS c, bool_and(paid), bool_or(paid), bit_xor(id), range_agg(span) FROM orders GROUP BY 1
SELECT paid, percentile_cont(0.5) WITHIN GROUP (ORDER BY weight), mode() WITHIN GROUP (ORDER BY customer), rank(3) WITHIN GROUP (ORDER BY customer) FROM orders GROUP BY 1
SELECT paid, product(customer), regr_count(weight, id), count(DISTINCT (customer, due)) FROM orders GROUP BY 1
SELECT region, string_agg(DISTINCT name, ',' ORDER BY name), jsonb_object_agg(id, tier), array_agg(home ORDER BY id), max(tier), min(tags) FROM customers GROUP BY 1
SELECT count(DISTINCT product), sum(DISTINCT quantity), avg(quantity) FILTER (WHERE product > 1), max(md5(body)) FROM lines
SELECT count(DISTINCT nick), count(*) FILTER (WHERE id IN (SELECT customer FROM orders)) AS buyers FROM customers
SELECT c.id, c.name, c.note, count(o.id) FROM customers c LEFT JOIN orders o ON o.customer = c.id GROUP BY c.id
SELECT home, tags, profile -> 'pets' AS pets, count(*) FROM customers GROUP BY 1, 2, 3
SELECT body, count(*) FROM lines GROUP BY 1
SELECT 1 AS one FROM orders HAVING count(*) > 31
SELECT count(*) FROM orders WHERE false
SELECT upper(region), count(*) FROM customers GROUP BY GROUPING SETS ((upper(region)), (), ()) HAVING grouping(upper(region)) = 1 OR count(*) > 2
SELECT n, count(*), max(top) FROM (SELECT customer, count(*) AS n, max(id) AS top FROM orders GROUP BY 1) x GROUP BY 1
SELECT DISTINCT region, tier FROM customers
SELECT DISTINCT count(*) FROM orders GROUP BY customer
SELECT DISTINCT ON (customer) * FROM orders ORDER BY customer, placed DESC NULLS LAST, id
SELECT DISTINCT ON (id % 3) spot, note FROM customers ORDER BY id % 3, id
SELECT customer FROM orders UNION SELECT product FROM lines UNION ALL SELECT 2.5
SELECT customer FROM orders INTERSECT ALL SELECT quantity FROM lines EXCEPT ALL SELECT referrer FROM customers
SELECT 'x' AS kind, NULL AS n FROM customers UNION ALL (SELECT 'y', id FROM orders ORDER BY id DESC LIMIT 2)
SELECT id, rank() OVER w, lag(total) OVER w, sum(total) OVER (w ROWS 2 PRECEDING) FROM orders WINDOW w AS (PARTITION BY paid ORDER BY id)
SELECT c.id FROM customers c JOIN orders o ON o.customer = c.id WHERE o.id <> (SELECT count(*) FROM lines)
SELECT id, min(name) OVER (PARTITION BY nick, region), max(code) OVER (PARTITION BY tier), count(*) OVER (PARTITION BY code) FROM customers
SELECT id, max(placed) OVER (PARTITION BY total), sum(price) OVER (PARTITION BY span, wait), min(due) OVER () FROM orders
SELECT id, CASE WHEN total > (SELECT avg(total) FROM orders) THEN 'high' WHEN id = (SELECT max(order_id) FROM lines) THEN 'last' END FROM orders
SELECT id, abs(id - (SELECT avg(id) FROM orders)) > 3 AS far FROM orders
SELECT id, customer > (SELECT referrer FROM customers WHERE id = 3) AS later FROM orders
SELECT id FROM customers c WHERE EXISTS (SELECT FROM customers WHERE region = c.region AND nick <> c.nick)
SELECT product, row_number() OVER w, count(*) OVER (w ROWS UNBOUNDED PRECEDING), lag(product) OVER (ORDER BY product ROWS 1 PRECEDING) FROM lines WINDOW w AS (ORDER BY product)
SELECT * FROM (SELECT id, row_number() OVER (PARTITION BY customer ORDER BY id DESC) AS n FROM orders) x WHERE n <= 2
SELECT * FROM (SELECT id, dense_rank() OVER (PARTITION BY paid ORDER BY customer) AS n FROM orders) x WHERE 3 > n
SELECT row_number() OVER () AS n, x.* FROM (SELECT id FROM orders ORDER BY id DESC) x
SELECT id FROM orders ORDER BY total DESC NULLS LAST, id LIMIT 3 OFFSET 2
SELECT id, customer FROM orders ORDER BY customer FETCH FIRST 3 ROWS WITH TIES
SELECT id FROM customers ORDER BY (SELECT count(*) FROM orders WHERE customer = customers.id), id LIMIT 4
WITH t AS MATERIALIZED (SELECT customer, sum(total) FROM orders GROUP BY 1), u AS (SELECT max(sum) FROM t) SELECT customer FROM t, u WHERE sum = max
WITH RECURSIVE plain AS (SELECT id FROM customers) SELECT * FROM plain
WITH RECURSIVE n AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM n WHERE i < 5) SELECT i, count(id) FROM n LEFT JOIN orders ON customer = i GROUP BY 1
SELECT customer, count(*) FROM paid_orders GROUP BY 1
SELECT region, count(*) FROM guarded JOIN orders ON customer = guarded.id GROUP BY 1
SELECT kind, max(at), sum(value) FROM events GROUP BY 1
SELECT * FROM events_new
SELECT id FROM orders WHERE due BETWEEN current_date - 7 AND current_date
SELECT paid, count(*) FILTER (WHERE due > now() - interval '3 days'), min(due) FROM orders GROUP BY 1
SELECT id, CASE WHEN due < current_date THEN 'late' ELSE 'open' END FROM orders
SELECT id FROM customers c WHERE EXISTS (SELECT FROM orders WHERE customer = c.id AND due > localtimestamp)
WITH bounds AS (SELECT current_date - 7 AS since) SELECT id FROM orders, bounds WHERE due >= since
SELECT id, due < 'yesterday'::text::date AS a, due < 'Today'::varchar::timestamp AS b, due + 3 < 'tomorrow'::text::timestamptz AS c FROM orders WHERE due > ('now'::text)::date - 7
SELECT id, (CASE WHEN id::text = 'today' THEN NULL ELSE due::text END)::date AS due FROM orders
SELECT id FROM orders WHERE due > (SELECT now() - interval '5 days')
SELECT id FROM (SELECT id, current_date - due AS late FROM orders ORDER BY total) x WHERE late BETWEEN 1 AND 9
SELECT customer FROM (SELECT customer, now() - max(due)::timestamptz AS idle FROM orders GROUP BY 1) x JOIN customers ON id = customer WHERE idle > '2 days'
SELECT id FROM (SELECT id, now() AS seen FROM orders) x
SELECT id, CASE due WHEN current_date THEN 'today' WHEN current_date - 2 THEN 'lately' END FROM orders
SELECT id FROM orders WHERE paid = CASE sign(extract(year FROM now())) WHEN 0 THEN false WHEN 1 THEN CASE customer % 2 WHEN 0 THEN true END END
SELECT id FROM (SELECT id, current_date - due AS late FROM orders) x WHERE CASE late WHEN 2 THEN true WHEN 5 THEN true END
SELECT id FROM orders WHERE is_due(due)
SELECT id FROM orders WHERE date_trunc('year', placed) < date_trunc('year', now()) AND age(due) < '1 week'
SELECT c.id, o.id AS order_id FROM customers c LEFT JOIN orders o ON o.customer = c.id AND o.due >= current_date - c.id
WITH a AS (SELECT current_date AS today), b AS (SELECT today - 7 AS since, 3 AS n FROM a) SELECT id FROM orders WHERE due > (SELECT n FROM b) + date '2020-01-01' AND EXISTS (SELECT FROM b WHERE due > since)
SELECT DISTINCT ON ((paid, customer % 3)) id FROM orders ORDER BY (paid, customer % 3), id
SELECT id, rank() OVER (PARTITION BY (paid, due) ORDER BY (customer, ROW(id))) FROM orders
SELECT count(*) FROM customers GROUP BY ROW(region, tier, nick)
SELECT region, array_agg((id, name, note) ORDER BY id)::text FROM customers GROUP BY 1
SELECT n, to_json(items) FROM (SELECT count(*) AS n, array_agg(x ORDER BY x.order_id, x.product, x.body) AS items FROM (SELECT order_id, product, body FROM lines) x GROUP BY x.product) y
SELECT to_jsonb(pair), to_json(before) FROM (SELECT x AS pair, lag(x) OVER (ORDER BY x.id) AS before FROM (SELECT id, home, ROW(tags, 1) AS inner FROM customers) x) y
SELECT r::text FROM (SELECT (customer, paid) AS r FROM orders UNION SELECT (referrer, NULL::bool) FROM customers) x
SELECT id, (SELECT (o.id, o.total) FROM orders o WHERE o.id = c.referrer + 1 ORDER BY 1 LIMIT 1)::text FROM customers c
SELECT x.id, (SELECT jsonb_agg(to_jsonb(x) || to_jsonb(o) ORDER BY o.id) FROM orders o WHERE o.customer = x.id) FROM (SELECT id, name FROM customers) x
SELECT CASE product WHEN 1 THEN 'one' ELSE 'other' END, product = 1 AS first FROM lines WHERE now() > '2020-01-01' GROUP BY ROLLUP (product = 1, product)
WITH RECURSIVE chain AS (SELECT id, referrer FROM customers WHERE id < 4 UNION SELECT c.id, c.referrer FROM customers c JOIN chain ON c.id = chain.referrer) SELECT * FROM chain
WITH RECURSIVE chain AS (SELECT id FROM customers WHERE id < 3 UNION ALL SELECT c.id FROM customers c JOIN chain ON c.referrer = chain.id) CYCLE id SET seen USING path SELECT id, seen FROM chain
SELECT id, (SELECT total FROM orders p WHERE p.customer = o.customer AND p.placed < o.placed ORDER BY placed DESC, id LIMIT 1) FROM orders o
SELECT id, (SELECT trim_scale(min(total)) FROM orders p WHERE p.total > o.total), (SELECT max(weight) FROM orders p WHERE p.weight <= o.weight AND p.weight > o.weight - 1) FROM orders o
SELECT c.id, n.id AS next FROM customers c, LATERAL (SELECT id FROM orders WHERE id >= c.referrer ORDER BY id LIMIT 2 OFFSET 1) n
SELECT c.id, n.* FROM customers c LEFT JOIN LATERAL (SELECT due FROM orders WHERE customer < c.id ORDER BY customer, id LIMIT 2) n ON true
SELECT id, (SELECT c.name FROM orders p JOIN customers c ON c.id = p.customer WHERE p.due < o.due ORDER BY p.due DESC, p.id LIMIT 1) FROM orders o
SELECT * FROM (SELECT o.id, p.id AS earlier, row_number() OVER (PARTITION BY o.id ORDER BY p.wait DESC, p.id) AS place FROM orders o JOIN orders p ON p.wait < o.wait) r WHERE place <= 2
SELECT o.id, c.id AS customer FROM orders o LEFT JOIN customers c ON o.customer >= c.id AND (c.referrer IS NULL OR o.customer < c.referrer)
SELECT id, (SELECT sum(total) FROM orders p WHERE p.id <= o.id), (SELECT count(*) FILTER (WHERE paid) FROM orders p WHERE p.customer = o.customer AND p.due > o.due) FROM orders o
SELECT o.id, o.total, max(p.weight), sum(p.wait), count(*) FROM orders o JOIN orders p ON p.placed < o.placed GROUP BY o.id
SELECT o.id, o.paid, count(*), count(p.id) AS ids, sum(coalesce(p.total, 1)), min(p.due) FROM orders o LEFT JOIN orders p ON p.total < o.total AND o.paid GROUP BY o.id

-- reads all
SELECT o.id, avg(p.total) FROM orders o LEFT JOIN orders p ON p.id < o.id GROUP BY o.id
SELECT id, (SELECT count(*) FROM orders p WHERE p.id <= o.id) FROM orders o WHERE paid
SELECT id, (SELECT count(*) + c.id FROM orders WHERE customer < c.id HAVING count(*) > 2) FROM customers c
SELECT id FROM customers c WHERE NOT EXISTS (SELECT FROM orders o WHERE customer = c.id AND NOT EXISTS (SELECT FROM lines WHERE order_id = o.id AND product < c.id))
SELECT c.id, o.* FROM customers c LEFT JOIN LATERAL (SELECT id AS order_id, c.name FROM orders WHERE id >= c.id ORDER BY id LIMIT c.id % 3) o ON o.order_id % 2 = 0
SELECT c.id, x.* FROM customers c, LATERAL (SELECT quantity FROM lines WHERE order_id > c.id EXCEPT SELECT c.referrer) x
SELECT id, (SELECT avg(total) FROM orders p WHERE p.id <= o.id) FROM orders o
SELECT id, ntile(3) OVER (PARTITION BY paid ORDER BY id) FROM orders
SELECT id, count(*) OVER (PARTITION BY tags) FROM customers
SELECT id, id > (SELECT avg(id) FROM orders) * customer AS far FROM orders
SELECT c.id, o.id AS order_id FROM customers c RIGHT JOIN orders o ON o.customer < c.id OR o.total IS NULL
SELECT id FROM customers WHERE (id, referrer) NOT IN (SELECT order_id, quantity FROM lines)
SELECT id, (id, referrer) IN (SELECT order_id, quantity FROM lines) AS found FROM customers
SELECT id FROM customers WHERE name LIKE ANY (SELECT 'n' || quantity FROM lines) OR region = 'east'
SELECT id FROM customers c WHERE (id, 2) < (SELECT max(customer), min(id) FROM orders WHERE paid)
SELECT id, (SELECT (SELECT max(quantity) FROM lines WHERE order_id = min(o.id) AND product <> c.id) FROM orders o WHERE customer = c.id) FROM customers c
SELECT id FROM customers c WHERE id = ANY (ARRAY(SELECT quantity FROM lines))
SELECT customer FROM orders GROUP BY 1 HAVING sum(total) > (SELECT avg(total) FROM orders x WHERE x.customer <> orders.customer)
SELECT id FROM orders WHERE extract(minute FROM now() - placed) < 60
SELECT unnest(array_agg(DISTINCT region)) FROM customers
SELECT region, tier, grouping(region, tier), count(*), string_agg(name, '' ORDER BY id) FROM customers GROUP BY CUBE (region, tier)
SELECT id, count(*) OVER (ORDER BY placed RANGE BETWEEN '9 days' PRECEDING AND CURRENT ROW EXCLUDE TIES), sum(id) FILTER (WHERE paid) OVER () FROM orders
SELECT customer, sum(count(*)) OVER (ORDER BY customer), cume_dist() OVER (ORDER BY count(*)) FROM orders GROUP BY 1
SELECT id FROM orders ORDER BY id OFFSET 25
SELECT id FROM orders ORDER BY id LIMIT (SELECT count(*) / 3 FROM customers)
SELECT id FROM orders ORDER BY (paid, customer, id) DESC LIMIT 4
SELECT x.paid, (SELECT count(*) FROM lines WHERE (order_id, quantity) = ANY (x.pairs)) FROM (SELECT paid, array_agg((id, customer) ORDER BY id) AS pairs FROM orders GROUP BY 1) x
SELECT e::text FROM (SELECT id, jsonb_each(profile) AS e FROM customers ORDER BY 1, 2 LIMIT 9) x

-- open
SELECT id FROM orders LIMIT 5
SELECT id, paid FROM orders ORDER BY paid LIMIT 4 OFFSET 2
SELECT DISTINCT ON (paid) id FROM orders
SELECT region, string_agg(name, ','), json_agg(id) FROM customers GROUP BY 1
SELECT paid, sum(weight / 3), stddev(weight) FROM orders GROUP BY 1
SELECT id, row_number() OVER (PARTITION BY paid), lag(id) OVER (ORDER BY customer) FROM orders
SELECT nick, count(*) FROM customers GROUP BY 1
SELECT DISTINCT total FROM orders
SELECT min(total), max(nick) FROM orders, customers WHERE customer = customers.id
SELECT name FROM customers JOIN (SELECT customer FROM orders ORDER BY paid LIMIT 6) x ON customer = id
SELECT length(names), count(*) FROM (SELECT string_agg(name, ',') AS names FROM customers GROUP BY region) x GROUP BY 1

-- recompute
SELECT id, (WITH RECURSIVE up AS (SELECT c.referrer UNION SELECT p.referrer FROM customers p JOIN up ON p.id = up.referrer) SELECT count(*) FROM up) FROM customers c
