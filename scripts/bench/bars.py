#!/usr/bin/env python3
"""Draws columns of the Markdown table on standard input as an SVG bar chart on standard output.

Each row becomes a group of bars with a scale of its own, since the times of different jobs lie far apart.
"""

import argparse
import sys
from xml.sax.saxutils import escape

WIDTH, NAME_X, BAR_X, LONGEST_BAR = 720, 20, 260, 380
TOP, BAR_PITCH, GROUP_GAP = 44, 18, 14
FIRST_COLOUR, OTHER_COLOUR = "#0072b2", "#a0a7ad"


def read_table(lines: list[str]) -> list[dict[str, str]]:
    cells = [
        [cell.strip().replace("`", "") for cell in line.strip().strip("|").split("|")]
        for line in lines
        if line.startswith("|")
    ]
    return [dict(zip(cells[0], row)) for row in cells[2:]]


def label(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(text)}</text>'


def group(row: dict[str, str], columns: list[str], top: int) -> list[str]:
    times = [float(row[column].replace(",", "")) for column in columns]
    shapes = [label(NAME_X, top + 12, next(iter(row.values())), 'font-weight="bold"')]
    for index, (column, time) in enumerate(zip(columns, times)):
        y, length = top + index * BAR_PITCH, max(LONGEST_BAR * time / max(times), 1)
        colour = OTHER_COLOUR if index else FIRST_COLOUR
        shapes += [
            label(BAR_X - 8, y + 12, column, 'text-anchor="end"'),
            f'<rect x="{BAR_X}" y="{y}" width="{length:.1f}" height="{BAR_PITCH - 3}" fill="{colour}"/>',
            label(BAR_X + length + 6, y + 12, f"{row[column]} ms"),
        ]
    return shapes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("title")
    parser.add_argument("columns", nargs="+", help="columns of milliseconds; the first stands out")
    arguments = parser.parse_args()
    rows = read_table(sys.stdin.readlines())
    if not rows or any(column not in rows[0] for column in arguments.columns):
        parser.error("standard input has no table with all of these columns")
    pitch = BAR_PITCH * len(arguments.columns) + GROUP_GAP
    size = f'width="{WIDTH}" height="{TOP + pitch * len(rows)}"'
    shapes = [f'<rect {size} fill="white"/>', label(NAME_X, 26, arguments.title, 'font-size="15"')]
    for index, row in enumerate(rows):
        shapes += group(row, arguments.columns, TOP + index * pitch)
    print(f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">')
    print(*shapes, "</svg>", sep="\n")


if __name__ == "__main__":
    main()
