"""Runs clang-tidy: tidy.py PATH... -- COMPILER-FLAG...

Most of its time goes on library headers, so it checks the translation units that the build makes.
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


def awk(script: str, files: list[str]) -> str:
    return subprocess.check_output(["awk", "-f", f"control/units/{script}.awk", *files], text=True)


def findings(files: list[str]) -> str:
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as unit:
        unit.write(awk("write", files))
        unit.flush()
        command = [CLANG_TIDY, "--quiet", "--config-file=.clang-tidy", unit.name, *FLAGS, "-iquote", "."]
        done = subprocess.run(command, capture_output=True, text=True)
    return done.stdout + done.stderr if done.returncode else ""


def units() -> list[list[str]]:
    files = [str(file) for path in map(Path, PATHS) for file in (path.rglob("*.cpp") if path.is_dir() else [path])]
    if not files:
        return []
    return sorted((line.split(":")[1:] for line in awk("group", sorted(files)).split()), key=len, reverse=True)


with ThreadPoolExecutor(os.cpu_count()) as pool:
    sys.exit("".join(pool.map(findings, units())) or None)
