"""Whole transactions, exactly once, and all views at one version, under pgbench's default script."""

import pytest

import bank
from harness import wait_until


def recomputes(db):
    return db.value("SELECT sum(recomputes) FROM kept.views")


@pytest.fixture(autouse=True)
def tables(server):
    bank.create_tables(server)


@pytest.mark.parametrize("synchronous_commit", ["on", "off"])
def test_totals_read_in_one_statement_always_agree(server, db, synchronous_commit):
    db.execute(f"ALTER DATABASE postgres SET synchronous_commit = {synchronous_commit}")
    bank.create_views(db)
    before, seen = recomputes(db), set()

    def read_for_a_while():
        for _ in range(100):
            (totals,) = db.execute(bank.TOTALS)
            assert len(set(totals)) == 1, totals
            seen.add(totals[0])
        return len(seen) >= 100

    with bank.load(server):
        wait_until(read_for_a_while, "100 versions of the views")
    bank.assert_views_match(db)
    assert recomputes(db) == before


def kill_the_worker(server):
    holder = "SELECT max(active_pid) FROM pg_replication_slots"
    server.kill_process(wait_until(lambda: server.value(holder), "the worker to hold its slot"))


def shut_down_immediately(server):
    server.restart("immediate")


@pytest.mark.parametrize("synchronous_commit", ["on", "off"])
@pytest.mark.parametrize("crash", [kill_the_worker, shut_down_immediately])
def test_views_equal_their_queries_after_a_crash(server, db, crash, synchronous_commit):
    db.execute(f"ALTER DATABASE postgres SET synchronous_commit = {synchronous_commit}")
    bank.create_views(db)
    for transfers in (30, 300):
        with bank.load(server):
            bank.wait_for_views_to_move(server, transfers)
            crash(server)
        bank.assert_views_match(server.connect())
