-- Names the views that differ from their queries, and counts all recomputes so far.
CREATE FUNCTION audit() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  view regclass;
  equal boolean;
  wrong text[];
  rows_of text := '(SELECT array_agg(r::text ORDER BY r::text) FROM (%s) r)';
BEGIN
  FOR view IN SELECT oid FROM pg_class WHERE relkind = 'm' AND relnamespace = current_schema::regnamespace LOOP
    EXECUTE format('SELECT %s IS NOT DISTINCT FROM %s', format(rows_of, 'TABLE ' || view),
                   format(rows_of, rtrim(pg_get_viewdef(view), ';'))) INTO equal;
    wrong := CASE WHEN equal THEN wrong ELSE wrong || view::text END;
  END LOOP;
  RETURN format('%s, %s recomputes', coalesce('WRONG: ' || wrong::text, 'equal'),
                (SELECT sum(recomputes) FROM kept.views WHERE matview::text NOT LIKE '%.%'));
END $$;
