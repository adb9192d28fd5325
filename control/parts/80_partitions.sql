-- Targets: what they depend on, which are stale, and the bounds of their fields.

CREATE MATERIALIZED VIEW kept.target_ledger AS
SELECT NULL::oid AS matview, NULL::int8 AS hash, NULL::bytea AS key, NULL::bytea AS value WHERE false;
CREATE INDEX target_ledger_key ON kept.target_ledger (matview, hash);
COMMENT ON MATERIALIZED VIEW kept.target_ledger IS 'internal: the statistics of each target';
COMMENT ON INDEX kept.target_ledger_key IS 'internal: finds a target''s statistics';

CREATE MATERIALIZED VIEW kept.part_ledger AS
SELECT NULL::oid AS matview, NULL::int8 AS hash, NULL::bytea AS key, NULL::bytea AS value WHERE false;
CREATE INDEX part_ledger_key ON kept.part_ledger (matview, hash);
COMMENT ON MATERIALIZED VIEW kept.part_ledger IS 'internal: what each manual view''s last refresh saw of its sources';
COMMENT ON INDEX kept.part_ledger_key IS 'internal: finds the parts of a view''s sources';

CREATE MATERIALIZED VIEW kept.change_ledger AS
SELECT NULL::oid AS source, NULL::int8 AS hash, NULL::bytea AS key, NULL::bytea AS value WHERE false;
CREATE INDEX change_ledger_key ON kept.change_ledger (source, hash);
COMMENT ON MATERIALIZED VIEW kept.change_ledger IS 'internal: the last writers of each source of a manual view';
COMMENT ON INDEX kept.change_ledger_key IS 'internal: finds a source''s last writers';

CREATE FUNCTION kept.dependencies(matview regclass) RETURNS TABLE (target jsonb, source regclass)
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'kept_dependencies';
COMMENT ON FUNCTION kept.dependencies(regclass) IS 'each table or leaf partition that a target may depend on';

CREATE FUNCTION kept.dependencies_plan(matview regclass) RETURNS text
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'kept_dependencies_plan';
COMMENT ON FUNCTION kept.dependencies_plan(regclass) IS 'a query that yields the rows of kept.dependencies';

CREATE PROCEDURE kept.register_source(source regclass, metadata regproc)
LANGUAGE c AS 'MODULE_PATHNAME', 'kept_register_source';
COMMENT ON PROCEDURE kept.register_source(regclass, regproc) IS
'names the function that lists the parts of a source with no feed; null removes it';

CREATE FUNCTION kept.stale_partitions(matview regclass)
RETURNS TABLE (target jsonb, refreshed_at timestamptz, sources_changed_at timestamptz, is_stale boolean)
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'kept_stale_partitions';
COMMENT ON FUNCTION kept.stale_partitions(regclass) IS
'each target of a manual view, and whether its sources have changed since its last refresh';

CREATE PROCEDURE kept.refresh_stale(matview regclass) LANGUAGE c AS 'MODULE_PATHNAME', 'kept_refresh_stale';
COMMENT ON PROCEDURE kept.refresh_stale(regclass) IS 'recomputes the stale targets of a manual view, and no other';

CREATE FUNCTION kept.add_field(matview regclass, expression text, collation_name text DEFAULT NULL) RETURNS integer
LANGUAGE c AS 'MODULE_PATHNAME', 'kept_add_field';
COMMENT ON FUNCTION kept.add_field(regclass, text, text) IS
'keeps bounds of an expression for each target, and returns its field id';

CREATE PROCEDURE kept.drop_field(matview regclass, field_id integer)
LANGUAGE c AS 'MODULE_PATHNAME', 'kept_drop_field';
COMMENT ON PROCEDURE kept.drop_field(regclass, integer) IS 'removes a field that is not stored; its id is never reused';

CREATE FUNCTION kept.field_list()
RETURNS TABLE (matview regclass, field_id integer, kind text, name text, data_type text, expression text,
               collation_name text)
LANGUAGE c AS 'MODULE_PATHNAME', 'kept_field_list';
COMMENT ON FUNCTION kept.field_list() IS 'internal: the rows of kept.fields';

CREATE VIEW kept.fields AS SELECT * FROM kept.field_list();
COMMENT ON VIEW kept.fields IS 'the field ids of the kept views that you own or may read';

CREATE FUNCTION kept.field_statistics()
RETURNS TABLE (matview regclass, target jsonb, field_id integer, lower_bound text, upper_bound text,
               null_count int8, row_count int8, collator_version text)
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'kept_field_statistics';
COMMENT ON FUNCTION kept.field_statistics() IS 'internal: the rows of kept.field_stats';

CREATE VIEW kept.field_stats AS SELECT * FROM kept.field_statistics();
COMMENT ON VIEW kept.field_stats IS 'bounds and counts for each target and field of the kept views that you may read';

GRANT SELECT ON kept.fields, kept.field_stats TO PUBLIC;
