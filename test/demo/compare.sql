-- Compares each view with PostgreSQL's own answer to its query, and fails if one differs.
DO $$
DECLARE
    view record;
    differing int8;
BEGIN
    FOR view IN SELECT matviewname AS name, rtrim(definition, ';') AS query
                FROM pg_matviews WHERE schemaname = 'public' ORDER BY 1
    LOOP
        EXECUTE format('SELECT count(*) FROM ((TABLE %1$I EXCEPT ALL (%2$s))
                                    UNION ALL ((%2$s) EXCEPT ALL TABLE %1$I)) d', view.name, view.query)
        INTO differing;
        ASSERT differing = 0, format('%s differs from its query by %s rows', view.name, differing);
        RAISE INFO '% equals its query', view.name;
    END LOOP;
END
$$;
