"""Runs clang-tidy: tidy.py PATH... -- COMPILER-FLAG...

Most of its time goes on library headers, so it checks a folder as one translation unit, as the build does.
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


def findings(path: Path) -> str:
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as unit:
        unit.writelines(f'#include "{file}"\n' for file in (sorted(path.rglob("*.cpp")) if path.is_dir() else [path]))
        unit.flush()
        command = [CLANG_TIDY, "--quiet", "--config-file=.clang-tidy", unit.name, *FLAGS, "-iquote", "."]
        done = subprocess.run(command, capture_output=True, text=True)
    return done.stdout + done.stderr if done.returncode else ""


with ThreadPoolExecutor(os.cpu_count()) as pool:
    sys.exit("".join(pool.map(findings, map(Path, PATHS))) or None)
