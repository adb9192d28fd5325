"""Runs the SQL examples of the manual. docs/contributing.md says how they are written."""

import pytest

from harness.manual import PAGES, examples_of, run_examples


@pytest.mark.parametrize("page", [page for page in PAGES if examples_of(page)], ids=lambda page: page.name)
def test_examples(new_server, page):
    run_examples(new_server(extension=False), page)


@pytest.mark.parametrize(
    "text, complaint",
    [
        ("```sql\nSELECT 1 / 0;\nSELECT 1;\n```", "division by zero"),
        ("```sql error\nSELECT 1;\n```", "raised no error"),
        ("<!-- setup\nCREATE VIEW t AS SELECT 1 n\n-->\n```sql\nTABLE t\n```\n```text output\nn\n-\n2\n```", "printed"),
    ],
    ids=["error", "no error", "other output"],
)
def test_a_wrong_example_is_noticed(new_server, tmp_path, text, complaint):
    (tmp_path / "page.md").write_text(text + "\n")
    server = new_server(extension=False)
    with pytest.raises(AssertionError, match=complaint):
        run_examples(server, tmp_path / "page.md")
