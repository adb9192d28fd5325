-- How many targets a query reads and skips, and its number of rows.
CREATE FUNCTION skips(query text, OUT read int, OUT skipped int, OUT rows int) LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
    plan := plan -> 0 -> 'Plan';
    SELECT plan -> 'Targets Read', plan -> 'Targets Skipped', (plan -> 'Actual Rows')::numeric INTO read, skipped, rows;
END $$;
