-- A view's changes.

CREATE MATERIALIZED VIEW kept.history_log AS
SELECT NULL::oid AS matview, NULL::int8 AS xid, NULL::int8 AS position, NULL::timestamptz AS written,
       NULL::"char" AS kind, NULL::int4 AS width, NULL::int8 AS types, NULL::bytea AS snapshot, NULL::bytea AS rows
WHERE false;
CREATE INDEX history_log_order ON kept.history_log (matview, xid, position);
COMMENT ON MATERIALIZED VIEW kept.history_log IS 'internal: the changes of the views that have kept.history';
COMMENT ON INDEX kept.history_log_order IS 'internal: finds the changes that a transaction made to a view';

CREATE FUNCTION kept.changes(matview anyelement, after text DEFAULT NULL)
RETURNS TABLE (cursor text, weight int8, data anyelement)
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'kept_changes';
COMMENT ON FUNCTION kept.changes IS
'the net change of a view with kept.history since a cursor, or all of its rows; name the view as in NULL::spending';
