CREATE FUNCTION kept.capture() RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'kept_capture';
COMMENT ON FUNCTION kept.capture() IS 'internal: the trigger on the sources of an immediate view';
REVOKE EXECUTE ON FUNCTION kept.capture() FROM PUBLIC;
