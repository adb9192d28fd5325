-- Replacements and schema swaps.

CREATE PROCEDURE kept.apply_replacement(matview regclass, replacement regclass)
LANGUAGE c AS 'MODULE_PATHNAME', 'kept_apply_replacement';
COMMENT ON PROCEDURE kept.apply_replacement(regclass, regclass) IS
'gives a kept view the query and the rows of its replacement, which is then gone';

CREATE PROCEDURE kept.swap_schemas(first text, second text, timeout interval DEFAULT '1 min')
LANGUAGE c AS 'MODULE_PATHNAME', 'kept_swap_schemas';
COMMENT ON PROCEDURE kept.swap_schemas(text, text, interval) IS
'waits until the kept views of the second schema are ready, and exchanges the two schemas'' names';

CREATE FUNCTION kept.outside_dependents(first oid, second oid) RETURNS text
LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    WITH inside AS (
        SELECT classid, objid FROM pg_depend
        WHERE refclassid = 'pg_namespace'::regclass AND refobjid IN (first, second)
          AND classid IN ('pg_class'::regclass, 'pg_proc'::regclass, 'pg_type'::regclass)
        UNION ALL
        SELECT 'pg_type'::regclass, reltype FROM pg_class WHERE relnamespace IN (first, second)
    ), dependents AS (
        -- A rule, a constraint or the like stands where its relation does.
        SELECT coalesce(whole.refclassid, d.classid) AS classid, coalesce(whole.refobjid, d.objid) AS objid
        FROM inside i
        JOIN pg_depend d ON (d.refclassid, d.refobjid, d.deptype) = (i.classid, i.objid, 'n')
        LEFT JOIN pg_depend whole ON (whole.classid, whole.objid) = (d.classid, d.objid)
         AND d.classid <> 'pg_class'::regclass AND whole.refclassid = 'pg_class'::regclass AND whole.deptype IN ('a', 'i')
    )
    SELECT string_agg(DISTINCT o.type || ' ' || o.identity, E'\n' ORDER BY o.type || ' ' || o.identity)
    FROM dependents d, pg_identify_object(d.classid, d.objid, 0) o
    WHERE o.schema NOT IN (first::regnamespace::text, second::regnamespace::text, 'pg_catalog')
$$;
COMMENT ON FUNCTION kept.outside_dependents(oid, oid) IS
'internal: the objects of other schemas that depend on one of these two';
