-- The keys that are inferred for queries.
CREATE FUNCTION keys(query text) RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(string_agg(key[1], ' '), 'no key')
    FROM regexp_matches(kept.infer_schema(query), 'UNIQUE (?:NULLS NOT DISTINCT )?(\([^)]*\))', 'g') key
$$;
CREATE FUNCTION show(VARIADIC queries text[]) RETURNS TABLE (query text, keys text) LANGUAGE sql AS $$
    SELECT query, keys(query) FROM unnest(queries) query
$$;
