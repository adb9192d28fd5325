"""`project` is a dbt project with the package, whose role is no superuser, in a schema of a shared server."""

import json
import shutil
from pathlib import Path

import pytest
from dbt.cli.main import dbtRunner

from harness import Server

PACKAGE = Path(__file__).resolve().parents[2] / "contrib" / "dbt"
SOURCES = """
    DROP SCHEMA IF EXISTS raw, shop CASCADE; CREATE SCHEMA raw;
    CREATE TABLE raw.orders (id int PRIMARY KEY, customer text NOT NULL, amount int NOT NULL);
    INSERT INTO raw.orders VALUES (1, 'a', 10), (2, 'a', 20), (3, 'b', 5)"""


class Project:
    def __init__(self, folder, server):
        self.folder, self.server = folder, server
        self.db = server.connect(user="analyst")
        self.db.execute(f"{SOURCES}; SET search_path = shop")
        target = {"type": "postgres", "host": str(server.folder), "port": 5432, "user": "analyst", "password": "",
                  "dbname": "postgres", "schema": "shop", "threads": 4}
        self.write("profiles.yml", {"shop": {"target": "test", "outputs": {"test": target}}})
        flags = {"send_anonymous_usage_stats": False}
        self.write("dbt_project.yml", {"name": "shop", "profile": "shop", "flags": flags})
        self.write("packages.yml", {"packages": [{"local": str(PACKAGE)}]})
        shutil.copytree(PACKAGE, folder / "dbt_packages" / "pg_kept")

    def write(self, name, content):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(content if isinstance(content, str) else json.dumps(content))

    def model(self, name, sql, materialized="kept_view", properties=None, **config):
        self.write(f"models/{name}.sql", sql)
        described = {"name": name, "config": {"materialized": materialized, **config}, **(properties or {})}
        self.write(f"models/{name}.yml", {"models": [described]})

    def invoke(self, command):
        folders = ["--project-dir", str(self.folder), "--profiles-dir", str(self.folder)]
        return dbtRunner().invoke([*command.split(), *folders, "--no-write-json", "--log-level-file", "none"])

    def run(self, command="run"):
        """What was done to each model."""
        outcome = self.invoke(command)
        if not outcome.success:
            pytest.fail(str(outcome.exception or "\n".join(str(result.message) for result in outcome.result)))
        return {result.node.name: result.message for result in outcome.result}

    def errors(self, command="run"):
        outcome = self.invoke(command)
        assert not outcome.success and not outcome.exception, outcome.exception
        return "\n".join(result.message for result in outcome.result if result.status in ("error", "fail"))

    def relations(self):
        return dict(self.db.execute("""SELECT relname, oid FROM pg_class
                                       WHERE relnamespace = 'shop'::regnamespace AND relkind IN ('r', 'v', 'm')"""))

    def rows(self, name):
        self.db.sync()
        return sorted(self.db.execute(f"TABLE {name}"))


@pytest.fixture(scope="session")
def server():
    with Server() as server:
        server.start().execute("""CREATE EXTENSION pg_kept; CREATE ROLE analyst LOGIN; CREATE ROLE reader;
                                  CREATE ROLE auditor; GRANT CREATE ON DATABASE postgres TO analyst""")
        yield server


@pytest.fixture
def project(server, tmp_path, monkeypatch):
    monkeypatch.setenv("DO_NOT_TRACK", "1")
    monkeypatch.chdir(tmp_path)
    yield Project(tmp_path, server)
    server.disconnect()
    assert server.crashes() == []
