"""The projects in test/applications, under the real Django and Active Record. docs/applications.md quotes them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness import assert_matches_query

CHECKOUT = Path(__file__).resolve().parents[3]
PROJECTS = CHECKOUT / "test" / "applications"
VIEWS = ["spending", "large_orders", "best_customers"]
pytestmark = pytest.mark.once


@pytest.fixture
def server(new_server):
    server = new_server(extension=False)
    server.execute("CREATE DATABASE shop")
    return server


def run(server, *command):
    environment = os.environ | {"PGHOST": str(server.folder), "PGPORT": "5432", "PGUSER": "postgres"}
    environment |= {"PGDATABASE": "shop", "PATH": f"{server.bindir}:{os.environ['PATH']}"}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout
    return done.stdout


def manage(server, *arguments):
    return run(server, sys.executable, "-B", PROJECTS / "django" / "manage.py", *arguments)


def test_django_migrates_a_live_database(server):
    db = server.connect("shop")

    def order(name, cents):
        db.execute("INSERT INTO shop_customer (name) VALUES (%s)", name)
        db.execute("INSERT INTO shop_order VALUES (DEFAULT, (SELECT max(id) FROM shop_customer), %s)", cents)
        for view in VIEWS:
            assert_matches_query(db, view)
        assert db.value("SELECT total FROM best_customers WHERE name = %s", name) == cents

    manage(server, "migrate", "shop", "0002")
    order("first", 1000)
    identities = db.column("SELECT matview::oid FROM kept.views ORDER BY 1")
    cursor = db.value("SELECT cursor FROM kept.changes(NULL::spending)")
    manage(server, "migrate", "shop", "0003")
    order("x" * 100, 2**40)
    manage(server, "migrate")
    db.execute("UPDATE shop_order SET refunded = true WHERE cents = 1000")
    for view in VIEWS:
        assert_matches_query(db, view)
    assert db.column("SELECT matview::oid FROM kept.views WHERE state = 'ready' ORDER BY 1") == identities
    changes = "SELECT weight, (data).total, (data).refunds FROM kept.changes(NULL::spending, %s) ORDER BY 1, 2"
    assert db.execute(changes, cursor) == [(-1, 1000, None), (1, 1000, 1), (1, 2**40, 0)]
    assert "No changes detected" in manage(server, "makemigrations", "--check", "--dry-run")


def test_django_migrates_backwards(server):
    manage(server, "migrate", "shop", "0003")
    manage(server, "migrate", "shop", "zero")
    assert server.connect("shop").execute("SELECT FROM pg_matviews") == []


@pytest.mark.parametrize("processes", ["1", "2"])
def test_django_runs_its_tests(server, processes):
    assert "Ran 5 tests" in manage(server, "test", "shop", "--noinput", "--parallel", processes)
    assert server.execute("SELECT FROM pg_database WHERE datname LIKE 'test%'") == []
    assert server.execute("TABLE pg_replication_slots") == []


def test_active_record_migrates_and_runs_its_tests(server):
    assert "2 runs, 3 assertions, 0 failures" in run(server, "ruby", PROJECTS / "rails" / "shop_test.rb")


def test_the_manual_quotes_these_projects():
    sources = [file.read_text() for file in PROJECTS.rglob("*") if file.suffix in (".py", ".rb")]
    page = (CHECKOUT / "docs" / "applications.md").read_text()
    blocks = re.findall(r"^```(?:python|ruby)\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)
    assert len(blocks) >= 5
    for block in blocks:
        assert any("".join(block.split()) in "".join(source.split()) for source in sources), block
