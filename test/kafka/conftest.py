"""The tests share one broker, and so each has topics of its own. `kafka` is a Pipeline with a new server."""

import pytest

from harness import Server
from harness.kafka import Broker, Pipeline, Registry


def pytest_addoption(parser):
    parser.addoption("--crashes", type=int, default=5, help="of PostgreSQL, its processes or the broker (default 5)")


@pytest.fixture(scope="session")
def broker():
    with Broker() as broker:
        yield broker


@pytest.fixture
def kafka(broker):
    with Server() as server, Registry() as registry:
        yield Pipeline(server.start(), broker, registry).connect()
        print(server.log()[-6000:])
        assert server.crashes() == []
