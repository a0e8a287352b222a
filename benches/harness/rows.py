"""A measured comparison, and how it is shown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

COLUMNS = ("Case", "Unit", "Bloomline", "Peer", "Theirs", "Ratio", "Huge pages", "Target", "Met")


class BenchmarkError(Exception):
    """A wrong answer or a failed command, after which no figure can be trusted."""


@dataclass(frozen=True)
class Row:
    """Less is better in every unit, so a ratio above 1 is a win."""

    name: str
    unit: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    target: float | None = None
    theirs_on_huge_pages: float | None = None

    @classmethod
    def limited(cls, name: str, unit: str, ours: float, limit: float) -> "Row":
        return cls(name, unit, ours, "the limit", limit, target=1)

    def ratio(self, theirs: float | None) -> float | None:
        return None if theirs is None else theirs / self.ours

    @property
    def met(self) -> bool | None:
        ratio = self.ratio(self.theirs)
        return None if ratio is None or self.target is None else ratio >= self.target

    def cells(self) -> tuple[str, ...]:
        return (
            self.name,
            self.unit,
            figure(self.ours),
            self.peer,
            figure(self.theirs),
            times(self.ratio(self.theirs)),
            times(self.ratio(self.theirs_on_huge_pages)),
            times(self.target),
            {None: "", True: "yes", False: "NO"}[self.met],
        )


class Group(Protocol):
    """Cases that are prepared and timed in the same way."""

    name: str

    def names(self) -> list[str]: ...

    def prepare(self, names: Sequence[str]) -> None: ...

    def run(self, names: Sequence[str]) -> Iterator[Row]: ...


def figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def times(ratio: float | None) -> str:
    return "" if ratio is None else f"{figure(ratio)}x"


def tally(rows: Sequence[Row]) -> str:
    verdicts = [row.met for row in rows if row.met is not None]
    return f"Targets met: {sum(verdicts)} of {len(verdicts)}."


def console_header(name_width: int) -> str:
    return _aligned(COLUMNS, name_width)


def console_line(row: Row, name_width: int) -> str:
    return _aligned(row.cells(), name_width)


def _aligned(cells: Sequence[str], name_width: int) -> str:
    formats = (f"<{name_width}", "<8", ">9", "<24", ">7", ">7", ">10", ">6", "")
    return "  ".join(map(format, cells, formats)).rstrip()


def markdown_table(rows: Sequence[Row]) -> str:
    """Leaves out the group's name, and columns that are empty."""
    body = [(f"`{row.name.partition('/')[2]}`", *row.cells()[1:]) for row in rows]
    rules = ("---", "---", "--:", "---", "--:", "--:", "--:", "--:", "---")
    columns = [column for column in zip(COLUMNS, rules, *body, strict=True) if any(column[2:])]
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))
