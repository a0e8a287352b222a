"""Builds our programs, and fetches into target/ the peers that are not installed."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WORKSPACE = ROOT / "target" / "bench"

CRATES = {"huniq": "huniq", "matchy": "matchy", "poppy": "poppy-filters"}
DEBIAN_PACKAGES = {"bloom": "golang-github-dcso-bloom-cli", "grepcidr": "grepcidr"}


def call(*command: str | Path, cwd: Path = ROOT, **environment: str) -> None:
    subprocess.run(command, cwd=cwd, env=os.environ | environment, stdout=sys.stderr, check=True)


@cache
def program(name: str) -> Path:
    """The executable that a command's first word stands for."""
    match name:
        case "bloomline":
            return from_environment("BLOOMLINE") or _cargo_build(ROOT, ROOT / "target") / name
        case "bloomline-peers" | "lines":
            return _peers_crate() / name
        case "python":
            return from_environment("PEERS_PYTHON") or virtualenv("engines", "duckdb", "polars")
        case _:
            return _installed(name)


def virtualenv(name: str, *requirements: str | Path) -> Path:
    python = WORKSPACE / name / "bin" / "python"
    if not python.exists():
        call(sys.executable, "-m", "venv", WORKSPACE / name)
    call(python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *requirements)
    return python


def from_environment(variable: str) -> Path | None:
    return Path(os.environ[variable]).absolute() if variable in os.environ else None


def _cargo_build(crate: Path, target: Path, **environment: str) -> Path:
    call("cargo", "build", "--release", "--quiet", "--target-dir", target, cwd=crate, **environment)
    return target / "release"


@cache
def _peers_crate() -> Path:
    boost = from_environment("BOOST_INCLUDE") or _boost_headers()
    return _cargo_build(ROOT / "benches" / "peers", WORKSPACE / "peers", BOOST_INCLUDE=str(boost))


def _boost_headers() -> Path:
    prefix = WORKSPACE / "boost"
    if not (prefix / "include" / "boost" / "bloom.hpp").exists():
        call("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "libboost-headers")
    return prefix / "include"


def _installed(name: str) -> Path:
    prefix = WORKSPACE / "usr"
    if found := shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}{prefix / 'bin'}"):
        return Path(found).absolute()
    WORKSPACE.mkdir(parents=True, exist_ok=True)
    if name in CRATES:
        call("cargo", "install", "--quiet", "--root", prefix, CRATES[name])
    elif package := DEBIAN_PACKAGES.get(name):
        call("apt-get", "download", package, cwd=WORKSPACE)
        call("dpkg", "--extract", max(WORKSPACE.glob(f"{package}_*.deb")), WORKSPACE)
    else:
        raise FileNotFoundError(f"{name} is not installed")
    return prefix / "bin" / name
