"""Runs one command in a folder, and measures it."""

import os
import shlex
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from .rows import BenchmarkError
from .tools import program

DISCARD = Path(os.devnull)


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]
    # A file to read as standard input, or a command to pipe from.
    stdin: "str | Command | None" = None

    def reading(self, file: str) -> "Command":
        return replace(self, stdin=file)

    def __or__(self, consumer: "Command") -> "Command":
        return replace(consumer, stdin=self)

    def __str__(self) -> str:
        line = shlex.join(self.words)
        if isinstance(self.stdin, Command):
            return f"{self.stdin} | {line}"
        return f"{line} < {self.stdin}" if self.stdin else line

    def argv(self) -> list[str]:
        return [str(program(self.words[0])), *self.words[1:]]

    def programs(self) -> list[Path]:
        upstream = self.stdin.programs() if isinstance(self.stdin, Command) else []
        return [*upstream, program(self.words[0])]


def command(line: str) -> Command:
    return Command(tuple(shlex.split(line)))


def bloomline(arguments: str) -> Command:
    return command(f"bloomline {arguments}")


@contextmanager
def started(
    what: Command, folder: Path, stdout: Path, wrapper: Sequence[str] = ()
) -> Iterator[list[subprocess.Popen[bytes]]]:
    """Yields the processes in pipeline order; on leaving, waits and checks that all succeeded.

    The last one's standard error goes to the file `stderr`, so that none draws a progress bar.
    """
    processes: list[subprocess.Popen[bytes]] = []
    with ExitStack() as stack:
        stdin: IO[bytes] | None
        if isinstance(what.stdin, Command):
            feed = subprocess.Popen(what.stdin.argv(), cwd=folder, stdout=subprocess.PIPE)
            processes.append(stack.enter_context(feed))
            stdin = feed.stdout
        else:
            stdin = stack.enter_context((folder / (what.stdin or DISCARD)).open("rb"))
        process = subprocess.Popen(
            [*wrapper, *what.argv()],
            cwd=folder,
            stdin=stdin,
            stdout=stack.enter_context(stdout.open("wb")),
            stderr=stack.enter_context((folder / "stderr").open("wb")),
        )
        processes.append(stack.enter_context(process))
        yield processes
    if any(codes := [process.returncode for process in processes]):
        raise BenchmarkError(f"`{what}` exited with {codes}: {last_stderr(folder)}")


def last_stderr(folder: Path) -> str:
    return (folder / "stderr").read_text(errors="replace").strip()


def seconds(
    what: Command, folder: Path, stdout: Path = DISCARD, wrapper: Sequence[str] = ()
) -> float:
    start = time.perf_counter()
    with started(what, folder, stdout, wrapper):
        pass
    return time.perf_counter() - start


def seconds_and_peak_bytes(
    what: Command, folder: Path, stdout: Path = DISCARD
) -> tuple[float, int]:
    """Through GNU time, because a direct child would inherit this interpreter's peak."""
    peak = folder / "peak"
    elapsed = seconds(what, folder, stdout, [str(program("time")), "-f%M", f"-o{peak}"])
    return elapsed, int(peak.read_text()) * 1024
