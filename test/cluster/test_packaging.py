"""Each way of installing gives the extension's files, and the archive builds away from the checkout."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
CONTROL = (CHECKOUT / "control" / "pg_kept.control").read_text()
VERSION = CONTROL.split("default_version = '")[1].split("'")[0]
NEEDED = {"pg_kept.so", "pg_kept.control", f"pg_kept--{VERSION}.sql"}


def run(*command, cwd=CHECKOUT):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def files_under(folder):
    return {path.name for path in folder.rglob("*") if path.is_file()}


def test_uninstall_removes_all_that_install_made(tmp_path):
    run("make", "install", f"DESTDIR={tmp_path}")
    assert files_under(tmp_path) >= NEEDED
    run("make", "uninstall", f"DESTDIR={tmp_path}")
    assert files_under(tmp_path) == set()


def test_debian_package(tmp_path):
    bindir = Path(run(os.environ.get("PG_CONFIG", "pg_config"), "--bindir").strip())
    if not bindir.is_relative_to("/usr/lib/postgresql"):
        pytest.skip("the server is not Debian's")
    run("make", "deb")
    (package,) = (CHECKOUT / "build").glob(f"postgresql-{bindir.parent.name}-pg-kept_{VERSION}_*.deb")
    run("dpkg-deb", "--extract", package, tmp_path)
    assert files_under(tmp_path) >= NEEDED | {"copyright"}
    assert f"postgresql-{bindir.parent.name}, libc6" in run("dpkg-deb", "--field", package, "Depends")


@pytest.mark.skipif(not (CHECKOUT / ".git").exists(), reason="make dist needs a git checkout")
@pytest.mark.skipif(not shutil.which("ccache"), reason="a second build takes too long without ccache")
def test_archive_builds_an_extension_that_keeps_a_view(tmp_path):
    run("make", "dist")
    run("unzip", "-q", CHECKOUT / "build" / f"pg_kept-{VERSION}.zip", cwd=tmp_path)
    unpacked = tmp_path / f"pg_kept-{VERSION}"
    meta = json.loads((unpacked / "META.json").read_text())
    assert meta["version"] == VERSION
    assert (unpacked / meta["provides"]["pg_kept"]["file"]).exists() and (unpacked / "LICENSE").exists()

    statements = [
        "CREATE EXTENSION pg_kept",
        "CREATE TABLE t (n int)",
        "CREATE MATERIALIZED VIEW v WITH (kept.schema = 'total int8') AS SELECT sum(n) FROM t",
        "INSERT INTO t VALUES (20), (22)",
        "CALL kept.sync()",
        "TABLE v",
    ]
    try:
        run("make", f"-j{os.cpu_count()}", "stage", cwd=unpacked)
        assert run("test/server", "run", "psql", "-XqAt", *(f"-c{s}" for s in statements), cwd=unpacked) == "42\n"
    finally:
        run("test/server", "clean", cwd=unpacked)
