"""Runs the SQL examples of the manual, and checks its links and its reference. See docs/contributing.md."""

import re

import pytest

from harness.manual import BLOCK, PAGES, examples_of, run_examples
from harness.server import TEST_FOLDER

CHECKOUT = TEST_FOLDER.parent
PUBLIC_NAMES = """
    SELECT name FROM pg_settings WHERE name LIKE 'kept.%'
    UNION
    SELECT 'kept.' || proname FROM pg_proc
    WHERE pronamespace = 'kept'::regnamespace AND obj_description(oid, 'pg_proc') NOT LIKE 'internal:%'
    UNION
    SELECT unnest(ARRAY['kept.' || table_name, column_name]) FROM information_schema.columns WHERE table_schema = 'kept'
"""


def prose_of(page):
    return BLOCK.sub("", page.read_text())


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.once
def test_links_lead_somewhere():
    broken = []
    for page in [*PAGES, CHECKOUT / "CHANGELOG.md"]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


@pytest.mark.once
def test_the_reference_is_complete(db):
    with pytest.raises(Exception, match="unrecognized option") as refusal:
        db.execute("CREATE MATERIALIZED VIEW v WITH (kept.unknown) AS SELECT 1")
    options = re.findall(r"kept\.\w+", refusal.value.diag.message_hint)
    names = [name for name, in db.execute(PUBLIC_NAMES)]
    assert "kept.maintain" in options and {"kept.memory_limit", "kept.sync", "kept.views", "lag"} <= set(names)
    reference = (CHECKOUT / "docs" / "reference.md").read_text()
    assert not [name for name in options + names if not re.search(rf"(`|CALL |# ){re.escape(name)}\b", reference)]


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
