# A statement must never drop a join to a view whose rows, as it sees them, repeat a key. Each
# check shows two counts that are equal unless the join was wrongly dropped.

setup {
  CREATE TABLE source (id int PRIMARY KEY, n int);
  CREATE TABLE probe AS SELECT 1 AS id;
  INSERT INTO source VALUES (1, 1);
}
setup { CREATE MATERIALIZED VIEW v WITH (kept.schema = 'id int PRIMARY KEY, n int') AS TABLE source; }
setup { CALL kept.sync(); }

teardown { DROP TABLE source, probe CASCADE; }

session reader
setup {
  PREPARE counts AS
  SELECT (SELECT count(*) FROM probe LEFT JOIN v USING (id)) AS joined, (SELECT count(*) FROM v) AS stored;
}
step begin { BEGIN; }
step begin_old { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM probe WHERE false; }
step check { EXECUTE counts; }
step commit { COMMIT; }
step keys { SELECT status FROM kept.keys WHERE matview = 'v'::regclass; }
teardown { DEALLOCATE counts; }

session owner
step manual { ALTER MATERIALIZED VIEW v SET (kept.maintain = 'manual'); }
step migrate { BEGIN; }
step drop_key { ALTER TABLE source DROP CONSTRAINT source_pkey; }
step migrated { COMMIT; }
step repeat { INSERT INTO source VALUES (1, 2); }
step repair { DELETE FROM source WHERE n = 2; ALTER TABLE source ADD PRIMARY KEY (id); }
step refresh { REFRESH MATERIALIZED VIEW v; }
step sync { CALL kept.sync('v'); }
step sync_briefly {
  DO $$ BEGIN
    CALL kept.sync('v', '300 ms');
  EXCEPTION WHEN query_canceled OR OTHERS THEN
    RAISE NOTICE 'the view is held back';
  END $$;
}

# The worker, and REFRESH, wait for a transaction that holds a plan from before the loss.
permutation begin check drop_key repeat sync_briefly check commit sync check
permutation manual begin check drop_key repeat refresh check commit check

# A transaction that was open, but had not read the view, holds nothing back.
permutation check begin drop_key repeat sync check commit

# A snapshot from before the repair does not trust the key that has come back.
permutation drop_key repeat sync begin_old repair sync keys check commit check

# kept.keys does not wait for a migration.
permutation migrate drop_key keys migrated keys
