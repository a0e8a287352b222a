"""A measured comparison, and how the console shows it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

COLUMNS = ("Case", "Unit", "Bloomline", "Peer", "Theirs", "Ratio", "Huge pages")
FORMATS = ("<58", "<8", ">9", "<24", ">7", ">7", ">10")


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
    theirs_on_huge_pages: float | None = None

    def ratio(self, theirs: float | None) -> float | None:
        return None if theirs is None else theirs / self.ours

    def __str__(self) -> str:
        ratios = (times(self.ratio(it)) for it in (self.theirs, self.theirs_on_huge_pages))
        own = (self.name, self.unit, figure(self.ours))
        return aligned((*own, self.peer, figure(self.theirs), *ratios))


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


def aligned(cells: Sequence[str]) -> str:
    return "  ".join(map(format, cells, FORMATS)).rstrip()
