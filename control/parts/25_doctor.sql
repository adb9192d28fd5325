CREATE FUNCTION kept.doctor() RETURNS TABLE (kind text, name text, problem text, command text)
LANGUAGE c AS 'MODULE_PATHNAME', 'kept_doctor';
COMMENT ON FUNCTION kept.doctor() IS
'a row for each problem with settings, slots, workers or views, and the command that mends it';
