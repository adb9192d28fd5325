"""A source's key comes and goes while a worker keeps the views that rest on it."""

import os
import random

import pytest

from faults import both_modes, raises
from harness import assert_matches_query, wait_until

SETUP = """
CREATE TABLE t (id int PRIMARY KEY, n int);
INSERT INTO t SELECT id, id FROM generate_series(1, 8) id;
CREATE MATERIALIZED VIEW a WITH (kept.schema = 'id int8 PRIMARY KEY, n int') AS TABLE t;
CREATE MATERIALIZED VIEW undeclared WITH (kept.maintain = 'async') AS TABLE a;
CREATE MATERIALIZED VIEW b WITH (kept.schema = 'id numeric PRIMARY KEY, n int') AS
SELECT id, undeclared.n FROM undeclared JOIN a USING (id);
CALL kept.sync();
"""
KEYS = """
SELECT DISTINCT status, indisunique FROM kept.keys JOIN pg_index ON indrelid = matview
JOIN pg_class ON oid = indexrelid WHERE relname LIKE '%pkey'
"""
TRUSTED, LOST = [("confirmed", True)], [("unconfirmed", False)]
MEND = "DELETE FROM t USING t AS u WHERE t.id = u.id AND t.ctid > u.ctid; ALTER TABLE t ADD PRIMARY KEY (id)"
# The second count cannot rely on a key, and one statement sees one version.
AGREE = """
SELECT (SELECT count(*) FROM (SELECT DISTINCT id FROM {0}) s) = (SELECT count(DISTINCT id + 0) FROM {0})
   AND (SELECT count(*) FROM generate_series(1, 12) i LEFT JOIN {0} ON id = i)
     = (SELECT count(*) FROM generate_series(1, 12) i LEFT JOIN {0} ON id + 0 = i)
"""


@pytest.mark.parametrize("seed", range(int(os.environ.get("KEY_LIFE_SEEDS", 2))))
def test_rows_and_plans_stay_right_as_a_key_comes_and_goes(server, db, seed):
    dice = random.Random(seed)
    server.psql(SETUP)
    reader = server.connect()
    for view in "ab":
        reader.execute(f"PREPARE {view} AS {AGREE.format(view)}")
    keyed, losses = True, 0
    for _ in range(40):
        steps = []
        for _ in range(dice.choice([1, 1, 3])):
            id = dice.randint(1, 12)
            if dice.random() < 0.3:
                steps.append("ALTER TABLE t DROP CONSTRAINT t_pkey" if keyed else MEND)
                keyed, losses = not keyed, losses + keyed
            steps.append(dice.choice([
                f"INSERT INTO t VALUES ({id}, 0), ({id}, {id % 2}) ON CONFLICT DO NOTHING",
                f"UPDATE t SET n = n + 1 WHERE id <= {id}",
                f"DELETE FROM t WHERE id = {id}",
            ]))
        if dice.random() < 0.1:
            steps.append(f"REFRESH MATERIALIZED VIEW {dice.choice('ab')}")
        for transaction in dice.choice([steps, ["; ".join(steps)]]):
            db.execute(transaction)
            assert reader.value("EXECUTE a") and reader.value("EXECUTE b"), steps
        if dice.random() < 0.5:
            for view in ("a", "undeclared", "b"):
                assert_matches_query(db, view)
            wait_until(lambda: db.execute(KEYS) == (TRUSTED if keyed else LOST), f"the keys after {steps}")
    assert losses > 1


def test_a_worker_that_starts_checks_the_keys(server, db):
    server.psql(SETUP)
    for valid, keys in ((False, LOST), (True, TRUSTED)):
        server.execute("UPDATE pg_index SET indisvalid = %s WHERE indexrelid = 't_pkey'::regclass", valid)
        server.restart()
        wait_until(lambda: server.execute(KEYS) == keys, f"the keys to be {keys}")


def test_a_paused_view_with_duplicates_is_trusted_only_once_it_has_caught_up(server, db):
    server.psql(f"""{SETUP}
        ALTER TABLE t DROP CONSTRAINT t_pkey; INSERT INTO t VALUES (1, 1);
        CALL kept.sync(); CALL kept.pause('a');
        {MEND}; CALL kept.replan();
    """)
    assert db.execute(KEYS) == LOST and db.value("SELECT count(*) FROM (SELECT DISTINCT id FROM a) s") == 8
    db.execute("CALL kept.resume('a')")
    wait_until(lambda: db.execute(KEYS) == TRUSTED, "the keys to be trusted")
    assert_matches_query(db, "b")


@both_modes
@pytest.mark.parametrize("loss", ["", "ALTER MATERIALIZED VIEW v SET (kept.schema = 'id int NOT NULL, n int')"])
def test_a_cancelled_reindex_leaves_nothing_to_enforce_a_lost_key(server, db, mode, loss):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1)")
    db.keep("v", "TABLE t", f"{mode}, kept.freeze")
    db.sync()
    with server.connect() as blocker, raises("55P03"):
        blocker.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
        db.execute("SET lock_timeout = '500ms'")
        db.execute("REINDEX TABLE CONCURRENTLY v")
    assert db.column("SELECT indisready AND indisunique FROM pg_index WHERE NOT indisvalid") == [True]
    db.execute(f"RESET lock_timeout; {loss}; ALTER TABLE t DROP CONSTRAINT t_pkey")
    db.execute("INSERT INTO t VALUES (1, 2)")
    assert_matches_query(db, "v")
