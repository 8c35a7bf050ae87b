#!/usr/bin/env python3
"""Draws the allocator benchmark's tables of speeds as SVG: plot_benchmark.py < TABLES > PICTURE."""

import math
import sys
from dataclasses import dataclass, field
from html import escape

COLOURS = ["#c2410c", "#e8a87c", "#6b7280", "#0f766e", "#111827", "#2563a8", "#7c5cbf", "#a8496b", "#4d7c0f", "#b59f3b"]
COLUMNS, WIDTH, HEIGHT, LEFT, TOP = 3, 300, 240, 56, 84
MARGIN, PLOT_HEIGHT, LEGEND_COLUMNS = 80, 170, 5
DECADES = ["10 ns", "100 ns", "1 µs", "10 µs", "100 µs", "1 ms", "10 ms", "100 ms"]
GREY = 'fill="#6b7280"'
HIDDEN = {"affinity, separate"}  # its line would lie on affinity's


@dataclass
class Panel:
    """Places on the horizontal axis run from 0 to 1."""

    title: str
    ticks: dict[float, str]
    columns: int = 1
    joined: bool = True
    points: dict[str, list[tuple[float, float]]] = field(default_factory=dict)  # by contender: a place, and ns

    def add(self, place: float, medians: dict[str, float]) -> None:
        for contender, ns in medians.items():
            self.points.setdefault(contender, []).append((place, ns))


def rows_of(text: str, title: str) -> list[tuple[str, str, dict[str, float]]]:
    """Each row's two labels, and the median that begins each of its other cells. Empty if there is no such table."""
    blocks = text.split("\n\n")
    tables = [table for above, table in zip(blocks, blocks[1:])
              if above.strip().startswith(title) and "median" in above]
    if not tables:
        return []
    heading, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in tables[0].splitlines())
    return [(first, second, {name: float(cell.split()[0]) for name, cell in zip(heading[2:], cells)
                             if cell[:1].isdigit() and name not in HIDDEN})
            for first, second, *cells in rows]


def read_panels(text: str) -> list[Panel]:
    panels: dict[str, Panel] = {}
    for table, prefix in (("Seeded workloads", ""), ("Pinned host memory", "pinned, ")):
        for name, threads, medians in rows_of(text, table):
            panel = panels.setdefault(name, Panel(prefix + name, {0: "1", 0.5: "4", 1: "16 threads"}))
            panel.add(math.log(int(threads), 16), medians)
    traces = rows_of(text, "Programs, in twice")
    for index, (name, _, medians) in enumerate(traces):
        panel = panels.setdefault("traces", Panel("programs in twice their peak, one thread", {}, columns=3, joined=False))
        place = (index + 0.5) / len(traces)
        panel.ticks[place] = name.split("-")[0]
        panel.add(place, medians)
    return list(panels.values())


def label(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def drawn(panel: Panel, colours: dict[str, str]) -> list[str]:
    def y_of(ns: float) -> float:
        return PLOT_HEIGHT * (1 - (math.log10(max(ns, 10)) - 1) / (len(DECADES) - 1))

    width = panel.columns * WIDTH - MARGIN
    parts = [label(0, -10, panel.title, 'font-weight="bold"')]
    for power, name in enumerate(DECADES, start=1):
        parts.append(f'<path d="M0 {y_of(10**power):.0f}h{width}" stroke="#e5e7eb"/>')
        parts.append(label(-6, y_of(10**power) + 4, name, f'text-anchor="end" {GREY}'))
    for place, name in panel.ticks.items():
        parts.append(label(place * width, PLOT_HEIGHT + 18, name, f'text-anchor="middle" font-size="10" {GREY}'))
    for contender, points in reversed(panel.points.items()):
        spots = [f"{place * width:.0f} {y_of(ns):.0f}" for place, ns in points]
        path = "M" + "L".join(spots) if panel.joined else "".join(f"M{spot}m-20 0h40" for spot in spots)
        stroke = 3.5 if contender == "affinity" else 1.5
        parts.append(f'<path d="{path}" fill="none" stroke="{colours[contender]}" stroke-width="{stroke}"/>')
    return parts


def picture(panels: list[Panel]) -> str:
    names = dict.fromkeys(name for panel in panels for name in panel.points)
    colours = {name: COLOURS[index % len(COLOURS)] for index, name in enumerate(names)}
    parts = [label(LEFT + index % LEGEND_COLUMNS * 170, 20 + index // LEGEND_COLUMNS * 18, name,
                   f'font-weight="bold" fill="{colour}"') for index, (name, colour) in enumerate(colours.items())]
    row, column = 0, 0
    for panel in panels:
        if column + panel.columns > COLUMNS:
            row, column = row + 1, 0
        parts += [f'<g transform="translate({LEFT + column * WIDTH} {TOP + row * HEIGHT})">',
                  *drawn(panel, colours), "</g>"]
        column += panel.columns
    width, height = COLUMNS * WIDTH + 20, TOP + (row + 1) * HEIGHT - 34
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
                      'font-family="sans-serif" font-size="12">', '<rect width="100%" height="100%" fill="white"/>',
                      *parts, "</svg>"])


if __name__ == "__main__":
    found = read_panels(sys.stdin.read())
    if not found:
        sys.exit("The input has no table of speeds. Give it the output of the allocator benchmark.")
    print(picture(found))
