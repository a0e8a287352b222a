"""Times Bloomline beside its peers, and prints each ratio."""

import argparse
import subprocess
import sys
from collections.abc import Sequence

from . import report
from .commands import Commands
from .reporters import Library, PythonPackage
from .rows import COLUMNS, BenchmarkError, Group, Row, aligned
from .streams import Streams

GROUP_NAMES = (Library.name, Commands.name, Streams.name, PythonPackage.name)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    parser.add_argument(
        "patterns",
        nargs="*",
        metavar="PATTERN",
        help="run the cases whose name contains any of these (default: all);"
        f" names start with their group: {', '.join(GROUP_NAMES)}",
    )
    parser.add_argument(
        "--scale", type=float, default=1.0, help="shrink the work, to try the harness"
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--list", action="store_true", help="print the names of the cases")
    mode.add_argument(
        "--prepare", action="store_true", help="fetch, build and generate data; time nothing"
    )
    mode.add_argument(
        "--write", action="store_true", help="put the results into docs/benchmarks.md"
    )
    arguments = parser.parse_args()
    if not 0 < arguments.scale <= 1:
        parser.error("--scale must be above 0 and at most 1")
    if arguments.write and (arguments.scale != 1 or set(arguments.patterns) - set(GROUP_NAMES)):
        parser.error("--write publishes only whole groups, at full scale")
    return arguments


def select(group: Group, patterns: Sequence[str]) -> list[str]:
    """A pattern that names another group is left out first, since listing can need a build."""
    others = set(GROUP_NAMES) - {group.name}
    own = [pattern for pattern in patterns if pattern.split("/")[0] not in others]
    names = group.names() if own else []
    return [name for name in names if any(pattern in name for pattern in own)]


def run(arguments: argparse.Namespace) -> None:
    patterns = arguments.patterns or GROUP_NAMES
    kinds = (Library, Commands, Streams, PythonPackage)
    groups: list[Group] = [kind(arguments.scale) for kind in kinds]
    selection = [(group, names) for group in groups if (names := select(group, patterns))]
    if not selection:
        raise BenchmarkError("no case matches; --list prints their names")
    if arguments.list:
        print(*(name for _, names in selection for name in names), sep="\n")
        return

    for group, names in selection:
        group.prepare(names)
    if arguments.prepare:
        return

    print(aligned(COLUMNS))
    for group, names in selection:
        rows: list[Row] = []
        for row in group.run(names):
            print(row, flush=True)
            rows.append(row)
        if arguments.write:
            report.publish(group.name, rows)


def main() -> None:
    try:
        run(parse_arguments())
    except (BenchmarkError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"benches/run: {error}")
