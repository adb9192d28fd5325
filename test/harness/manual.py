"""The SQL examples of a page of the manual, as docs/contributing.md describes them."""

import re
from dataclasses import dataclass
from pathlib import Path

from .server import TEST_FOLDER, Server

PAGES = [*TEST_FOLDER.parent.glob("README.md"), *sorted(TEST_FOLDER.parent.glob("docs/*.md"))]
BLOCK = re.compile(
    r"^ *(?P<fence>```+)(?P<kind>[^\n]*)\n(?P<body>.*?)^ *(?P=fence)$|^<!-- setup\b(?P<setup>.*?)-->",
    re.MULTILINE | re.DOTALL,
)
BOUNDARY = "-- end of example --"
NOTICE = re.compile(r"^(NOTICE|WARNING): .*\n((DETAIL|HINT): .*\n)*", re.MULTILINE)


@dataclass
class Example:
    place: str
    sql: str
    fails: bool = False
    output: str | None = None


def examples_of(page: Path) -> list[Example]:
    text = page.read_text()
    examples = []
    for block in BLOCK.finditer(text):
        line = text.count("\n", 0, block.start()) + 1
        place, kind = f"{page.name}:{line}", (block["kind"] or "").strip()
        if block["setup"] or kind in ("sql", "sql error"):
            examples.append(Example(place, block["setup"] or block["body"], fails=kind == "sql error"))
        elif kind == "text output":
            examples[-1].output = block["body"]
        else:
            assert kind == "sql skip" or not kind.lower().startswith("sql"), f"{place}: unknown fence {kind!r}"
    return examples


def _words(output: str) -> list[list[str]]:
    lines = (line.replace("|", " | ").split() for line in output.splitlines())
    return [words for words in lines if not re.fullmatch(r"[-+]*|\(\d+rows?\)", "".join(words))]


def run_examples(server: Server, page: Path) -> None:
    """Runs them on a server that does not have the extension yet."""
    examples = examples_of(page)
    if not any("CREATE EXTENSION pg_kept" in example.sql for example in examples):
        server.execute("CREATE EXTENSION pg_kept")
    client = server.spawn("psql", "-Xq", "-v", "SHOW_CONTEXT=never", piped=True)
    printed, _ = client.communicate("".join(f"{each.sql}\n;\n\\echo '{BOUNDARY}'\n" for each in examples), timeout=300)
    outputs = printed.split(BOUNDARY)[:-1]
    for example, output in zip(examples, outputs):
        failed = re.search(r"^(ERROR|FATAL): |^invalid command ", output, re.MULTILINE)
        assert failed or not example.fails, f"{example.place} raised no error"
        assert example.fails or not failed, f"{example.place} failed:{output}"
        if example.output is not None:
            assert _words(example.output) in map(_words, (output, NOTICE.sub("", output))), (
                f"{example.place} printed:{output}"
            )
    assert len(outputs) == len(examples), f"psql stopped early:\n{printed}"

    server.execute("CALL kept.sync()")
    maintained = "SELECT matview FROM kept.views WHERE state = 'ready' AND maintain <> 'manual'"
    wrong = server.execute(f"WITH v AS MATERIALIZED ({maintained}) SELECT * FROM v WHERE kept.verify(matview) <> 0")
    assert not wrong, f"{page.name} leaves views that differ from their queries: {wrong}"
