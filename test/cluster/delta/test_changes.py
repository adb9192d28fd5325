"""Small cases of the kinds that incremental maintenance tends to get wrong. A step is one transaction."""

import json
import re
from pathlib import Path

import pytest

from harness import assert_matches_query

CASES = json.loads((Path(__file__).parents[1] / "data" / "changes.json").read_text())
CAUSE_TO_RECOMPUTE = re.compile(r"\b(TRUNCATE|ALTER|CREATE|DROP)\b")
# The definition follows its sources through renames, where the query's text does not.
RENAMES_ITS_SOURCE = "dropped_quoted_and_renamed_columns"


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_view_equals_its_query_after_every_step(db, case):
    oracle = None if case["name"] == RENAMES_ITS_SOURCE else case["query"]
    db.execute(case["setup"])
    db.keep("kept_view", case["query"])
    assert_matches_query(db, "kept_view", oracle)
    assert db.status("kept_view", "strategy") == "incremental"

    for step in case["steps"]:
        print(step)
        recomputes = db.status("kept_view", "recomputes")
        db.execute(f"BEGIN; {step}; COMMIT")
        assert_matches_query(db, "kept_view", oracle)
        assert db.status("kept_view") == "ready"
        if not CAUSE_TO_RECOMPUTE.search(step):
            assert db.status("kept_view", "recomputes") == recomputes
