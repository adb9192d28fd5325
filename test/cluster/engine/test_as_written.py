"""Views of the kinds that applications have, taken as they are written. A step is one transaction."""

import json
import re
from pathlib import Path

import pytest

from faults import both_modes, raises
from harness import assert_matches_query

CASES = json.loads((Path(__file__).parents[1] / "data" / "as_written.json").read_text())
CALL_PLPGSQL_READERS = {"immutable_plpgsql_function_reads_table", "stable_function_looks_up_a_name"}
NEED_A_PATH = {"function_body_needs_search_path", "helper_calls_unqualified_helper_on_empty_table"}
HAVE_ANOTHER_STRATEGY = {*CALL_PLPGSQL_READERS, "function_body_needs_search_path", "lateral_division_on_unmatched_row"}


@both_modes
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_view_is_kept_and_right(shared_db, case, mode):
    db, name, query = shared_db, case["name"], case["query"]
    db.execute(case["setup"])
    if name in CALL_PLPGSQL_READERS and "immediate" in mode:
        with raises("0A000", r'(?s)function public.port_name.*reads "port".*column "port".*one query in LANGUAGE sql'):
            db.keep("v", query, mode)
        return
    if name in NEED_A_PATH:
        with raises("42883") as caught:
            db.keep("v", query, mode)
        db.execute(re.fullmatch("Run (ALTER FUNCTION .*)", caught.value.diag.message_hint)[1])
    db.keep("v", query, mode)

    for step in ["SELECT", *case["steps"]]:
        db.execute(f"BEGIN; {step}; COMMIT")
        if name == "row_number_as_surrogate_key":
            db.sync()
            assert db.column("SELECT n FROM v ORDER BY n") == db.column(f"SELECT n FROM ({query}) q ORDER BY n")
            assert_matches_query_but_for_numbers(db, query)
        else:
            assert_matches_query(db, "v", query)
    assert name in HAVE_ANOTHER_STRATEGY or db.status("v", "strategy") == "incremental"
    assert name not in CALL_PLPGSQL_READERS or db.status("v", "strategy") == "recompute"


def assert_matches_query_but_for_numbers(db, query):
    rest = "SELECT oven, score FROM {} ORDER BY oven"
    assert db.execute(rest.format("v")) == db.execute(rest.format(f"({query}) q"))
