"""Every kind of SQL that a view may use stays equal to its query, by its change rules alone."""

from pathlib import Path

import psycopg2
import pytest

from faults import TABLE, assert_follows, raises, worker_pid
from harness import difference

DATA = Path(__file__).parents[1] / "data"
STEPS = 6


def listed_queries():
    kind = None
    for number, line in enumerate((DATA / "queries.sql").read_text().splitlines(), 1):
        if line.startswith("--"):
            kind = line[3:]
        elif line:
            yield f"line_{number}", kind, line


def fault_of(db, view, kind, query, status, recomputes):
    state, strategy, now = status
    if (state, strategy) != ("ready", "recompute" if kind in ("recompute", "reads all") else "incremental"):
        return f"{state}: {db.value('SELECT kept.explain(%s)', view)}"
    if kind != "recompute" and recomputes.setdefault(view, now) != now:
        return "it was recomputed"
    if kind == "open":
        return db.value("SELECT kept.verify(%s)", view) and "kept.verify finds a difference"
    return difference(db, view, query)


@pytest.mark.parametrize("maintain", ["async", "immediate"])
def test_stored_rows_do_not_keep_their_type_from_changing(db, maintain):
    db.execute(TABLE)
    query = "SELECT g, to_json(array_agg(t ORDER BY id))::text FROM t GROUP BY g"
    db.keep("v", query, f"kept.maintain = '{maintain}'")
    for change in ("ADD flag bool NOT NULL DEFAULT false", "ALTER flag TYPE text", "DROP flag"):
        db.execute(f"ALTER TABLE t {change}")
        assert_follows(db)


def test_a_first_fill_that_cannot_store_a_subquery_says_so(db):
    db.execute("CREATE TABLE a AS SELECT 1 AS k; CREATE TABLE b AS SELECT k, k % 2 AS n FROM generate_series(1, 2) k")
    query = "SELECT k, (SELECT sum(1 / n) FROM b WHERE b.k = a.k) FROM a"
    with raises("0A000", "cannot be kept incrementally with a subquery that fails"):
        db.keep("v", query, "kept.require_incremental")
    db.keep("v", query)
    assert "is recomputed on a change" in db.notices[-1]
    assert db.status("v", "strategy") == "recompute"


@pytest.mark.settings({"timezone": "Asia/Tokyo", "client_min_messages": "warning"})
def test_listed_queries(server, db):
    server.psql((DATA / "shop.sql").read_text())
    db.execute("SELECT ROW(1.5, true)")  # this session now numbers its record types unlike the worker
    db.keep("starts_the_worker", "SELECT count(*) FROM customers, orders, lines, events")
    db.sync()
    faults, recomputes = {}, {}
    for view, _, query in listed_queries():
        try:
            db.keep(view, query)
        except psycopg2.Error as error:
            faults[view] = f"{query}: {error}"
    for step in range(1, STEPS + 1):
        db.sync()
        rows = db.execute("SELECT matview::text, state, strategy, recomputes FROM kept.views")
        statuses = {view: status for view, *status in rows}
        for view, kind, query in listed_queries():
            if view not in faults and (fault := fault_of(db, view, kind, query, statuses[view], recomputes)):
                faults[view] = f"{query}: {fault}"
        if step == STEPS // 2:  # a new worker knows of the states only what is stored
            db.execute("SELECT pg_terminate_backend(%s, 60000)", worker_pid(db))
        db.execute("CALL stir(%s)", step)
    assert not faults, "\n".join(f"{view}: {fault}" for view, fault in faults.items())
