"""Rewrites the results file, the tables of docs/benchmarks.md, and the headline plot."""

import json
import os
import platform
import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from . import plot
from .published import TABLES
from .rows import BenchmarkError, Row, figure, times
from .tools import ROOT

PAGE = ROOT / "docs" / "benchmarks.md"
PLOT = ROOT / "docs" / "benchmarks.svg"
RESULTS = ROOT / "benches" / "results.jsonl"


def publish(group: str, fresh: Sequence[Row]) -> None:
    """Replaces every row of one group."""
    stored = map(json.loads, RESULTS.read_text().splitlines())
    results = [result for result in stored if not result["name"].startswith(f"{group}/")]
    machine = _machine()
    results += (asdict(row) | {"machine": machine} for row in fresh)
    RESULTS.write_text("".join(json.dumps(result) + "\n" for result in results))

    machines = dict.fromkeys([result.pop("machine") for result in results])
    rows = {result["name"]: Row(**result) for result in results}
    _replace_section("machine", f"Measured on {' and on '.join(machines)}.")
    for section, lines in TABLES.items():
        if all(name.startswith(f"{group}/") for names in lines.values() for name in names):
            _replace_section(section, _table(lines, rows))
    PLOT.write_text(plot.headline(rows))


def _table(lines: Mapping[str, Sequence[str]], rows: Mapping[str, Row]) -> str:
    """Leaves out a column that is empty."""
    titles = ("Case", "Bloomline", "Peer", "Ratio", "Peer on huge pages")
    rules = ("---", "--:", "---", "--:", "--:")
    body = [(label, *_cells([rows[name] for name in names])) for label, names in lines.items()]
    columns = [column for column in zip(titles, rules, *body, strict=True) if any(column[2:])]
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


def _cells(rows: Sequence[Row]) -> tuple[str, ...]:
    def joined(texts: Iterable[str]) -> str:
        return " / ".join(filter(None, texts))

    return (
        f"{joined(figure(row.ours) for row in rows)} {rows[0].unit}",
        joined(dict.fromkeys(row.peer for row in rows)),
        joined(times(row.ratio(row.theirs)) for row in rows),
        joined(times(row.ratio(row.theirs_on_huge_pages)) for row in rows),
    )


def _replace_section(name: str, text: str) -> None:
    start, end = f"<!-- generated: {name} -->\n", f"<!-- end: {name} -->\n"
    before, _, rest = PAGE.read_text().partition(start)
    _, found, after = rest.partition(end)
    if not found:
        raise BenchmarkError(f"{PAGE} lacks the markers of its {name} section")
    PAGE.write_text(f"{before}{start}{text}\n{end}{after}")


def _machine() -> str:
    listing = subprocess.check_output(["lscpu"], text=True, env=os.environ | {"LC_ALL": "C"})
    cpu = dict(re.findall(r"^\s*(.+?):\s+(.*)$", listing, re.M))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    huge_pages = Path("/sys/kernel/mm/transparent_hugepage/enabled").read_text()
    compiler = subprocess.check_output(["rustc", "--version"], text=True).split()[1]
    return (
        f"{cpu['Model name']} (family {cpu.get('CPU family', platform.machine())}),"
        f" {len(os.sched_getaffinity(0))} cores, {memory:.0f} GiB,"
        f" transparent huge pages `{re.split(r'[][]', huge_pages)[1]}`, Rust {compiler}"
    )
