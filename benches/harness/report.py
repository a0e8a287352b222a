"""Rewrites the generated sections of docs/benchmarks.md, and the headline plot."""

import json
import os
import platform
import re
import subprocess
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from . import plot
from .rows import BenchmarkError, Group, Row, markdown_table, tally
from .tools import ROOT

PAGE = ROOT / "docs" / "benchmarks.md"
PLOT = ROOT / "docs" / "benchmarks.svg"
# The published rows, so that a partial run can keep the others.
RESULTS = ROOT / "benches" / "results.jsonl"


def publish_rows(group: Group, fresh: Sequence[Row]) -> None:
    here = _machine()
    results = _load() | {row.name: (row, here) for row in fresh}
    own = [results[name] for name in group.names() if name in results]
    others = [result for name, result in results.items() if not name.startswith(f"{group.name}/")]
    everything = sorted(others + own, key=lambda result: result[0].name.split("/")[0])
    RESULTS.write_text(
        "".join(json.dumps(asdict(row) | {"machine": on}) + "\n" for row, on in everything)
    )

    rows = [row for row, _ in own]
    machines = " and on ".join(dict.fromkeys(on for _, on in own))
    _replace_section(group.name, f"Measured on {machines}. {tally(rows)}\n\n{markdown_table(rows)}")
    PLOT.write_text(plot.headline({row.name: row for row, _ in everything}))


def publish_table(section: str, table: str) -> None:
    _replace_section(section, f"Measured on {_machine()}.\n\n{table}")


def _load() -> dict[str, tuple[Row, str]]:
    results = {}
    for line in RESULTS.read_text().splitlines():
        fields = json.loads(line)
        machine = fields.pop("machine")
        results[fields["name"]] = (Row(**fields), machine)
    return results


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
