"""The headline plot: a bar for each chosen ratio, to the right of 1x for a win."""

import math
from collections.abc import Mapping
from html import escape

from .published import HEADLINES
from .rows import Row, times

WIDTH, LINE_HEIGHT, MARGIN, TOP = 820, 24, 20, 72
PEER_LEFT, AXIS_LEFT, AXIS_RIGHT = 270, 440, 750
INK, MUTED, GRID, WIN, LOSS = "#1f2328", "#59636e", "#d8dee4", "#1f6feb", "#bc4c00"
BOLD, FAINT = 'font-weight="bold"', f'fill="{MUTED}"'


def headline(rows: Mapping[str, Row]) -> str:
    sections = {
        title: bars
        for title, labels in HEADLINES.items()
        if (
            bars := [
                (label, row.peer, ratio)
                for name, label in labels.items()
                if (row := rows.get(name)) and (ratio := row.ratio(row.theirs))
            ]
        )
    }
    doublings = [math.log2(ratio) for bars in sections.values() for _, _, ratio in bars]
    low, high = math.floor(min([-1.0, *doublings])), math.ceil(max([1.0, *doublings]))
    bottom = TOP + LINE_HEIGHT * (len(doublings) + len(sections))

    def x(ratio: float) -> float:
        return AXIS_LEFT + (AXIS_RIGHT - AXIS_LEFT) * (math.log2(ratio) - low) / (high - low)

    shapes = [
        _box(0, 0, WIDTH, bottom + 2 * MARGIN, "#ffffff"),
        _text(MARGIN, 30, "Bloomline's speed relative to its peers", 'font-size="17" ' + BOLD),
        _text(MARGIN, 50, "The peer's time divided by Bloomline's, on a log scale", FAINT),
    ]
    for tick in (2.0**power for power in range(low, high + 1)):
        shapes.append(_box(x(tick) - 0.5, TOP, 1, bottom - TOP, INK if tick == 1 else GRID))
        shapes.append(_text(x(tick), bottom + 18, f"{tick:g}x", f'text-anchor="middle" {FAINT}'))
    y = TOP - 7
    for title, bars in sections.items():
        y += LINE_HEIGHT
        shapes.append(_text(MARGIN, y, title, BOLD))
        for label, peer, ratio in bars:
            y += LINE_HEIGHT
            left, right = sorted((x(1), x(ratio)))
            shapes += [
                _text(MARGIN, y, label),
                _text(PEER_LEFT, y, f"vs {peer}", FAINT),
                _box(left, y - 12, right - left, 15, WIN if ratio >= 1 else LOSS),
                _text(right + 6, y, times(ratio), BOLD),
            ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 2 * MARGIN}"'
        f' width="{WIDTH}" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="{INK}">'
    )
    return "\n".join([opening, *shapes, "</svg>\n"])


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {style}>{escape(text)}</text>'
