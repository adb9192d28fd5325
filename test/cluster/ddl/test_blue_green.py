"""The blue/green guide of docs/changing.md, over a local table and over a subscribed one."""

import pytest
from psycopg2 import errors

from harness import assert_matches_query, wait_until

ORDERS = "CREATE SCHEMA landing; CREATE TABLE landing.orders (id int PRIMARY KEY, customer text, amount int)"
OLD = "SELECT id, customer, amount FROM landing.orders"
NEW = "SELECT id, customer, amount, currency FROM landing.orders"
OLD_TOTALS = "SELECT customer, sum(amount) AS total FROM {} GROUP BY customer"
NEW_TOTALS = "SELECT customer, currency, sum(amount) AS total FROM {} GROUP BY customer, currency"


def build(db, schema, totals):
    db.execute(f"CREATE SCHEMA {schema}")
    db.keep(f"{schema}.orders", "SELECT * FROM landing.orders")
    db.keep(f"{schema}.totals", totals.format(f"{schema}.orders"))


def assert_current(db, schema, orders, totals):
    assert_matches_query(db, f"{schema}.orders", orders)
    assert_matches_query(db, f"{schema}.totals", totals.format("landing.orders"))


def subscribe(db, upstream, options=""):
    upstream.execute(f"{ORDERS}; CREATE PUBLICATION feed FOR TABLE landing.orders")
    db.execute(f"CREATE SUBSCRIPTION feed CONNECTION %s PUBLICATION feed {options}", upstream.conninfo())


@pytest.mark.parametrize("subscribed", [False, True], ids=["local", "subscribed"])
def test_the_guide(new_server, server, db, subscribed):
    upstream = new_server(extension=False) if subscribed else server
    db.execute(ORDERS)
    if subscribed:
        subscribe(db, upstream)

    def feed(sql):
        upstream.execute(sql)
        rows = "SELECT * FROM landing.orders ORDER BY id"
        wait_until(lambda: db.execute(rows) == upstream.execute(rows), "the feed")

    feed("INSERT INTO landing.orders VALUES (1, 'a', 10), (2, 'a', 20), (3, 'b', 30)")
    build(db, "prod", OLD_TOTALS)
    db.sync()

    for side in (server, upstream):
        side.execute("ALTER TABLE landing.orders ADD IF NOT EXISTS currency text NOT NULL DEFAULT 'USD'")
    feed("INSERT INTO landing.orders VALUES (4, 'a', 40, 'EUR'); UPDATE landing.orders SET amount = 11 WHERE id = 1")
    assert_current(db, "prod", OLD, OLD_TOTALS)

    build(db, "staging", NEW_TOTALS)
    assert db.column("SELECT currency FROM staging.orders ORDER BY id") == ["USD", "USD", "USD", "EUR"]
    db.execute("CALL kept.swap_schemas('prod', 'staging')")
    recomputes = db.status("prod.totals", "recomputes")

    # Rows 2 and 3 are stored without the new column.
    feed("INSERT INTO landing.orders VALUES (5, 'c', 50, 'EUR'); DELETE FROM landing.orders WHERE id = 2")
    assert_current(db, "prod", NEW, NEW_TOTALS)
    assert_current(db, "staging", OLD, OLD_TOTALS)

    db.execute("DROP SCHEMA staging CASCADE")
    feed("UPDATE landing.orders SET currency = 'CHF' WHERE id = 3")
    assert_current(db, "prod", NEW, NEW_TOTALS)
    assert db.status("prod.totals", "recomputes") == recomputes


def test_a_swap_waits_for_the_copy(new_server, db):
    upstream = new_server(extension=False)
    db.execute(f"{ORDERS}; CREATE SCHEMA prod")
    subscribe(db, upstream, "WITH (enabled = false)")
    upstream.execute("INSERT INTO landing.orders SELECT i, 'a', 1 FROM generate_series(1, 5000) i")
    build(db, "staging", OLD_TOTALS)
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="landing.orders is still being copied"):
        db.execute("CALL kept.swap_schemas('prod', 'staging', '100ms')")
    db.execute("ALTER SUBSCRIPTION feed ENABLE")
    db.execute("CALL kept.swap_schemas('prod', 'staging')")
    assert db.execute("TABLE prod.totals") == [("a", 5000)]


def test_a_swap_gives_up_on_lock_timeout(server, db):
    db.execute(ORDERS)
    build(db, "prod", OLD_TOTALS)
    build(db, "staging", OLD_TOTALS)
    before = db.value("SELECT 'prod.totals'::regclass::oid")
    server.connect().execute("BEGIN; SELECT FROM prod.totals")
    with pytest.raises(errors.LockNotAvailable):
        db.execute("SET lock_timeout = '300ms'; CALL kept.swap_schemas('prod', 'staging')")
    assert db.value("SELECT 'prod.totals'::regclass::oid") == before
