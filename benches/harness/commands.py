"""The `command` group: whole processes on generated files, and the delay on a quiet pipe."""

import itertools
import select
import statistics
import subprocess
import time
from collections.abc import Iterator, Sequence

from . import jobs
from .command_cases import Case, cases
from .data import Data
from .jobs import Cost, Job
from .process import Command, bloomline
from .rows import BenchmarkError, Row

QUIET_PIPES = {
    "command/dedup/quiet-pipe": bloomline("dedup"),
    "command/query/quiet-pipe": bloomline("query tiny-keys.bloom -v"),
}
QUIET_PIPE_LINES = 200
QUIET_SECONDS = 0.01
GIVE_UP_SECONDS = 5


class Commands:
    name = "command"

    def __init__(self, scale: float) -> None:
        self.data = Data(scale)
        self.cases = cases(self.data.lines)

    def names(self) -> list[str]:
        return [*(case.name for case in self.cases), *QUIET_PIPES]

    def prepare(self, names: Sequence[str]) -> None:
        for job in _jobs_of(self._cases(names)):
            jobs.prepare(job, self.data)
        for name in QUIET_PIPES.keys() & names:
            QUIET_PIPES[name].programs()
            self.data.provide(QUIET_PIPES[name])

    def run(self, names: Sequence[str]) -> Iterator[Row]:
        # The cases of one subcommand share jobs, which are measured once.
        for _, group in itertools.groupby(self._cases(names), lambda case: case.name.split("/")[1]):
            related = list(group)
            costs = jobs.measure(_jobs_of(related), self.data)
            yield from (_row(case, costs) for case in related)
        for name, command in QUIET_PIPES.items():
            if name in names:
                yield Row(name, "ms", self._delay_ms(command))

    def _cases(self, names: Sequence[str]) -> list[Case]:
        return [case for case in self.cases if case.name in names]

    def _delay_ms(self, command: Command) -> float:
        """The 99th percentile of the time from writing a line to reading it back."""
        delays = []
        pipe = subprocess.PIPE
        with subprocess.Popen(
            command.argv(), bufsize=0, cwd=self.data.folder, stdin=pipe, stdout=pipe
        ) as process:
            assert process.stdin and process.stdout
            for number in range(1 + QUIET_PIPE_LINES):
                line = f"line {number}\n".encode()
                time.sleep(QUIET_SECONDS)
                start = time.perf_counter()
                process.stdin.write(line)
                ready, _, _ = select.select([process.stdout], [], [], GIVE_UP_SECONDS)
                if not ready or process.stdout.read(len(line)) != line:
                    process.kill()
                    raise BenchmarkError(f"`{command}` did not pass {line!r}")
                delays.append(time.perf_counter() - start)
        # The first line may have waited for the process to start.
        return statistics.quantiles(delays[1:], n=100)[-1] * 1e3


def _jobs_of(cases: Sequence[Case]) -> list[Job]:
    return list(dict.fromkeys(job for case in cases for job in (case.ours, *case.rivals)))


def _row(case: Case, costs: dict[Job, Cost]) -> Row:
    def cost(job: Job) -> float:
        return costs[job].peak_bytes / 1e6 if case.compares_memory else costs[job].seconds * 1e3

    unit = "MB" if case.compares_memory else "ms"
    if not case.rivals:
        return Row(case.name, unit, cost(case.ours))
    best = min(case.rivals, key=cost)
    return Row(case.name, unit, cost(case.ours), best.label, cost(best))
