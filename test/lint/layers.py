"""Checks that PostgreSQL's headers stay behind the border in src/pg.

Nothing in algebra/, keys/ or delta/, and no header outside pg/, may include one, even by way of
another header. Tests of the server's version belong in pg/ too.
"""

import re
import sys
from functools import cache
from pathlib import Path
from typing import Iterator

SOURCE = Path("src")
PURE_FOLDERS = {"algebra", "keys", "delta"}
INCLUDE = re.compile(r'^\s*#\s*include\s*([<"])(.*?)[>"]', re.MULTILINE)
VERSION_TEST = re.compile(r"^\s*#\s*(el)?if.*PG_(VERSION|MAJORVERSION)", re.MULTILINE)
# Every other header of the server needs one of these before it.
ROOT_HEADERS = {"postgres.h", "c.h", "postgres_ext.h", "pg_config.h"}


@cache
def route_to_postgres(file: Path) -> tuple[str, ...]:
    for quote, name in INCLUDE.findall(file.read_text()):
        ours = [path for path in (SOURCE / name, file.parent / name) if path.is_file()]
        if not ours and (quote == '"' or name in ROOT_HEADERS):
            return (name,)
        if ours and (rest := route_to_postgres(ours[0])):
            return (name, *rest)
    return ()


def violations() -> Iterator[str]:
    for file in sorted(SOURCE.rglob("*.[ch]pp")):
        folder = file.parts[1]
        if folder == "pg":
            continue
        if (folder in PURE_FOLDERS or file.suffix == ".hpp") and (route := route_to_postgres(file)):
            yield f"{file}: includes PostgreSQL: {' -> '.join(route)}"
        if VERSION_TEST.search(file.read_text()):
            yield f"{file}: tests the server's version outside src/pg"


sys.exit("\n".join(violations()) or None)
