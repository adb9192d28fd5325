"""A view misses no change and counts none twice, whenever and however it is created."""

import pytest

import bank
from harness import assert_matches_query, difference

TOTALS = "SELECT shop, count(*) AS sales, sum(amount) AS amount FROM sale GROUP BY shop"
SALES = """CREATE TABLE sale (id int PRIMARY KEY, shop text, amount int);
           INSERT INTO sale VALUES (1, 'north', 10), (2, 'north', 20), (3, 'south', 40)"""


@pytest.fixture(params=["first view", "worker already running"], autouse=True)
def worker(request, db):
    if request.param == "worker already running":
        db.execute("CREATE TABLE other (id int PRIMARY KEY)")
        db.keep("others", "TABLE other")
        db.sync()


def assert_follows_further_writes(db):
    assert_matches_query(db, "totals", TOTALS)
    db.execute("UPDATE sale SET amount = amount + 1; INSERT INTO sale VALUES (99, 'west', 5)")
    assert_matches_query(db, "totals", TOTALS)


def test_created_under_load(server, db):
    bank.create_tables(server)
    with bank.load(server):
        for view, query in bank.VIEWS.items():
            db.keep(view, query)
            bank.wait_for_transfers(server, 50)
        db.sync()
        bank.wait_for_views_to_move(server)
    bank.assert_views_match(db)


@pytest.mark.parametrize("isolation", ["REPEATABLE READ", "SERIALIZABLE"])
def test_created_under_an_old_snapshot(server, db, isolation):
    db.execute(SALES)
    db.execute(f"BEGIN ISOLATION LEVEL {isolation}; SELECT count(*) FROM sale")
    server.execute("INSERT INTO sale VALUES (4, 'east', 80); DELETE FROM sale WHERE id = 1")
    db.keep("totals", TOTALS)
    server.execute("UPDATE sale SET shop = 'east' WHERE id = 2")
    db.execute("COMMIT")
    assert_follows_further_writes(db)


def test_created_while_a_writer_is_open(server, db):
    db.execute(SALES)
    writer = server.connect()
    writer.execute("BEGIN; UPDATE sale SET amount = 11 WHERE id = 1")
    db.keep("totals", TOTALS)
    writer.execute("DELETE FROM sale WHERE id = 3; COMMIT")
    assert_follows_further_writes(db)


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ"])
def test_created_in_a_migration_that_writes_before_and_after(db, isolation, identity):
    db.execute(f"BEGIN ISOLATION LEVEL {isolation}; {SALES}; ALTER TABLE sale REPLICA IDENTITY {identity}")
    db.execute("UPDATE sale SET amount = 21 WHERE id = 2")
    db.keep("totals", TOTALS)
    assert difference(db, "totals", TOTALS) == ""
    db.execute("INSERT INTO sale VALUES (4, 'east', 80); DELETE FROM sale WHERE id = 3")
    db.execute("UPDATE sale SET shop = 'east' WHERE id = 1; COMMIT")
    assert_follows_further_writes(db)


def test_created_again_after_a_rollback_to_a_savepoint(db):
    db.execute(SALES)
    db.execute("BEGIN; SAVEPOINT attempt; DELETE FROM sale WHERE id = 1")
    db.keep("totals", TOTALS)
    db.execute("ROLLBACK TO attempt; INSERT INTO sale VALUES (4, 'east', 80)")
    db.keep("totals", TOTALS)
    db.execute("COMMIT")
    assert_follows_further_writes(db)
