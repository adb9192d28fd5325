"""Each way of installing gives an extension that runs the README's examples with its source deleted."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.manual import run_examples

CHECKOUT = Path(__file__).resolve().parents[3]
CONTROL = (CHECKOUT / "control" / "pg_kept.control").read_text()
VERSION = CONTROL.split("default_version = '")[1].split("'")[0]
PG_CONFIG = shutil.which(os.environ.get("PG_CONFIG", "pg_config"))
JOBS = f"-j{os.cpu_count()}"

pytestmark = pytest.mark.skipif(not (CHECKOUT / ".git").exists(), reason="needs a git checkout")


def run(*command, cwd=CHECKOUT, **environment):
    done = subprocess.run(command, cwd=cwd, env=os.environ | environment, check=True, stdout=subprocess.PIPE, text=True)
    return done.stdout


def files_under(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def server_folder(root, name):
    return root / run(PG_CONFIG, f"--{name}").strip().lstrip("/")


@pytest.fixture
def clone(tmp_path):
    run("git", "clone", "-q", CHECKOUT.as_uri(), tmp_path / "clone")
    return tmp_path / "clone"


@pytest.fixture
def try_install(new_server):
    """try_install(root, source) deletes the source, and runs a server on the files that are under root."""

    def check(root, source):
        shutil.rmtree(source)
        extension = files_under(server_folder(root, "sharedir") / "extension")
        run("test/server", "stage", server_folder(root, "pkglibdir") / "pg_kept.so", *extension)
        run_examples(new_server(extension=False), CHECKOUT / "README.md")

    yield check
    run("make", "-s", "stage")


@pytest.mark.once
def test_make_install(clone, tmp_path, try_install):
    run("make", JOBS, cwd=clone)
    for target in ("install", "uninstall"):
        run("make", target, f"DESTDIR={tmp_path}/removed", cwd=clone)
        assert bool(files_under(tmp_path / "removed")) == (target == "install")
    without_headers = ("KAFKA=", "KAFKA_HEADERS=-include absent.h")
    said = run("make", "install", f"DESTDIR={tmp_path}/root", *without_headers, cwd=clone)
    assert "pg_kept_kafka is not built" in said and not list((tmp_path / "root").rglob("*kafka*"))
    assert run("git", "status", "--porcelain", cwd=clone) == ""
    try_install(tmp_path / "root", clone)


def test_cmake_install(clone, tmp_path, try_install):
    # The folder's depth and the flags are those of BUILDER=cmake, so that ccache has the objects.
    build, werror = "build/test/cmake", f"-DKEPT_WERROR={'ON' if os.environ.get('WERROR') else 'OFF'}"
    run("cmake", "-B", build, f"-DPG_CONFIG={PG_CONFIG}", "-DCMAKE_BUILD_TYPE=None", werror, cwd=clone)
    run("cmake", "--build", build, JOBS, cwd=clone, MAKEFLAGS="")
    run("cmake", "--install", build, cwd=clone, DESTDIR=str(tmp_path / "root"))
    try_install(tmp_path / "root", clone)


@pytest.mark.once
def test_debian_package(clone, tmp_path, try_install):
    bindir = server_folder(Path("/"), "bindir")
    if not bindir.is_relative_to("/usr/lib/postgresql"):
        pytest.skip("the server is not Debian's")
    run("make", JOBS, "deb", cwd=clone)
    (package,) = clone.glob(f"build/postgresql-{bindir.parent.name}-pg-kept_{VERSION}_*.deb")
    assert f"postgresql-{bindir.parent.name}, libc6" in run("dpkg-deb", "--field", package, "Depends")
    assert "kafka" not in run("dpkg-deb", "--field", package, "Depends") + run("dpkg-deb", "--contents", package)
    kafka_packages = list(clone.glob(f"build/*-pg-kept-kafka_{VERSION}_*.deb"))
    assert len(kafka_packages) == len(list(clone.glob("build/*/pg_kept_kafka.so")))
    assert all(f"pg_kept_kafka--{VERSION}.sql" in run("dpkg-deb", "--contents", each) for each in kafka_packages)
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    assert "copyright" in [path.name for path in files_under(tmp_path / "root")]
    try_install(tmp_path / "root", clone)


@pytest.mark.once
def test_pgxn_archive(clone, tmp_path, try_install):
    run("make", "dist", cwd=clone)
    run("unzip", "-q", clone / "build" / f"pg_kept-{VERSION}.zip", cwd=tmp_path)
    shutil.rmtree(clone)
    unpacked = tmp_path / f"pg_kept-{VERSION}"
    meta = json.loads((unpacked / "META.json").read_text())
    assert (meta["version"], meta["license"]) == (VERSION, "postgresql") and (unpacked / "LICENSE").exists()
    assert all((unpacked / meta["provides"]["pg_kept"][part]).exists() for part in ("file", "docfile"))
    run("make", JOBS, "install", f"DESTDIR={tmp_path}/root", cwd=unpacked)
    try_install(tmp_path / "root", unpacked)
