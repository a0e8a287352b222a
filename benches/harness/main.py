"""Times Bloomline beside its peers, and prints each ratio with its target."""

import argparse
import subprocess
import sys
from collections.abc import Sequence

from . import python_package, report
from .commands import Commands
from .library import Library
from .rows import BenchmarkError, Group, Row, console_header, console_line, tally
from .streams import Streams

GROUP_NAMES = (Library.name, Commands.name, Streams.name, python_package.NAME)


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
    if arguments.write and arguments.scale != 1:
        parser.error("--write publishes full-scale figures only")
    return arguments


def select(group: Group, patterns: Sequence[str]) -> list[str]:
    """A pattern that names another group is left out first, since listing can need a build."""
    others = set(GROUP_NAMES) - {group.name}
    own = [pattern for pattern in patterns if pattern.split("/")[0] not in others]
    names = group.names() if own else []
    return [name for name in names if any(pattern in name for pattern in own)]


def run(arguments: argparse.Namespace) -> None:
    patterns = arguments.patterns or GROUP_NAMES
    groups: list[Group] = [kind(arguments.scale) for kind in (Library, Commands, Streams)]
    selection = [(group, names) for group in groups if (names := select(group, patterns))]
    with_python = python_package.NAME in patterns
    if not selection and not with_python:
        raise BenchmarkError("no case matches; --list prints their names")
    if arguments.list:
        listed = [name for _, names in selection for name in names]
        print(*listed, *[python_package.NAME] * with_python, sep="\n")
        return

    for group, names in selection:
        group.prepare(names)
    if with_python:
        python_package.prepare()
    if arguments.prepare:
        return

    for group, names in selection:
        width = max(map(len, names))
        print(console_header(width))
        rows: list[Row] = []
        for row in group.run(names):
            print(console_line(row, width), flush=True)
            rows.append(row)
        print(tally(rows), end="\n\n")
        if arguments.write:
            report.publish_rows(group, rows)
    if with_python:
        table = python_package.run(arguments.scale)
        print(table)
        if arguments.write:
            report.publish_table(python_package.NAME, table)


def main() -> None:
    try:
        run(parse_arguments())
    except (BenchmarkError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"benches/run: {error}")
