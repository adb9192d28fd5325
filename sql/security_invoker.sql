-- With kept.security_invoker, a reader needs the rights that the view's query would need.
CREATE SCHEMA invoker;
SET search_path = invoker;
CREATE ROLE regress_reader;
GRANT USAGE ON SCHEMA invoker TO regress_reader;
CREATE TABLE staff (id int PRIMARY KEY, team text, salary int, note text);
INSERT INTO staff VALUES (1, 'a', 10), (2, 'a', 20), (3, 'b', 0);
CREATE TABLE teams AS SELECT 'a' AS team;

CREATE MATERIALIZED VIEW owners WITH (kept.maintain = 'manual') AS SELECT count(*) FROM staff;
CREATE MATERIALIZED VIEW paid WITH (kept.maintain = 'manual', kept.security_invoker)
AS SELECT team, count(*) FROM staff WHERE salary > 0 AND team IN (SELECT team FROM teams) GROUP BY team;
CREATE MATERIALIZED VIEW nested WITH (kept.maintain = 'manual', kept.security_invoker) AS SELECT team FROM paid;
CREATE VIEW over_paid AS TABLE paid;
GRANT SELECT ON owners, paid, nested, over_paid TO regress_reader;
\pset tuples_only on
\pset format unaligned

-- Without the option, the right to the view is enough. With it, no way of reading gets by.
SET ROLE regress_reader;
TABLE owners;
TABLE paid;
SELECT count(*) FROM paid;
SELECT (SELECT max(team) FROM paid);
COPY paid TO STDOUT;
TABLE over_paid;
TABLE nested;
SELECT DISTINCT matview FROM kept.field_stats;

-- Every column that the query uses counts, in filters and subqueries too. Others do not.
RESET ROLE;
GRANT SELECT (team) ON staff TO regress_reader;
SET ROLE regress_reader;
SELECT team FROM paid;
RESET ROLE;
GRANT SELECT (salary) ON staff TO regress_reader;
SET ROLE regress_reader;
SELECT team FROM paid;
RESET ROLE;
GRANT SELECT ON teams TO regress_reader;
SET ROLE regress_reader;
PREPARE read_paid AS TABLE paid;
EXECUTE read_paid;
TABLE nested;

-- A prepared statement is checked at each execution, and the view's own grant is still needed.
RESET ROLE;
REVOKE SELECT ON teams FROM regress_reader;
SET ROLE regress_reader;
EXECUTE read_paid;
RESET ROLE;
GRANT SELECT ON teams TO regress_reader;
REVOKE SELECT ON paid FROM regress_reader;
SET ROLE regress_reader;
EXECUTE read_paid;
RESET ROLE;
GRANT SELECT ON paid TO regress_reader;

-- Row-level security denies the read if it applies to the reader.
ALTER TABLE staff ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_team ON staff USING (team = 'b');
SET ROLE regress_reader;
EXECUTE read_paid;
RESET ROLE;
ALTER ROLE regress_reader BYPASSRLS;
SET ROLE regress_reader;
EXECUTE read_paid;
RESET ROLE;
ALTER TABLE staff DISABLE ROW LEVEL SECURITY;

-- A plain view among the sources lends its owner's rights, unless it is security_invoker too.
CREATE VIEW ids AS SELECT id FROM staff;
CREATE MATERIALIZED VIEW last_id WITH (kept.maintain = 'manual', kept.security_invoker) AS SELECT max(id) FROM ids;
GRANT SELECT ON last_id TO regress_reader;
SET ROLE regress_reader;
TABLE last_id;
RESET ROLE;
GRANT SELECT ON ids TO regress_reader;
SET ROLE regress_reader;
TABLE last_id;
RESET ROLE;
ALTER VIEW ids SET (security_invoker);
SET ROLE regress_reader;
TABLE last_id;
RESET ROLE;
ALTER MATERIALIZED VIEW last_id SET (kept.security_invoker = false);
SET ROLE regress_reader;
TABLE last_id;
RESET ROLE;

-- What a function reads counts as well, and so does the right to call it.
CREATE TABLE bonus AS SELECT 5 AS amount;
CREATE FUNCTION bonus() RETURNS int STABLE RETURN (SELECT amount FROM bonus);
CREATE FUNCTION bonuses() RETURNS SETOF int STABLE BEGIN ATOMIC SELECT bonus(); END;
CREATE MATERIALIZED VIEW called WITH (kept.maintain = 'manual', kept.security_invoker) AS SELECT * FROM bonuses();
GRANT SELECT ON called TO regress_reader;
\set as_reader 'SET ROLE regress_reader; TABLE called; RESET ROLE;'
:as_reader
GRANT SELECT ON bonus TO regress_reader;
:as_reader
REVOKE EXECUTE ON FUNCTION bonus FROM PUBLIC;
:as_reader
GRANT EXECUTE ON FUNCTION bonus TO PUBLIC;
CREATE OR REPLACE FUNCTION bonus() RETURNS int STABLE RETURN (SELECT count(*) FROM called);
:as_reader

-- What several statements in text read is not worked out.
CREATE OR REPLACE FUNCTION bonus() RETURNS int STABLE LANGUAGE sql AS 'SELECT 0; SELECT amount FROM invoker.bonus';
:as_reader
TABLE called;
ALTER FUNCTION bonus SECURITY DEFINER;
:as_reader

SET client_min_messages = warning;
DROP SCHEMA invoker CASCADE;
DROP ROLE regress_reader;
