"""What the tests of lookups share."""

from harness import difference


def assert_follow(db, queries, mode, writes):
    for number, query in enumerate(queries):
        db.keep(f"v{number} (first)", query, f"{mode}, kept.require_incremental")
    db.sync()
    recomputes = db.value("SELECT sum(recomputes) FROM kept.views")
    for write in ["SELECT", *writes]:
        db.execute(write)
        db.sync()
        for number, query in enumerate(queries):
            assert not difference(db, f"v{number}", query), (write, query)
    assert db.value("SELECT sum(recomputes) FROM kept.views") == recomputes
