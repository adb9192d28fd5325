-- The life of declared keys.

CREATE MATERIALIZED VIEW kept.key_ledger AS
SELECT NULL::oid AS matview, NULL::text AS key, NULL::text AS derivation, NULL::text AS premises,
       NULL::timestamptz AS since, NULL::text AS reason, NULL::text AS version, NULL::boolean AS relied_on
WHERE false;
CREATE INDEX key_ledger_matview ON kept.key_ledger (matview);
COMMENT ON MATERIALIZED VIEW kept.key_ledger IS 'internal: what each declared key rests on, or why it was lost';
COMMENT ON INDEX kept.key_ledger_matview IS 'internal: finds a view''s keys';
