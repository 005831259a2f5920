#!/usr/bin/env python3
"""Draw each row of the speed page that has a ratio and a target.

chart.py < docs/speed.md > docs/speed.svg
"""

import math
import sys
from collections.abc import Iterator
from html import escape

LEFT, WIDTH, ROW, TOP = 420, 420, 16, 50
LEAST, MOST = 0.5, 64.0


def rows(page: str) -> Iterator[tuple[str, float, float]]:
    section, header = "", list[str]()
    for line in page.splitlines():
        cells = [cell.strip().replace("`", "") for cell in line.strip("|").split("|")]
        if not line.startswith("|"):
            section, header = line[3:] if line.startswith("## ") else section, []
        elif not header:
            header = cells
        elif (row := dict(zip(header, cells))).get("Target", "").endswith("x"):
            ratio, target = (float(row[name][:-1]) for name in ("Ratio", "Target"))
            yield f"{section}: {cells[0]}", ratio, target


def across(ratio: float) -> int:
    return round(LEFT + WIDTH * math.log(ratio / LEAST, MOST / LEAST))


def text(x: int, y: int, anchor: str, words: str) -> None:
    print(f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>')


def box(x: int, y: int, width: int, height: int, colour: str) -> None:
    print(f'<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{colour}"/>')


def main() -> None:
    bars = list(rows(sys.stdin.read()))
    width, height = LEFT + WIDTH + 50, TOP + ROW * len(bars) + 10
    print(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        ' font-family="sans-serif" font-size="12">'
    )
    box(0, 0, width, height, "white")
    title = "Times the speed of the fastest peer. A black tick is the target."
    text(width // 2, 18, "middle", title)
    for power in range(7):
        box(across(2**power), TOP - 4, 1, height - TOP, "#ddd")
        text(across(2**power), TOP - 9, "middle", f"{2**power}x")
    for number, (name, ratio, target) in enumerate(bars):
        y = TOP + ROW * number
        colour = "#3b7dbf" if ratio >= target else "#d9822b"
        text(LEFT - 6, y + 11, "end", name)
        box(LEFT, y + 2, across(ratio) - LEFT, ROW - 4, colour)
        box(across(target) - 1, y, 2, ROW, "black")
        text(across(max(ratio, target)) + 5, y + 11, "start", f"{ratio:g}x")
    print("</svg>")


if __name__ == "__main__":
    main()
