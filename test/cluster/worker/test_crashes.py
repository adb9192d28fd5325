"""Processes that end at random moments, and transactions of every unusual kind."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import bank
from faults import GATE, LONG, TABLE, TOTALS, WRITE, assert_follows, diagnosis, keep_totals, problems, raises
from faults import terminate_worker, wait_for_gate, worker_pid
from harness import assert_matches_query, difference

ROUNDS = 200 if LONG else 4
TRANSFER = r"""
    \set id random(1, 200)
    \set amount random(-50, 50)
    BEGIN;
    SET LOCAL synchronous_commit = {};
    UPDATE account SET balance = balance + :amount WHERE id = :id;
    SAVEPOINT doubt;
    INSERT INTO entry VALUES (:id, 1000);
    ROLLBACK TO doubt;
    INSERT INTO entry VALUES (:id, :amount);
    COMMIT;
"""
LEDGER = {
    "balances": "SELECT id % 7 AS branch, sum(balance) AS amount, min(balance) FROM account GROUP BY 1",
    "entries": "SELECT a.id, count(*), sum(amount) AS amount FROM entry e JOIN account a USING (id) GROUP BY a.id",
    "total": "SELECT sum(amount) AS amount FROM entries",
}
CRASHES = [
    lambda server: server.kill_process(worker_pid(server.connect())),
    lambda server: terminate_worker(server.connect()),
    lambda server: server.restart("immediate"),
    lambda server: server.restart("fast"),
]


def test_crashes_at_random_moments_under_load(server, db):
    db.execute("CREATE TABLE account AS SELECT id, 0 AS balance FROM generate_series(1, 200) id")
    db.execute("ALTER TABLE account ADD PRIMARY KEY (id); CREATE TABLE entry (id int, amount int)")
    db.execute("CREATE INDEX ON entry (id)")
    for view, query in LEDGER.items():
        db.keep(view, query)
    db.sync()
    scripts = []
    for mode in ("on", "off"):
        (server.folder / mode).write_text(TRANSFER.format(mode))
        scripts += ["-f", server.folder / mode]
    recomputes = "SELECT sum(recomputes) FROM kept.views"
    totals = "SELECT " + ", ".join(f"(SELECT coalesce(sum(amount), 0) FROM {view})" for view in LEDGER)
    before, dice = db.value(recomputes), random.Random(5)

    for number in range(ROUNDS):
        server.spawn("pgbench", "-n", "-c", 3, "-T", 600, *scripts)
        bank.wait_for_transfers(server, 5, "SELECT count(*) FROM entry")
        time.sleep(dice.uniform(0, 0.2))
        CRASHES[number % (3 if LONG else 4)](server)
        assert len(set(server.execute(totals)[0])) == 1
        server.disconnect()
        # Two rounds in three find the worker still recovering from the last.
        if dice.random() < 1 / 3 or number == ROUNDS - 1:
            db = server.connect()
            assert [db.value("SELECT kept.verify(%s)", view) for view in LEDGER] == [0, 0, 0], number
    bank.wait_for_pgbench_to_end(server)
    for view in LEDGER:
        assert_matches_query(db, view)
    assert db.value(recomputes) == before
    print(f"{ROUNDS} crashes, {db.value('SELECT count(*) FROM entry')} transactions, no recompute")


def test_a_fill_blocks_no_writer_and_can_be_cut_short(module_server, shared_db):
    db, creator = shared_db, module_server.connect()
    db.execute(f"{TABLE}; {GATE}; SELECT pg_advisory_lock(1)")
    query = "SELECT g, sum(gated(n)) FROM t GROUP BY g"
    with raises("57014", "statement timeout"):
        creator.execute(f"""SET LOCAL statement_timeout = '100ms';
                            CREATE MATERIALIZED VIEW v WITH (kept.maintain = 'async') AS {query}""")
    with ThreadPoolExecutor() as pool:
        try:
            fill = pool.submit(creator.keep, "v", query)
            db.execute("SELECT pg_cancel_backend(%s)", wait_for_gate(db, "client backend"))
            with raises("57014", "user request"):
                fill.result()
            assert db.value("SELECT count(*) FROM pg_class WHERE relname ~ '^(v|kept_state_.*)$'") == 0

            fill = pool.submit(creator.keep, "v", query)
            wait_for_gate(db, "client backend")
            db.execute(f"SET LOCAL lock_timeout = '10s'; {WRITE}; DELETE FROM t WHERE id = 1")
        finally:
            db.execute("SELECT pg_advisory_unlock(1)")
        fill.result()
    assert_follows(db)


def test_a_shutdown_does_not_wait_for_a_batch_and_prepared_transactions_survive(server, db):
    db.execute(f"{TABLE}; {GATE}")
    db.keep("v", "SELECT g, sum(gated(n)) FROM t GROUP BY g")
    db.sync()
    for name, row in (("kept", 1), ("undone", 3)):
        db.execute(f"BEGIN; UPDATE t SET n = 100 WHERE id = {row}; PREPARE TRANSACTION '{name}'")
    db.execute(f"SELECT pg_advisory_lock(1); {WRITE}")
    worker = wait_for_gate(db, "pg_kept worker")
    assert db.value("SELECT query FROM pg_stat_activity WHERE pid = %s", worker) == "maintaining public.v"
    server.restart()

    db = server.connect()
    assert_follows(db)
    db.execute("COMMIT PREPARED 'kept'")
    db.execute("ROLLBACK PREPARED 'undone'")
    assert_follows(db)
    db.execute(f"BEGIN; CREATE MATERIALIZED VIEW w WITH (kept.freeze) AS {TOTALS}; {WRITE}; PREPARE TRANSACTION 'w'")
    db.execute("DELETE FROM t WHERE id = 1")
    server.restart("immediate")
    server.execute("COMMIT PREPARED 'w'")
    for view in ("v", "w"):
        assert_follows(server.connect(), view)


@pytest.mark.settings({"kept.memory_limit": "8MB"})
def test_a_long_transaction_with_savepoints_is_streamed_and_applied_once(server, db):
    keep_totals(db)
    db.execute("ALTER TABLE t ADD note text; ALTER TABLE t ALTER note SET STORAGE EXTERNAL")
    db.keep("notes", "SELECT id, n, md5(note) FROM t WHERE note IS NOT NULL")
    db.sync()
    before = db.value("SELECT sum(recomputes) FROM kept.views")
    bulk = "INSERT INTO t SELECT -i, i % 5, i FROM generate_series({0}, {0} + 2999) i".format
    toasted = "INSERT INTO t SELECT -i, 0, 0, repeat(i::text, 9000) FROM generate_series({0}, {0} + 19) i".format
    writer = server.connect()
    for step in (
        f"BEGIN; {bulk(0)}; {toasted(90000)}; SAVEPOINT a; {bulk(10000)}; SAVEPOINT b; {toasted(91000)}; RELEASE b",
        f"ROLLBACK TO a; {bulk(20000)}; SAVEPOINT c; DELETE FROM t WHERE id < 0",
        "ROLLBACK TO c; UPDATE t SET n = n + 1 WHERE id < -89999",
    ):
        writer.execute(step)
        assert_follows(db)
    writer.execute("COMMIT")
    assert_follows(db)
    writer.execute(f"BEGIN; {bulk(30000)}")
    assert_follows(db)
    terminate_worker(db)
    writer.execute(f"SAVEPOINT d; {bulk(40000)}; ROLLBACK TO d; COMMIT")
    for view in ("v", "notes"):
        assert_follows(db, view)
    assert db.value("SELECT sum(recomputes) FROM kept.views") == before
    assert db.value("SELECT stream_txns FROM pg_stat_replication_slots") > 0


def test_an_open_transaction_that_delays_the_first_slot_is_named(server, db):
    db.execute(f"{TABLE}; CREATE TABLE other (id int)")
    writer = server.connect()
    writer.execute("BEGIN; INSERT INTO other VALUES (1)")
    db.keep("v", TOTALS)
    assert writer.pid in [row[0] for row in db.execute(diagnosis(db, "waiting for open transactions"))]
    assert db.status("v") == "hydrating" and difference(db, "v") == ""
    assert db.execute("TABLE pg_replication_slots") == []
    with raises("25001"):
        writer.sync()
    writer.execute("ROLLBACK")
    assert_follows(db)
    assert problems(db) == []
