-- The fills, refreshes and rebuilds that are under way.

CREATE FUNCTION kept.fills()
RETURNS TABLE (pid int, matview regclass, phase text, rows_done int8, rows_estimated int8)
LANGUAGE c AS 'MODULE_PATHNAME', 'kept_fills';
COMMENT ON FUNCTION kept.fills() IS 'internal: the rows of kept.progress';

CREATE VIEW kept.progress AS SELECT * FROM kept.fills();
COMMENT ON VIEW kept.progress IS 'how far each fill, refresh or rebuild of a kept view has come';
GRANT SELECT ON kept.progress TO PUBLIC;
