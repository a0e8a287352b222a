"""Commands with a known right answer, and their interleaved timing."""

import filecmp
import shutil
import statistics
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .data import Data
from .process import Command, seconds, seconds_and_peak_bytes
from .rows import BenchmarkError

# What a job writes. It is removed before each run, so that all runs do the same work.
PRODUCT = "product"

FEWEST_RUNS, MOST_RUNS = 3, 101
SECONDS_PER_JOB = 1.0


@dataclass(frozen=True)
class Records:
    """The lines of a file, give or take what a filter's rate explains."""

    file: str
    extra: int = 0
    missing: int = 0
    ordered: bool = True

    def fault(self, output: Path) -> str | None:
        expected = output.with_name(self.file)
        filecmp.clear_cache()
        if filecmp.cmp(expected, output, shallow=False):
            return None
        wanted, got = _line_hashes(expected), _line_hashes(output)
        if not self.ordered and sorted(wanted) == sorted(got):
            return None
        wanted_counts, got_counts = Counter(wanted), Counter(got)
        extra, missing = got_counts - wanted_counts, wanted_counts - got_counts
        if extra.total() > self.extra or missing.total() > self.missing:
            return f"{extra.total()} extra and {missing.total()} missing lines against {self.file}"
        differing = extra.keys() | missing.keys()
        wanted, got = ([line for line in lines if line not in differing] for lines in (wanted, got))
        return f"not in the order of {self.file}" if self.ordered and wanted != got else None


@dataclass(frozen=True)
class Mentions:
    """Output that contains this text."""

    text: str

    def fault(self, output: Path) -> str | None:
        return None if self.text in output.read_text() else f"no mention of {self.text!r}"


@dataclass(frozen=True)
class Job:
    label: str
    command: Command
    answer: Records | Mentions
    # For a job that prints nothing: the command whose output is checked in its place.
    witness: Command | None = None
    # A file that the product starts as a copy of.
    product_from: str | None = None


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int


def prepare(job: Job, data: Data) -> None:
    job.command.programs()
    data.provide(job)


def measure(jobs: Iterable[Job], data: Data) -> dict[Job, Cost]:
    """A first run warms the page cache, gives the peak and is checked. The later ones are timed."""
    first = {job: _checked_run(job, data) for job in dict.fromkeys(jobs)}
    times: dict[Job, list[float]] = {job: [] for job in first}
    for run in range(MOST_RUNS):
        for job, cost in first.items():
            if run < max(FEWEST_RUNS, SECONDS_PER_JOB / cost.seconds):
                _reset_product(job, data)
                times[job].append(seconds(job.command, data.folder))
    return {job: Cost(statistics.median(times[job]), first[job].peak_bytes) for job in first}


def _checked_run(job: Job, data: Data) -> Cost:
    _reset_product(job, data)
    cost = Cost(*seconds_and_peak_bytes(job.command, data.folder, data.output))
    if job.witness:
        seconds(job.witness, data.folder, data.output)
    if fault := job.answer.fault(data.output):
        raise BenchmarkError(f"`{job.command}` is wrong: {fault}")
    # Or the system would write it to disk during the timed runs.
    data.output.unlink()
    return cost


def _reset_product(job: Job, data: Data) -> None:
    product = data.folder / PRODUCT
    product.unlink(missing_ok=True)
    if job.product_from:
        shutil.copyfile(data.folder / job.product_from, product)


def _line_hashes(path: Path) -> list[int]:
    with path.open("rb") as lines:
        return list(map(hash, lines))
