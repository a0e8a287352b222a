"""The `long` group: whether time and memory stay in proportion on very long streams."""

import json
import re
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from .jobs import PRODUCT
from .process import (
    DISCARD,
    Command,
    bloomline,
    command,
    last_stderr,
    seconds,
    seconds_and_peak_bytes,
    started,
)
from .rows import BenchmarkError, Row
from .tools import WORKSPACE, program

FOLDER = WORKSPACE / "streams"
LINE_BYTES = 17
SHORT_RUNS = 3
POLL_SECONDS = 0.005
COMPACT = "--compact --max-memory 1GB"

# Expected: at most 0.2 of 200M records, at 1e-9.
LOST_RECORDS = 4

Figures = Callable[[Sequence[str]], Iterator[Row]]


class Streams:
    name = "long"

    def __init__(self, scale: float) -> None:
        self.million = max(round(1_000_000 * scale), 1_000)
        # One run yields several rows.
        self.runs: dict[tuple[str, ...], Figures] = {
            _names("build/1B", "time", "memory"): partial(self._build, ""),
            _names("build/1B-compact", "time", "memory"): partial(self._build, COMPACT),
            _names("dedup/200M", "time", "bits-at-end", "bits-at-worst"): self._dedup,
            _names("dedup/100-windows", "memory"): self._windows,
        }

    def names(self) -> list[str]:
        return [name for names in self.runs for name in names]

    def prepare(self, names: Sequence[str]) -> None:
        FOLDER.mkdir(parents=True, exist_ok=True)
        program("bloomline")
        program("lines")

    def run(self, names: Sequence[str]) -> Iterator[Row]:
        for yielded, figures in self.runs.items():
            if set(yielded) & set(names):
                yield from (row for row in figures(yielded) if row.name in names)

    def _build(self, options: str, names: Sequence[str]) -> Iterator[Row]:
        def build(count: int) -> tuple[float, float, float]:
            """Nanoseconds per line, then the peak and the filter in MB."""
            line = bloomline(f"build -o {PRODUCT} {options}")
            elapsed, peak = seconds_and_peak_bytes(_lines(count) | line, FOLDER)
            _check_filter(count, asked=self.million)
            size = (FOLDER / PRODUCT).stat().st_size
            (FOLDER / PRODUCT).unlink()
            return elapsed / count * 1e9, peak / 1e6, size / 1e6

        short = statistics.median(build(100 * self.million)[0] for _ in range(SHORT_RUNS))
        long, peak, size = build(1_000 * self.million)
        yield Row(names[0], "ns/line", long, "Bloomline, 100M lines", short)
        yield Row(names[1], "MB", peak, "the filter's file", size)

    def _dedup(self, names: Sequence[str]) -> Iterator[Row]:
        few, many = 10 * self.million, 200 * self.million

        def dedup(count: int) -> Command:
            return _lines(count) | bloomline("dedup --stats=json")

        short = statistics.median(seconds(dedup(few), FOLDER) for _ in range(SHORT_RUNS))
        _dedup_stats(few)
        start, worst_bits = time.perf_counter(), 0.0
        with started(dedup(many), FOLDER, DISCARD) as (feed, process):
            while process.poll() is None:
                keys = _proc_field(feed.pid, "io", "wchar") // LINE_BYTES
                if keys >= few:
                    resident_bits = _proc_field(process.pid, "status", "VmRSS") * 1024 * 8
                    worst_bits = max(worst_bits, resident_bits / keys)
                time.sleep(POLL_SECONDS)
        long = time.perf_counter() - start
        final_bits = _dedup_stats(many)["memory_bytes"] * 8 / many
        if not worst_bits:
            raise BenchmarkError("dedup ended before its memory was read; raise --scale")
        peer = "Bloomline, 10M keys"
        yield Row(names[0], "ns/line", long / many * 1e9, peer, short / few * 1e9)
        yield Row(names[1], "bits/key", final_bits)
        yield Row(names[2], "bits/key", worst_bits)

    def _windows(self, names: Sequence[str]) -> Iterator[Row]:
        per_second = self.million // 100

        def peak_mb(windows: int) -> float:
            count = windows * 60 * per_second
            feed = command(f"lines {count} --per-second {per_second}")
            dedup = bloomline("dedup --json id --window 60s --time-field time --stats=json")
            _, peak = seconds_and_peak_bytes(feed | dedup, FOLDER)
            _dedup_stats(count)
            return peak / 1e6

        yield Row(names[0], "MB", peak_mb(100), "Bloomline, 10 windows", peak_mb(10))


def _names(run: str, *figures: str) -> tuple[str, ...]:
    return tuple(f"{Streams.name}/{run}/{figure}" for figure in figures)


def _lines(count: int) -> Command:
    return command(f"lines {count}")


def _check_filter(count: int, asked: int) -> None:
    """The stream's first lines must all be found, and the file must be big enough for the rest."""
    least_bits_per_key = 19.9
    output = FOLDER / "stdout"
    seconds(_lines(asked) | bloomline(f"query {PRODUCT} -c"), FOLDER, output)
    found, bits = int(output.read_text()), (FOLDER / PRODUCT).stat().st_size * 8
    if found != asked or bits < count * least_bits_per_key:
        raise BenchmarkError(f"a filter of {bits} bits for {count} keys finds {found} of {asked}")


def _dedup_stats(distinct: int) -> dict[str, int]:
    stats: dict[str, int] = json.loads(last_stderr(FOLDER))
    if stats["read"] != distinct or stats["no_key"] or stats["emitted"] < distinct - LOST_RECORDS:
        raise BenchmarkError(f"dedup of {distinct} distinct keys reported {stats}")
    return stats


def _proc_field(pid: int, file: str, field: str) -> int:
    """0 for a process that is exiting, whose figures are gone."""
    try:
        match = re.search(rf"^{field}:\s+(\d+)", Path(f"/proc/{pid}/{file}").read_text(), re.M)
    except (PermissionError, ProcessLookupError):
        return 0
    return int(match[1]) if match else 0
