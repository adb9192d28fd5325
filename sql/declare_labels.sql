-- Labels, as a restore or an owner writes them.
CREATE SCHEMA declare_labels;
SET search_path = declare_labels;
SET client_min_messages = warning;
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on

-- In a dump's order. The source has lost its key, so the unique index must not be believed.
CREATE TABLE t (id int, n int);
CREATE MATERIALIZED VIEW v AS SELECT id, n, to_json(n) AS j FROM t WITH NO DATA;
SECURITY LABEL FOR kept ON MATERIALIZED VIEW v IS
  '{"format": 1, "schema": "declared", "not_null": ["id"], "keys": [{"columns": ["id"], "primary": true}]}';
SELECT kept.schema_of('v'), (SELECT count(*) FROM pg_indexes WHERE schemaname = 'declare_labels');
INSERT INTO t VALUES (1, 1), (1, NULL);
CREATE UNIQUE INDEX v_pkey ON v (id);
REFRESH MATERIALIZED VIEW v;
SELECT status, (SELECT count(*) FROM v) FROM kept.keys WHERE matview = 'v'::regclass;
SELECT indexdef FROM pg_indexes WHERE schemaname = 'declare_labels';

CREATE FUNCTION try(label text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format('SECURITY LABEL FOR kept ON MATERIALIZED VIEW v IS %L', label);
  RETURN 'accepted';
EXCEPTION WHEN OTHERS THEN
  RETURN SQLSTATE || CASE WHEN SQLSTATE NOT LIKE '23%' THEN ' ' || SQLERRM ELSE '' END;
END $$;
SELECT l || '  ->  ' || try(l) FROM unnest(ARRAY[
  'hello', '[]', '{}', '{"format": 2}', '{"format": "1"}', '{"format": 1, "extra": 1}',
  '{"format": 1, "schema": "yes"}',
  '{"format": 1, "not_null": "id"}',
  '{"format": 1, "not_null": ["ctid"]}',
  '{"format": 1, "not_null": ["n"]}',
  '{"format": 1, "keys": [{"columns": ["id"]}]}',
  '{"format": 1, "schema": "declared", "keys": [{}]}',
  '{"format": 1, "schema": "declared", "keys": [{"columns": ["j"]}]}',
  '{"format": 1, "schema": "declared", "keys": [{"columns": ["id"], "primary": true}]}',
  '{"format": 1, "schema": "declared", "keys": [{"columns": ["id"]}], "options": {"enforce_keys": "true"}}',
  '{"format": 1, "options": {"maintain": "never"}}',
  '{"format": 1, "options": {"schema": "id int"}}',
  '{"format": 1, "settings": {"session_authorization": "postgres"}}',
  '{"format": 1, "settings": {"search_path": "public"}}',
  '{"format": 1, "settings": {"DateStyle": "odd"}}',
  '{"format": 1, "options": {"maintain": "manual"}, "settings": {"timezone": "Asia/Tokyo"}}']) l;
SELECT kept.schema_of('v'), maintain FROM kept.views WHERE matview = 'v'::regclass;
SECURITY LABEL FOR kept ON MATERIALIZED VIEW v IS NULL;
SELECT count(*) FROM kept.views WHERE matview = 'v'::regclass;

-- A label is no way around what CREATE refuses.
CREATE MATERIALIZED VIEW dice AS SELECT random();
\set VERBOSITY sqlstate
SECURITY LABEL FOR kept ON MATERIALIZED VIEW dice IS '{"format": 1}';
REFRESH MATERIALIZED VIEW dice WITH NO DATA;
SECURITY LABEL FOR kept ON MATERIALIZED VIEW dice IS '{"format": 1}';
REFRESH MATERIALIZED VIEW dice;
\set VERBOSITY default

CREATE TABLE other (id int);
SECURITY LABEL FOR kept ON TABLE other IS 'replica identity was default';
SECURITY LABEL FOR kept ON TABLE other IS NULL;
SECURITY LABEL FOR kept ON TABLE other IS '{"format": 1}';
SECURITY LABEL ON MATERIALIZED VIEW v IS '{"format": 1}';
SECURITY LABEL FOR kept ON COLUMN v.id IS '{"format": 1}';
SECURITY LABEL FOR kept ON MATERIALIZED VIEW kept.key_ledger IS '{"format": 1}';

DROP SCHEMA declare_labels CASCADE;
