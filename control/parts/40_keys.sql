-- The life of declared keys.

CREATE MATERIALIZED VIEW kept.key_ledger AS
SELECT NULL::oid AS matview, NULL::text AS key, NULL::text AS derivation, NULL::text AS premises,
       NULL::timestamptz AS since, NULL::text AS reason, NULL::text AS version, NULL::boolean AS relied_on
WHERE false;
CREATE INDEX key_ledger_matview ON kept.key_ledger (matview);
COMMENT ON MATERIALIZED VIEW kept.key_ledger IS 'internal: what each declared key rests on, or why it was lost';
COMMENT ON INDEX kept.key_ledger_matview IS 'internal: finds a view''s keys';

CREATE FUNCTION kept.key_states()
RETURNS TABLE (matview regclass, key_columns text[], is_primary boolean, status text, derivation text,
               reason text, version text, since timestamptz)
LANGUAGE c AS 'MODULE_PATHNAME', 'kept_key_states';
COMMENT ON FUNCTION kept.key_states() IS 'internal: the rows of kept.keys and kept.unconfirmed_keys';

CREATE VIEW kept.keys AS
SELECT matview, key_columns, is_primary, status, derivation FROM kept.key_states();
COMMENT ON VIEW kept.keys IS 'the declared keys of the kept views that you own or may read';

CREATE VIEW kept.unconfirmed_keys AS
SELECT matview, key_columns, reason, version, since FROM kept.key_states() WHERE status = 'unconfirmed';
COMMENT ON VIEW kept.unconfirmed_keys IS 'declared keys that are not trusted at present, and why';

GRANT SELECT ON kept.keys, kept.unconfirmed_keys TO PUBLIC;

CREATE PROCEDURE kept.replan(matview regclass DEFAULT NULL)
LANGUAGE c AS 'MODULE_PATHNAME', 'kept_replan';
COMMENT ON PROCEDURE kept.replan(regclass) IS 'checks again the declared keys of one view, or of all that you own';
