"""The groups that another program times, printing a JSON object for each row."""

import json
import os
import subprocess
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from .rows import BenchmarkError, Row
from .tools import ROOT, WORKSPACE, from_environment, program, virtualenv

PACKAGE = ROOT / "python"


class Reporter:
    def __init__(self, scale: float) -> None:
        self.scale = scale

    def command(self) -> list[str | Path]:
        """Builds the program first."""
        raise NotImplementedError

    def names(self) -> list[str]:
        return subprocess.check_output([*self.command(), "--list"], text=True).split()

    def prepare(self, names: Sequence[str]) -> None:
        self.command()

    def run(self, names: Sequence[str]) -> Iterator[Row]:
        command = [*self.command(), f"--scale={self.scale}", *names]
        # Filter files belong on a disk, which the system's temporary folder may not be.
        environment = os.environ | {"TMPDIR": str(WORKSPACE)}
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
            assert process.stdout
            yield from (Row(**json.loads(line)) for line in process.stdout)
        if process.returncode:
            raise BenchmarkError(f"{command[0]} exited with {process.returncode}")


class Library(Reporter):
    name = "library"

    def command(self) -> list[str | Path]:
        return [program("bloomline-peers")]


class PythonPackage(Reporter):
    name = "python"

    def command(self) -> list[str | Path]:
        return [_interpreter(), PACKAGE / "benches" / "peers.py"]


@cache
def _interpreter() -> Path:
    """One that has the package and its peers."""
    if python := from_environment("PACKAGE_PYTHON"):
        return python
    # Older versions of pip do not know dependency groups.
    virtualenv("package", "pip>=25.1")
    return virtualenv("package", f"--group={PACKAGE / 'pyproject.toml'}:bench", PACKAGE)
