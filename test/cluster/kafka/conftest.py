"""`kafka` is a Pipeline with a database, a mock cluster and a registry double of the test's own."""

import itertools

import pytest

from harness import Server
from harness.kafka import MockCluster, Pipeline, Registry

DATABASES = (f"test_{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def shared_server():
    with Server() as server:
        if not server.start().execute("SELECT 1 FROM pg_available_extensions WHERE name = 'pg_kept_kafka'"):
            pytest.skip("pg_kept_kafka is not built")
        yield server


@pytest.fixture
def services(shared_server):
    with MockCluster() as cluster, Registry() as registry:
        yield cluster, registry


@pytest.fixture
def kafka(shared_server, services):
    start, name = len(shared_server.log()), next(DATABASES)
    shared_server.execute(f"CREATE DATABASE {name}")
    yield Pipeline(shared_server, *services, name).connect()
    shared_server.disconnect()
    print(shared_server.log()[start:][-6000:])
    shared_server.execute(f"DROP DATABASE {name}")
    assert shared_server.crashes() == []


@pytest.fixture
def own_kafka(services, server):
    """The same on a server that the test may restart, in its database postgres."""
    return Pipeline(server, *services).connect()
