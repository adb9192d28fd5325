"""Checks the layers of src/, as docs/architecture.md gives them.

A folder includes only those of earlier layers, and its subfolders form no circle. Nothing that is pure, and no header
outside pg/, includes a header of PostgreSQL's, even by way of another. Tests of the server's version belong in pg/.
A view's mode is named only where it is declared and where it is implemented.
"""

import re
import sys
from collections import Counter, defaultdict
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Iterator

SOURCE = Path("src")
LAYERS = ["algebra", "keys delta", "pg", "row", "catalog", "query", "store feed", "engine", "view",
          "stats sinks history", "worker immediate manual", "replace planner", "ddl api", "module.cpp kafka"]
LAYER_OF = {folder: number for number, folders in enumerate(LAYERS) for folder in folders.split()}
PURE = ("algebra/", "keys/", "delta/", "worker/batch/scheduler.", "kafka/avro/", "kafka/broker/")
LARGEST_SHARE = 0.15
MOST_SUBJECTS = 12  # a header and its .cpp file are one

FILES = sorted(SOURCE.rglob("*.[ch]pp"))
INCLUDE = re.compile(r'^\s*#\s*include\s*([<"])(.*?)[>"]', re.MULTILINE)
VERSION_TEST = re.compile(r"^\s*#\s*(el)?if.*PG_(VERSION|MAJORVERSION)", re.MULTILINE)
MODE_NAME = re.compile(r"\bk(Async|Immediate|Manual)\b")
# Every other header of the server needs one of these before it.
ROOT_HEADERS = {"postgres.h", "c.h", "postgres_ext.h", "pg_config.h"}


def includes(file: Path) -> list[Path]:
    return [SOURCE / name for _, name in INCLUDE.findall(file.read_text()) if (SOURCE / name).is_file()]


@cache
def route_to_postgres(file: Path) -> tuple[str, ...]:
    for quote, name in INCLUDE.findall(file.read_text()):
        ours = (SOURCE / name).is_file()
        if not ours and (quote == '"' or name in ROOT_HEADERS):
            return (name,)
        if ours and (rest := route_to_postgres(SOURCE / name)):
            return (name, *rest)
    return ()


def wrong_includes() -> Iterator[str]:
    subfolders: dict[Path, set[Path]] = defaultdict(set)
    for file in FILES:
        folder = file.parts[1]
        if folder not in LAYER_OF:
            yield f"{file}: its folder is in no layer"
            continue
        for header in includes(file):
            if header.parts[1] != folder and LAYER_OF.get(header.parts[1], 0) >= LAYER_OF[folder]:
                yield f"{file}: includes {header}, which is not of an earlier layer"
            if header.parts[1] == folder and header.parent != file.parent and len(header.parts) == len(file.parts) == 4:
                subfolders[file.parent].add(header.parent)
    try:
        TopologicalSorter(subfolders).prepare()
    except CycleError as circle:
        yield "these include each other: " + ", ".join(map(str, circle.args[1][1:]))


def border_crossings() -> Iterator[str]:
    for file in FILES:
        if file.parts[1] == "pg":
            continue
        pure = str(file.relative_to(SOURCE)).startswith(PURE)
        if (pure or file.suffix == ".hpp") and (route := route_to_postgres(file)):
            yield f"{file}: includes PostgreSQL: {' -> '.join(route)}"
        if VERSION_TEST.search(file.read_text()):
            yield f"{file}: tests the server's version outside src/pg"


def named_modes() -> Iterator[str]:
    for file in FILES:
        if file.parent.name != "declaration" and file.name != "mode.cpp" and MODE_NAME.search(file.read_text()):
            yield f"{file}: names a mode; ask catalog::Maintain or view::Mode"


def crowded_folders() -> Iterator[str]:
    lines: Counter[str] = Counter()
    for file in FILES:
        lines[file.parts[1]] += file.read_text().count("\n")
    for name, count in lines.items():
        if count > LARGEST_SHARE * lines.total():
            yield f"src/{name}: has {count / lines.total():.1%} of the code"
    for folder, count in Counter(subject.parent for subject in {file.with_suffix("") for file in FILES}).items():
        if count > MOST_SUBJECTS:
            yield f"{folder}: has files on {count} subjects"


sys.exit("\n".join([*wrong_includes(), *border_crossings(), *named_modes(), *crowded_folders()]) or None)
