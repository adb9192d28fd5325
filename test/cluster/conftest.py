"""Fixtures: `db` is a session on `server`, which has the extension; `new_server` makes more servers.

Every test has servers of its own, and fails if one of them crashed. Extra settings for `server` go in
a mark: @pytest.mark.settings({"work_mem": "64kB"}).
"""

from contextlib import ExitStack

import pytest

from harness import Server


@pytest.fixture
def new_server():
    """new_server(settings) starts a server with the extension; standby_of=primary, a standby."""
    servers = []
    with ExitStack() as cleanup:

        def make(settings=None, *, standby_of=None, extension=True):
            server = standby_of.standby(settings) if standby_of else Server(settings)
            servers.append(cleanup.enter_context(server))
            if not standby_of:
                server.start()
                if extension:
                    server.execute("CREATE EXTENSION pg_kept")
            return server

        yield make
        for server in servers:
            print(f"--- the end of {server.folder}/log", *server.log().splitlines()[-60:], sep="\n")
        assert [line for server in servers for line in server.crashes()] == []


@pytest.fixture
def server(new_server, request):
    marks = reversed(list(request.node.iter_markers("settings")))
    return new_server({name: value for mark in marks for name, value in mark.args[0].items()})


@pytest.fixture
def db(server):
    return server.connect()


@pytest.fixture(scope="module")
def module_server():
    with Server() as server:
        server.start().execute("CREATE EXTENSION pg_kept; CREATE SCHEMA anchor")
        server.execute("CREATE MATERIALIZED VIEW anchor.keeps_the_worker WITH (kept.freeze) AS SELECT 1 AS one")
        yield server


@pytest.fixture
def shared_db(module_server):
    """For many small cases: a session on a server that the module's tests share, with an empty schema public."""
    start = len(module_server.log())
    module_server.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public; GRANT ALL ON SCHEMA public TO PUBLIC")
    yield module_server.connect()
    module_server.disconnect()
    print(module_server.log()[start:][-6000:])
    assert module_server.crashes() == []
