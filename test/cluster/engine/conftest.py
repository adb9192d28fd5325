import pytest


@pytest.fixture(scope="module")
def only_rules(module_server):
    """On the shared server, small tables do not make a recompute take the place of the rules."""
    module_server.configure({"kept.recompute_when_cheaper": "off"})
    module_server.reload()
