"""Runs clang-tidy: tidy.py PATH... -- COMPILER-FLAG...

Most of its time goes on library headers, so each folder's files are checked as one translation unit.
Files whose private names collide cannot be, and a batch that does not compile is split in two.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CLANG_TIDY = shutil.which("clang-tidy-16") or "clang-tidy"
PATHS, FLAGS = sys.argv[1:sys.argv.index("--")], sys.argv[sys.argv.index("--"):]


def tidy(files: list[Path], *options: str) -> str:
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as batch:
        batch.writelines(f'#include "{file.resolve()}"\n' for file in files)
        batch.flush()
        command = [CLANG_TIDY, "--quiet", "--config-file=.clang-tidy", *options, batch.name, *FLAGS]
        done = subprocess.run(command, capture_output=True, text=True)
    return done.stdout + done.stderr if done.returncode else ""


def findings(files: list[Path]) -> str:
    # One check that costs nothing makes this a quick test of whether the batch compiles.
    if len(files) > 1 and tidy(files, "--checks=-*,bugprone-no-escape"):
        middle = len(files) // 2
        return findings(files[:middle]) + findings(files[middle:])
    return tidy(files)


def batches() -> list[list[Path]]:
    folders: dict[Path, list[Path]] = {}
    for path in map(Path, PATHS):
        for file in sorted(path.rglob("*.cpp")) if path.is_dir() else [path]:
            folders.setdefault(file.parent, []).append(file)
    return sorted(folders.values(), key=len, reverse=True)


with ThreadPoolExecutor(os.cpu_count()) as pool:
    sys.exit("".join(pool.map(findings, batches())) or None)
