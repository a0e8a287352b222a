"""The `library` group, which the crate in benches/peers times."""

import json
import os
import subprocess
from collections.abc import Iterator, Sequence

from .rows import BenchmarkError, Row
from .tools import WORKSPACE, program


class Library:
    name = "library"

    def __init__(self, scale: float) -> None:
        self.scale = scale

    def names(self) -> list[str]:
        return subprocess.check_output([program("bloomline-peers"), "--list"], text=True).split()

    def prepare(self, names: Sequence[str]) -> None:
        program("bloomline-peers")

    def run(self, names: Sequence[str]) -> Iterator[Row]:
        command = [str(program("bloomline-peers")), f"--scale={self.scale}", *names]
        # Its filter files belong on a disk, which the system's temporary folder may not be.
        environment = os.environ | {"TMPDIR": str(WORKSPACE)}
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
            assert process.stdout
            yield from (Row(**json.loads(line)) for line in process.stdout)
        if process.returncode:
            raise BenchmarkError(f"bloomline-peers exited with {process.returncode}")
