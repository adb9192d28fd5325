# Writers of a rollup wait only for those of the same group. `check` counts the rows by which the views
# differ from their queries, as that session sees both.

setup {
  CREATE TABLE sales (id int PRIMARY KEY, shop int, amount int);
  INSERT INTO sales VALUES (1, 1, 10), (2, 1, 20), (3, 2, 30);
  CREATE VIEW query AS SELECT shop, count(*), count(DISTINCT amount) AS prices, min(amount) FROM sales GROUP BY shop;
  CREATE MATERIALIZED VIEW totals WITH (kept.maintain = 'immediate') AS TABLE query;
  CREATE VIEW wrong AS SELECT count(*) FROM ((TABLE query EXCEPT ALL TABLE totals) UNION ALL (TABLE totals EXCEPT ALL TABLE query)) d;
}
teardown { SET client_min_messages = warning; DROP TABLE sales CASCADE; }

session a
step a_begin { BEGIN; }
step a_add_1 { INSERT INTO sales VALUES (10, 1, 15); }
step a_add_new { INSERT INTO sales VALUES (11, 7, 1); }
step a_add_many { INSERT INTO sales SELECT i, i, 1 FROM generate_series(100, 400) i; }
step a_add_many_again { INSERT INTO sales SELECT i + 1000, i, 1 FROM generate_series(100, 400) i; }
step a_remove_least { DELETE FROM sales WHERE id = 1; }
step a_savepoint { SAVEPOINT s; }
step a_undo { ROLLBACK TO s; }
step a_prepare { PREPARE TRANSACTION 'a'; }
step a_commit_prepared { COMMIT PREPARED 'a'; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM sales WHERE false; }
step b_serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT FROM sales WHERE false; }
step b_add_1 { INSERT INTO sales VALUES (20, 1, 15); }
step b_add_2 { INSERT INTO sales VALUES (21, 2, 5); }
step b_add_new { INSERT INTO sales VALUES (22, 7, 2); }
step b_add_among_many { INSERT INTO sales SELECT -i, i, 2 FROM generate_series(400, 100, -7) i; }
step b_remove_next { DELETE FROM sales WHERE id = 2; }
step b_truncate { TRUNCATE sales; }
step b_refresh { REFRESH MATERIALIZED VIEW totals; }
step b_commit { COMMIT; }
step check { TABLE wrong; }

# Different groups, however many, do not wait.
permutation a_begin a_add_1 a_add_many b_add_2 b_add_new check a_commit check

# The same group does, be it old, new, emptied, or one of too many to keep a lock for.
permutation a_begin a_add_1 b_add_1 a_commit check
permutation a_begin a_add_new b_add_new a_commit check
permutation a_begin a_add_new b_add_new a_rollback check
permutation a_begin a_remove_least b_remove_next a_commit check
permutation a_begin a_add_many b_add_among_many a_add_many_again a_commit check

# A claim ends with its savepoint, and outlives PREPARE.
permutation a_begin a_savepoint a_add_many b_add_among_many a_undo a_commit check
permutation a_begin a_add_1 a_prepare b_add_1(*) a_commit_prepared check

# Under a transaction's own snapshot, a group that has changed since is a conflict, and no other is.
permutation b_repeatable a_add_1 b_add_2 check b_commit check
permutation b_repeatable a_add_1 b_add_1 b_commit check
permutation b_repeatable a_begin a_add_new b_add_new a_commit b_commit check
permutation b_repeatable a_begin a_add_new b_add_new a_rollback check b_commit check
permutation b_repeatable a_add_1 b_truncate b_commit check
permutation b_serializable a_add_1 b_add_2 check b_commit check
permutation b_serializable a_remove_least b_remove_next b_commit check

permutation a_begin a_add_1 b_refresh a_add_new a_commit check
