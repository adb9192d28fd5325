# Writers of a join take turns, and so do writers of equal rows. `check` counts the rows by which the
# views differ from their queries.

setup {
  CREATE TABLE l (k int, x int, note text);
  CREATE TABLE r (k int);
  CREATE TABLE t (g int, n int);
  INSERT INTO l VALUES (1, 0), (2, 0);
  INSERT INTO t VALUES (1, 5), (2, 5), (3, 9), (3, 8);
  CREATE MATERIALIZED VIEW joined WITH (kept.maintain = 'immediate') AS SELECT k, x FROM l JOIN r USING (k);
  CREATE MATERIALIZED VIEW highest WITH (kept.maintain = 'immediate') AS SELECT DISTINCT ON (g) n FROM t ORDER BY g, n DESC;
}
teardown { SET client_min_messages = warning; DROP TABLE l, r, t CASCADE; }

session a
step a_begin { BEGIN; }
step a_add_left { INSERT INTO l VALUES (3, 0); }
step a_update_1 { UPDATE l SET x = x + 1 WHERE k = 1; }
step a_update_2 { UPDATE l SET x = x + 1 WHERE k = 2; }
step a_remove_five { DELETE FROM t WHERE g = 1; }
step a_remove_second { DELETE FROM t WHERE n = 8; }
step a_commit { COMMIT; }

session b
step b_begin { BEGIN; }
step b_repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM l WHERE false; }
step b_serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT FROM l WHERE false; }
step b_add_right { INSERT INTO r VALUES (2), (3); }
step b_update_2 { UPDATE l SET x = x + 1 WHERE k = 2; }
step b_annotate { UPDATE l SET note = 'unread' WHERE k = 2; }
step b_truncate { TRUNCATE r; }
step b_remove_five { DELETE FROM t WHERE g = 2; }
step b_remove_first { DELETE FROM t WHERE n = 9; }
step b_create { CREATE MATERIALIZED VIEW fresh WITH (kept.maintain = 'immediate') AS SELECT count(*) FROM l; }
step b_manual { ALTER MATERIALIZED VIEW joined SET (kept.maintain = 'manual'); }
step b_immediate { ALTER MATERIALIZED VIEW joined SET (kept.maintain = 'immediate'); }
step b_drop { DROP MATERIALIZED VIEW joined; }
step b_commit { COMMIT; }
step fresh { TABLE fresh; }
step check { SELECT kept.verify('joined') + kept.verify('highest') AS wrong, (SELECT count(*) FROM joined) AS joined; }

# Each adds a row that matches only the other's.
permutation a_begin a_add_left b_add_right a_commit check
permutation b_repeatable a_add_left b_add_right b_commit check
permutation b_serializable a_begin a_add_left b_add_right a_commit b_commit check

# The turn comes before any row lock, so these two do not deadlock. Other columns need no turn.
permutation b_add_right a_begin a_update_1 b_update_2 a_update_2 a_commit check
permutation a_begin a_update_1 b_annotate a_commit check
permutation b_add_right a_begin a_update_1 b_truncate a_update_2 a_commit check

# Two groups yield the same row. A change that leaves a group's result as it was is still a conflict.
permutation a_begin a_remove_five b_remove_five a_commit check
permutation b_repeatable a_remove_second b_remove_first b_commit check

# A fill waits for writers and sees their rows, even in an older transaction, and later writers wait for it.
permutation a_begin a_add_left b_repeatable b_create a_commit b_commit fresh
permutation b_begin b_create a_add_left b_commit fresh
permutation b_add_right b_manual a_begin a_add_left b_immediate a_commit check

# A writer that is waiting for the view does not deadlock with its removal.
permutation b_begin b_manual a_add_left b_drop b_commit
