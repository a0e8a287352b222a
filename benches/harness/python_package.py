"""The `python` group, which python/benches/peers.py times."""

import subprocess
from functools import cache
from pathlib import Path

from .tools import ROOT, from_environment, virtualenv

NAME = "python"
PACKAGE = ROOT / "python"


@cache
def prepare() -> Path:
    """An interpreter that has the package and its peers."""
    if python := from_environment("PACKAGE_PYTHON"):
        return python
    # Older versions of pip do not know dependency groups.
    virtualenv("package", "pip>=25.1")
    return virtualenv("package", f"--group={PACKAGE / 'pyproject.toml'}:bench", PACKAGE)


def run(scale: float) -> str:
    script = PACKAGE / "benches" / "peers.py"
    keys = max(1e7 * scale, 1e3)
    fewer = [f"--keys={keys}", f"--spark-keys={keys}"] if scale < 1 else []
    return subprocess.check_output([prepare(), script, "--markdown", *fewer], text=True).strip()
