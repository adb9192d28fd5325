"""Immediate views under concurrent writers, and across replication, dumps and upgrades."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import psycopg2.errors
import pytest

import bank
from harness import Server, assert_matches_query, difference, wait_until

IMMEDIATE = "kept.maintain = 'immediate'"
SALES = """
CREATE TABLE sales (id int PRIMARY KEY, shop int, amount int) PARTITION BY HASH (id);
CREATE TABLE sales_0 PARTITION OF sales FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE sales_1 PARTITION OF sales FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE shops (shop int PRIMARY KEY, city int);
"""
ROWS = """INSERT INTO sales SELECT i, i % 7, i % 5 FROM generate_series(1, 40) i;
          INSERT INTO shops SELECT i, i % 3 FROM generate_series(0, 6) i"""
BY_GROUP = {
    "totals": "SELECT shop, count(*), sum(amount), max(amount) FROM sales GROUP BY shop",
    "prices": "SELECT shop, count(DISTINCT amount), count(*) AS n FROM sales GROUP BY shop",
    "sizes": "SELECT count(*) FROM sales GROUP BY shop",
    "best": "SELECT DISTINCT ON (shop) shop, id FROM sales ORDER BY shop, amount DESC, id",
    "large": "SELECT id, amount FROM sales WHERE amount > 2",
}
BY_TURNS = {
    "totals": BY_GROUP["totals"],
    "cities": "SELECT city, sum(sum) FROM shops LEFT JOIN totals USING (shop) GROUP BY city",
    "unsold": "SELECT shop FROM shops WHERE NOT EXISTS (SELECT FROM sales WHERE shop = shops.shop AND amount = 4)",
}


def create(db, views):
    db.execute(SALES + ROWS)
    for view, query in views.items():
        db.keep(view, query, IMMEDIATE)


def assert_equal(db, views):
    assert [difference(db, view, query) for view, query in views.items()] == [""] * len(views)


def random_write(random):
    row, shop, amount = random.randrange(60), random.randrange(9), random.randrange(5)
    return random.choice(
        [
            f"INSERT INTO sales VALUES ({row}, {shop}, {amount}) ON CONFLICT (id) DO UPDATE SET shop = {shop}",
            f"UPDATE sales SET amount = {amount} WHERE id = {row}",
            f"DELETE FROM sales WHERE id = {row}",
            f"UPDATE shops SET city = {amount} WHERE shop = {shop}",
            f"SAVEPOINT s; DELETE FROM sales WHERE id = {row}; ROLLBACK TO s",
        ]
    )


@pytest.mark.settings({"wal_level": "replica", "deadlock_timeout": "20ms"})
@pytest.mark.parametrize("views", [BY_GROUP, BY_TURNS], ids=["by_group", "by_turns"])
def test_every_transaction_sees_views_that_equal_their_queries(server, db, views):
    create(db, views)
    text = "(SELECT array_agg(r::text ORDER BY r::text) FROM ({}) r)"
    equal = [f"{text.format(f'TABLE {view}')} IS NOT DISTINCT FROM {text.format(views[view])}" for view in views]

    def write(seed, level):
        session, random, committed = server.connect(), Random(seed), 0
        with session:  # a failure must not leave the others waiting for its locks
            while committed < 40:
                try:
                    session.execute(f"BEGIN ISOLATION LEVEL {level}")
                    for _ in range(random.choice([1, 1, 2])):
                        session.execute(random_write(random))
                    assert session.execute("SELECT " + ", ".join(equal)) == [(True,) * len(views)]
                    session.execute("COMMIT")
                    committed += 1
                except (psycopg2.errors.SerializationFailure, psycopg2.errors.DeadlockDetected):
                    session.execute("ROLLBACK")

    levels = ["READ COMMITTED"] * 3 + ["REPEATABLE READ", "SERIALIZABLE"]
    with ThreadPoolExecutor(len(levels)) as pool:
        list(pool.map(write, range(len(levels)), levels))
    assert_equal(db, views)
    assert db.value("SELECT sum(recomputes) FROM kept.views") == 0


def test_statements_that_name_groups_in_any_order_do_not_deadlock(server, db):
    db.execute("CREATE TABLE hits (page int)")
    db.keep("counts", "SELECT page, count(*) FROM hits GROUP BY page", IMMEDIATE)

    def write(seed):
        session, random = server.connect(), Random(seed)
        for _ in range(20):
            session.execute("INSERT INTO hits SELECT unnest(%s)", random.sample(range(100), random.choice([3, 70])))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert_matches_query(db, "counts")


def test_views_are_made_switched_and_dropped_under_load(server, db):
    bank.create_tables(server)
    with bank.load(server, clients=3):
        for view in ("teller_totals", "history_totals"):
            db.keep(view, bank.VIEWS[view], IMMEDIATE)
        db.keep("above", "SELECT balance FROM history_totals")
        for mode in ("async", "immediate"):
            db.execute(f"ALTER MATERIALIZED VIEW history_totals SET (kept.maintain = '{mode}')")
            bank.wait_for_transfers(server, 20)
        db.execute("REFRESH MATERIALIZED VIEW teller_totals")
        bank.wait_for_transfers(server, 20)
        balances = db.execute("SELECT balance, (SELECT sum(balance) FROM teller_totals) FROM history_totals")
        assert len(set(*balances)) == 1
        db.execute("DROP MATERIALIZED VIEW teller_totals")
    assert "deadlock detected" not in server.log()
    assert_matches_query(db, "history_totals")
    assert_matches_query(db, "above")


def test_async_views_and_sinks_follow_an_immediate_view(db):
    create(db, {"totals": BY_GROUP["totals"]})
    db.keep("busy", "SELECT shop, sum FROM totals WHERE count > 5")
    db.execute("CREATE TABLE copied (shop int PRIMARY KEY, count int8, sum int8, max int)")
    db.execute("CALL kept.create_sink('copy', 'totals', 'copied', ARRAY['shop'])")
    db.keep("of_sink", "SELECT sum(sum) FROM copied", IMMEDIATE)
    db.sync()
    recomputes = db.status("busy", "recomputes")
    for write in ("UPDATE sales SET amount = amount + 1", "DELETE FROM sales WHERE shop = 1 OR id < 4"):
        db.execute(f"BEGIN; {write}")
        assert_equal(db, {"copied": BY_GROUP["totals"], "of_sink": "SELECT sum(amount)::numeric FROM sales"})
        db.execute("COMMIT")
        assert_matches_query(db, "busy")
    assert db.status("busy", "recomputes") == recomputes


def test_statistics_and_staleness_follow_concurrent_writers(server, db):
    create(db, {"totals": BY_GROUP["totals"]})
    db.keep("by_shop", BY_GROUP["totals"], IMMEDIATE + ", kept.partition_by = 'shop'")
    db.keep("snapshot", "TABLE totals", "kept.maintain = 'manual'")
    db.execute("VACUUM FULL by_shop")
    stale = "SELECT is_stale FROM kept.stale_partitions('snapshot')"
    assert not db.value(stale)
    other = server.connect()
    other.execute("BEGIN; INSERT INTO sales VALUES (100, 50, 900)")
    db.execute("SET lock_timeout = '10 s'; INSERT INTO sales VALUES (101, 60, 800)")
    other.execute("COMMIT")
    assert db.value(stale)
    assert db.execute("SELECT shop FROM by_shop WHERE max > 700 ORDER BY 1") == [(50,), (60,)]
    highest = """SELECT max(upper_bound::int), sum(row_count)
                 FROM kept.field_stats JOIN kept.fields USING (matview, field_id)
                 WHERE matview = %s::regclass AND name = 'max'"""
    assert db.execute(highest, "totals") == db.execute(highest, "by_shop") == [(900, 9)]


def test_replicated_writes_reach_the_views(server, db, new_server):
    publisher = new_server()
    publisher.execute(SALES + ROWS + "; CREATE PUBLICATION everything FOR ALL TABLES")
    db.execute(SALES)
    for view, query in BY_TURNS.items():
        db.keep(view, query, IMMEDIATE)
    db.execute("CREATE SUBSCRIPTION copy CONNECTION %s PUBLICATION everything", publisher.conninfo())
    contents = "SELECT (SELECT sum(id * shop + amount) FROM sales), (SELECT sum(city) FROM shops)"
    for write in (
        "SELECT",
        "UPDATE sales SET shop = shop + 1 WHERE id > 20; UPDATE shops SET city = 5; DELETE FROM sales WHERE id < 9",
        "TRUNCATE sales_0; INSERT INTO sales VALUES (100, 1, 4)",
    ):
        assert db.value("SELECT sum(recomputes) FROM kept.views") == 0
        publisher.execute(write)
        wait_until(lambda: db.execute(contents) == publisher.execute(contents), "the subscriber to catch up")
        assert_equal(db, BY_TURNS)


def assert_still_kept(db):
    assert_equal(db, BY_TURNS)
    for write in ("UPDATE sales_1 SET shop = 2", "UPDATE shops SET city = shop", "DELETE FROM sales WHERE id < 9"):
        db.execute(write)
        assert_equal(db, BY_TURNS)
    assert max(db.column("SELECT recomputes FROM kept.views")) <= 1


def test_a_dump_has_no_triggers_and_restores_them(server, db):
    create(db, BY_TURNS)
    dump = server.run("pg_dump")
    assert "TRIGGER" not in dump and "capture" not in dump
    db.execute("CREATE DATABASE restored")
    server.psql(dump, dbname="restored")
    assert_still_kept(server.connect("restored"))


def test_views_are_kept_after_pg_upgrade(server, db):
    create(db, BY_TURNS)
    server.stop()
    with Server() as new:
        new.upgrade_from(server)
        assert_still_kept(new.start().connect())


def test_the_known_hard_changes(db):
    for case in json.loads((Path(__file__).parents[1] / "data" / "changes.json").read_text()):
        print(case["name"])
        db.execute(f"DROP SCHEMA public CASCADE; CREATE SCHEMA public; {case['setup']}")
        db.keep("kept_view", case["query"], IMMEDIATE)
        for step in case["steps"]:
            db.execute(f"BEGIN; {step}")
            assert difference(db, "kept_view") == "", step
            db.execute("COMMIT")
