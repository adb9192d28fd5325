-- kept.graph draws the kept views that the caller may see, and what they read.
SET client_min_messages = warning;
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
SELECT kept.graph();
SELECT kept.graph('dot');

CREATE SCHEMA graph;
SET search_path = graph;
CREATE TABLE orders (id int, customer int);
CREATE TABLE "a ""b"" <c>\" (id int);
CREATE TABLE unread (id int);
CREATE VIEW recent AS SELECT * FROM orders WHERE id > 9;
CREATE MATERIALIZED VIEW ordinary AS TABLE unread;
CREATE MATERIALIZED VIEW joined WITH (kept.maintain = 'manual')
AS SELECT id, customer FROM recent JOIN "a ""b"" <c>\" USING (id) WHERE id IN (SELECT id FROM orders);
CREATE MATERIALIZED VIEW total WITH (kept.maintain = 'manual')
AS SELECT count(*) FROM joined, ordinary WITH NO DATA;
SELECT kept.graph();
SELECT kept.graph('DOT');
SELECT kept.graph('svg');

CREATE TABLE sunk (id int, customer int);
CALL kept.create_sink('to_sunk', 'joined', 'sunk', ARRAY['id'], enforced => false);
SELECT kept.graph();
CALL kept.drop_sink('to_sunk');

CREATE ROLE regress_onlooker;
GRANT SELECT ON total TO regress_onlooker;
SET ROLE regress_onlooker;
SELECT kept.graph();
RESET ROLE;

DROP SCHEMA graph CASCADE;
DROP ROLE regress_onlooker;
