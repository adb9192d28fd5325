"""Replacements and swaps in a row, under pgbench. KEPT_CHANGES=50 makes the full run."""

import os
import re
import signal
from contextlib import contextmanager

import pytest

from harness import assert_matches_query, wait_until

CHANGES = int(os.environ.get("KEPT_CHANGES", 6))

# Each change commits with its number in `latest`. A wrong read divides by zero, which ends pgbench.
READER = r"""
SELECT generation AS committed FROM latest \gset
SELECT 1 / coalesce(count(*) = 20 AND sum(total) = 0 AND min(generation) = max(generation)
                    AND min(generation) >= :committed, false)::int FROM prod.v;
"""
WRITER = r"""
\set giver random(1, 2000)
\set taker random(2001, 4000)
UPDATE accounts SET balance = balance + CASE id WHEN :giver THEN -7 ELSE 7 END WHERE id IN (:giver, :taker);
"""


def query(generation):
    columns = f"(id + {generation}) % 20 AS part, {generation} AS generation, sum(balance) AS total"
    return f"SELECT {columns} FROM accounts GROUP BY 1"


@contextmanager
def load(server, db, folder):
    clients = {}
    for name, script, options in (
        ("simple", READER, ["-M", "simple"]),
        ("prepared", READER, ["-M", "prepared"]),
        ("writer", WRITER, ["-R", 200]),
    ):
        (folder / name).write_text(script)
        clients[name] = server.spawn("pgbench", "-n", "-T", 3600, "-f", folder / name, *options)
    at_work = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench' AND query <> ''"
    wait_until(lambda: db.value(at_work) == len(clients), "pgbench to start")
    yield
    for name, client in clients.items():
        client.send_signal(signal.SIGALRM)  # as when its time is up
        report, _ = client.communicate(timeout=60)
        assert client.returncode == 0 and "number of failed transactions: 0 " in report, report
        count = int(re.search(r"actually processed: (\d+)", report)[1])
        assert count > 0
        print(f"{name}: {count} transactions, none failed")


def replace(db, generation):
    if generation % 2:
        db.keep("r", query(generation), "kept.replaces = 'prod.v'")
        db.sync("r")
        return "CALL kept.apply_replacement('prod.v', 'r')"
    return f"CALL kept.execute('CREATE OR REPLACE MATERIALIZED VIEW prod.v AS {query(generation)}')"


def swap(db, generation):
    db.execute("DROP SCHEMA IF EXISTS staging CASCADE; CREATE SCHEMA staging")
    db.keep("staging.v", query(generation))
    if generation % 2:
        return "CALL kept.swap_schemas('prod', 'staging')"
    return "CALL kept.execute('ALTER SCHEMA prod SWAP WITH staging')"


@pytest.mark.parametrize("prepare", [replace, swap])
def test_readers_get_whole_results_of_the_committed_definition(server, db, tmp_path, prepare):
    db.execute(
        """CREATE TABLE accounts (id int PRIMARY KEY, balance int8);
           INSERT INTO accounts SELECT i, 0 FROM generate_series(1, 4000) i;
           CREATE TABLE latest AS SELECT 0 AS generation;
           CREATE SCHEMA prod"""
    )
    db.keep("prod.v", query(0))
    db.sync()
    with load(server, db, tmp_path):
        for generation in range(1, CHANGES + 1):
            db.execute(f"{prepare(db, generation)}; UPDATE latest SET generation = {generation}")
            batches = db.status("prod.v", "batches")
            wait_until(lambda: db.status("prod.v", "batches") > batches, "the view to follow the writer")
    assert_matches_query(db, "prod.v", query(CHANGES))
