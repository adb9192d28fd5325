-- A picture of the kept views and what they read.

CREATE FUNCTION kept.graph(format text DEFAULT 'mermaid') RETURNS text
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dot boolean := lower(format) = 'dot';
    lines text;
BEGIN
    IF lower(format) NOT IN ('mermaid', 'dot') THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('unrecognized graph format "%s"', format),
            HINT = 'Valid formats are ''mermaid'' and ''dot''.';
    END IF;

    WITH RECURSIVE shown AS (SELECT matview::oid, maintain, state FROM kept.views),
    reads AS NOT MATERIALIZED (
        SELECT ev_class AS reader, refobjid AS source, relkind AS reader_kind
        FROM pg_rewrite rule
        JOIN pg_class ON pg_class.oid = ev_class
        JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = rule.oid
        WHERE ev_type = '1' AND refclassid = 'pg_class'::regclass AND refobjid <> ev_class
    ),
    edges AS (
        SELECT reader, source FROM reads JOIN shown ON matview = reader
        UNION
        SELECT target::oid, matview::oid FROM kept.sinks WHERE target IS NOT NULL
        UNION
        SELECT reads.reader, reads.source FROM edges JOIN reads ON reads.reader = edges.source AND reader_kind = 'v'
    ),
    nodes AS (
        SELECT oid, name, maintain || ', ' || state AS status, relkind,
               row_number() OVER (ORDER BY name COLLATE "C") AS number
        FROM pg_class LEFT JOIN shown ON matview = oid, LATERAL (SELECT oid::regclass::text) AS named (name)
        WHERE oid IN (SELECT matview FROM shown UNION SELECT source FROM edges UNION SELECT reader FROM edges)
    ),
    drawn (place, line) AS (
        SELECT ARRAY[0, number], CASE
            WHEN dot THEN format('n%s [label="%s", shape=%s];', number,
                                 concat_ws(E'\\n', regexp_replace(name, E'["\\\\]', E'\\\\\\&', 'g'), status),
                                 CASE WHEN status IS NOT NULL THEN 'box' WHEN relkind = 'v' THEN 'ellipse'
                                      ELSE 'cylinder' END)
            ELSE format(CASE WHEN status IS NOT NULL THEN 'n%s["%s"]' WHEN relkind = 'v' THEN 'n%s(["%s"])'
                             ELSE 'n%s[("%s")]' END, number,
                        concat_ws('<br>', (SELECT string_agg(CASE WHEN strpos(E'"#&<>`\n\r', letter) > 0
                                                                  THEN '#' || ascii(letter) || ';' ELSE letter END, '')
                                           FROM string_to_table(name, NULL) AS letter), status))
            END
        FROM nodes
        UNION ALL
        SELECT ARRAY[tail.number, head.number],
               format(CASE WHEN dot THEN 'n%s -> n%s;' ELSE 'n%s --> n%s' END, tail.number, head.number)
        FROM edges JOIN nodes tail ON tail.oid = source JOIN nodes head ON head.oid = reader
    )
    SELECT string_agg(E'\n    ' || line, '' ORDER BY place) INTO lines FROM drawn;

    RETURN CASE WHEN dot THEN concat(E'digraph kept {\n    rankdir=LR;', lines, E'\n}')
                ELSE concat('flowchart LR', lines) END;
END $$;
COMMENT ON FUNCTION kept.graph(text) IS 'the kept views that you may see, their sources and their sinks, as Mermaid or DOT';
