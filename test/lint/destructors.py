"""Checks that no destructor can reach ereport: it calls PostgreSQL only inside pg::cleanUp."""

import re
import sys
from pathlib import Path
from typing import Iterator

DESTRUCTOR = re.compile(r"~\w+\(\)[^;{=]*\{")
CALL = re.compile(r"(?<![\w.>])([\w:]+)\(")
# These raise nothing, and hear no cancel.
HARMLESS = {"if", "for", "publish", "GetCurrentTimestamp", "MemoryContextSwitchTo", "HOLD_INTERRUPTS"}
THROWING = re.compile(r"noexcept\(false\)|unique_ptr<[^>]*\(\*\)[^;]*\b(tuplestore_end|tuplesort_end|BufFileClose)")


def end_of_group(text: str, start: int) -> int:
    """Just past the bracket that closes the one before `start`."""
    depth = 1
    while depth:
        depth += (text[start] in "({") - (text[start] in ")}")
        start += 1
    return start


def violations() -> Iterator[str]:
    for file in sorted(Path("src").rglob("*.[ch]pp")):
        if file.parent == Path("src/kafka/broker"):
            continue  # layers.py keeps PostgreSQL out of it
        text = re.sub(r"//.*", "", file.read_text())
        if found := THROWING.search(text):
            yield f"{file}: an error could leave a destructor: {found[0]}"
        for destructor in DESTRUCTOR.finditer(text):
            body = text[destructor.end():end_of_group(text, destructor.end())]
            while found := re.search(r"(pg::)?cleanUp\(", body):
                body = body[:found.start()] + body[end_of_group(body, found.end()):]
            for name in CALL.findall(body):
                if name not in HARMLESS and not name.startswith("std::"):
                    yield f"{file}: a destructor calls {name} outside pg::cleanUp"


sys.exit("\n".join(violations()) or None)
