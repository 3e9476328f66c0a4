#!/usr/bin/env python3
"""Draws the CSV of batch.sh as filter time against image size, with a line for each back end.

usage: plot_sizes.py TITLE <batch.csv >batch.svg
"""

from __future__ import annotations

import csv
import math
import sys
from html import escape

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM, LONGEST_TITLE = 860, 500, 80, 620, 60, 440, 90

# These colours stay distinct under common colour blindness, and the dashes do in a grey print.
LOOKS = [
    ("#0072b2", "none"),
    ("#d55e00", "8 4"),
    ("#009e73", "2 3"),
    ("#cc79a7", "8 3 2 3"),
    ("#555555", "14 4"),
]


class Axis:
    """A logarithmic scale from one pixel to another, which ends on round numbers."""

    def __init__(self, values: list[float], start: int, end: int) -> None:
        steps = [digit * 10.0**power for power in range(-9, 12) for digit in (1, 2, 5)]
        self.low = max(step for step in steps if step < min(values))
        self.high = min(step for step in steps if step > max(values))
        self.ticks = [step for step in steps if self.low <= step <= self.high]
        self.start, self.end = start, end

    def place(self, value: float) -> float:
        share = math.log(value / self.low) / math.log(self.high / self.low)
        return round(self.start + share * (self.end - self.start), 1)


def label(x: float, y: float, text: str, attributes: str = "") -> str:
    shown = "".join(letter if letter.isprintable() else " " for letter in text)
    return f'<text x="{x:g}" y="{y:g}" {attributes}>{escape(shown)}</text>'


def axes(across: Axis, up: Axis) -> list[str]:
    middle, centre = 'text-anchor="middle"', (TOP + BOTTOM) / 2
    shapes = [
        label((LEFT + RIGHT) / 2, BOTTOM + 42, "Image size (megapixels)", middle),
        label(-centre, 22, "Median filter time (ms)", f'{middle} transform="rotate(-90)"'),
    ]
    for tick in across.ticks:
        x = across.place(tick)
        shapes += [
            f'<path d="M{x},{TOP}V{BOTTOM}" stroke="#ddd"/>',
            label(x, BOTTOM + 18, f"{tick:g}", middle),
        ]
    for tick in up.ticks:
        y = up.place(tick)
        shapes.append(f'<path d="M{LEFT},{y}H{RIGHT}" stroke="#ddd"/>')
        shapes.append(label(LEFT - 8, y + 4, f"{tick:g}", 'text-anchor="end"'))
    return shapes


def draw(title: str, rows: list[dict[str, str]]) -> list[str]:
    lines: dict[str, list[tuple[float, float]]] = {}
    devices = {row["backend"]: row["device"] for row in rows}
    for row in rows:
        ms = max(float(row["filter_ms"]), 1e-5)  # the least that the timings can state
        lines.setdefault(row["backend"], []).append((int(row["width"]) * int(row["height"]) / 1e6, ms))
    across = Axis([size for line in lines.values() for size, _ in line], LEFT, RIGHT)
    up = Axis([ms for line in lines.values() for _, ms in line], BOTTOM, TOP)
    title = title if len(title) <= LONGEST_TITLE else title[:LONGEST_TITLE] + "..."
    shapes = [label(LEFT, 34, title, 'font-size="16"'), *axes(across, up)]
    for index, (backend, line) in enumerate(lines.items()):
        (colour, dashes), legend = LOOKS[index % len(LOOKS)], TOP + 10 + 40 * index
        pen = f'fill="none" stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}"'
        points = [(across.place(size), up.place(ms)) for size, ms in sorted(line)]
        shapes += [
            f'<polyline points="{" ".join(f"{x},{y}" for x, y in points)}" {pen}/>',
            *(f'<circle cx="{x}" cy="{y}" r="3" fill="{colour}"/>' for x, y in points),
            f'<path d="M{RIGHT + 16},{legend}h32" {pen}/>',
            label(RIGHT + 56, legend + 4, backend),
            label(RIGHT + 56, legend + 18, devices[backend], 'font-size="10" fill="#555"'),
        ]
    return shapes


def main() -> None:
    if len(sys.argv) != 2 or not (rows := list(csv.DictReader(sys.stdin))):
        sys.exit(__doc__)
    size = f'width="{WIDTH}" height="{HEIGHT}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    shapes = [start, f'<rect {size} fill="white"/>', *draw(sys.argv[1], rows), "</svg>\n"]
    sys.stdout.buffer.write("\n".join(shapes).encode())


if __name__ == "__main__":
    main()
