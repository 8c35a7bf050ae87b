#!/usr/bin/env python3
"""Draws the allocator benchmark's table of speeds as SVG: plot_benchmark.py < TABLES > PICTURE."""

import math
import sys
from html import escape

Speeds = dict[str, dict[str, list[tuple[int, float]]]]  # by workload and contender: threads, and ns per step

COLOURS = ["#c2410c", "#6b7280", "#0f766e", "#111827", "#2563a8", "#7c5cbf", "#a8496b"]
COLUMNS, WIDTH, HEIGHT, LEFT, TOP = 3, 300, 240, 56, 64
PLOT_WIDTH, PLOT_HEIGHT = 220, 170
DECADES = ["10 ns", "100 ns", "1 µs", "10 µs", "100 µs", "1 ms", "10 ms"]


def read_speeds(text: str) -> Speeds:
    """The first table that has a row for each workload, whose cells begin with the median."""
    table = next((block for block in text.split("\n\n") if block.startswith("| workload |")), None)
    if table is None:
        sys.exit("The input has no table of workloads. Give it the output of the allocator benchmark.")
    heading, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in table.splitlines())
    speeds: Speeds = {}
    for workload, threads, *cells in rows:
        for contender, cell in zip(heading[2:], cells):
            if cell[:1].isdigit():
                median = float(cell.split()[0])
                speeds.setdefault(workload, {}).setdefault(contender, []).append((int(threads), median))
    return speeds


def label(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def panel(workload: str, lines: dict[str, list[tuple[int, float]]], colours: dict[str, str]) -> list[str]:
    def x_of(threads: int) -> float:
        return math.log(threads, 16) * PLOT_WIDTH

    def y_of(ns: float) -> float:
        return PLOT_HEIGHT * (1 - (math.log10(ns) - 1) / (len(DECADES) - 1))

    parts = [label(0, -10, workload, 'font-weight="bold"')]
    for power, name in enumerate(DECADES, start=1):
        parts.append(f'<path d="M0 {y_of(10**power):.0f}h{PLOT_WIDTH}" stroke="#e5e7eb"/>')
        parts.append(label(-6, y_of(10**power) + 4, name, 'text-anchor="end" fill="#6b7280"'))
    for threads, name in ((1, "1"), (4, "4"), (16, "16 threads")):
        parts.append(label(x_of(threads), PLOT_HEIGHT + 18, name, 'text-anchor="middle" fill="#6b7280"'))
    for contender, points in reversed(lines.items()):
        path = " ".join(f"{x_of(threads):.0f},{y_of(ns):.0f}" for threads, ns in points)
        width = 3.5 if contender == "affinity" else 1.5
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colours[contender]}" stroke-width="{width}"/>')
    return parts


def picture(speeds: Speeds) -> str:
    colours = dict(zip(max(speeds.values(), key=len), COLOURS))
    width, height = COLUMNS * WIDTH + 20, math.ceil(len(speeds) / COLUMNS) * HEIGHT + 30
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
             'font-family="sans-serif" font-size="12">', '<rect width="100%" height="100%" fill="white"/>']
    legend = "".join(f'<tspan dx="24" fill="{colour}">{escape(name)}</tspan>' for name, colour in colours.items())
    parts.append(f'<text x="{LEFT - 24}" y="24" font-weight="bold">{legend}</text>')
    for place, (workload, lines) in enumerate(speeds.items()):
        row, column = divmod(place, COLUMNS)
        parts += [f'<g transform="translate({LEFT + column * WIDTH} {TOP + row * HEIGHT})">',
                  *panel(workload, lines, colours), "</g>"]
    return "\n".join([*parts, "</svg>"])


if __name__ == "__main__":
    print(picture(read_speeds(sys.stdin.read())))
