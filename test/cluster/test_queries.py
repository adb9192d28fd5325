"""Every kind of SQL that a view may use stays equal to its query, by its change rules alone."""

from pathlib import Path

import psycopg2
import pytest

from harness import difference

DATA = Path(__file__).parent / "data"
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
    if (state, strategy) != ("ready", "recompute" if kind == "recompute" else "incremental"):
        return f"{state}: {db.value('SELECT kept.explain(%s)', view)}"
    if kind != "recompute" and recomputes.setdefault(view, now) != now:
        return "it was recomputed"
    if kind == "open":
        return db.value("SELECT kept.verify(%s)", view) and "kept.verify finds a difference"
    return difference(db, view, query)


@pytest.mark.settings({"timezone": "Asia/Tokyo", "client_min_messages": "warning"})
def test_listed_queries(server, db):
    server.psql((DATA / "shop.sql").read_text())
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
        db.execute("CALL stir(%s)", step)
    assert not faults, "\n".join(f"{view}: {fault}" for view, fault in faults.items())
