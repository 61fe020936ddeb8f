"""Finds each label a place beside its element where it covers the least."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from textwrap import wrap
from unicodedata import east_asian_width

from marina.analysis.drawing.curves import EAST, NORTH, SOUTH, WEST
from marina.analysis.drawing.layout import Line, NetLayout, Node

LINE_HEIGHT = 14
_CELL = 8
_WIDTHS = (17, 11)  # in characters, the better one first


@dataclass(slots=True)
class Label:
    lines: list[str]
    anchor: str
    corner: complex  # top left
    size: complex

    def line_at(self, number: int) -> complex:
        across = {"start": 0, "middle": 0.5, "end": 1}[self.anchor] * self.size.real
        return self.corner + complex(across, number * LINE_HEIGHT + 11)


def text_width(text: str) -> float:
    """Estimates the width of a text at font size 12."""
    return sum(
        12 if east_asian_width(c) in "WF" else 8.2 if c.isupper() else 4 if c in " iljtf" else 6.8
        for c in text
    )


def _cells(corner: complex, size: complex) -> Iterator[tuple[int, int]]:
    far = corner + size
    columns = range(round(corner.real / _CELL), round(far.real / _CELL) + 1)
    return product(columns, range(round(corner.imag / _CELL), round(far.imag / _CELL) + 1))


class Labeller:
    def __init__(self, plan: NetLayout) -> None:
        self._taken: Counter[tuple[int, int]] = Counter()
        for line in plan.lines:
            self._taken.update((round(p.real / _CELL), round(p.imag / _CELL)) for p in line.points)
        for node in plan.nodes.values():
            corner = node.centre - complex(node.reach(WEST), node.reach(NORTH))
            far = node.centre + complex(node.reach(EAST), node.reach(SOUTH))
            self._occupy(corner + 3 + 3j, far - corner - 6 - 6j)

    def _occupy(self, corner: complex, size: complex) -> None:
        for cell in _cells(corner, size):
            self._taken[cell] += 2

    def beside(self, node: Node, text: str, extra_lines: int) -> Label:
        return self._choose(_candidates(node, text, extra_lines))

    def along(self, line: Line, text: str) -> Label:
        size = complex(text_width(text) * 0.9, LINE_HEIGHT)
        spots = [line.points[int(len(line.points) * part)] for part in (0.5, 0.35, 0.65, 0.8)]
        offsets = (-size / 2 - 14j, -size / 2 + 14j, 9 - 7j, -size - 9 + 7j, -size / 2)
        corners = (spot + offset for spot in spots for offset in offsets)
        return self._choose(
            (n / 8, Label([text], "middle", c, size)) for n, c in enumerate(corners)
        )

    def _choose(self, candidates: Iterator[tuple[float, Label]]) -> Label:
        costs = []
        for reluctance, label in candidates:
            covered = sum(self._taken.get(cell, 0) for cell in _cells(label.corner, label.size))
            costs.append((reluctance + 2 * covered, label))
            if not covered:
                break
        best = min(costs, key=lambda entry: entry[0])[1]
        self._occupy(best.corner, best.size)
        return best


def _candidates(node: Node, text: str, extra_lines: int) -> Iterator[tuple[float, Label]]:
    longest = min(22, max(map(len, text.split()), default=0))
    for reluctance, side in (0, SOUTH), (2.5, NORTH), (3.5, EAST), (4, WEST):
        for narrower, width in enumerate(_WIDTHS):
            lines = wrap(text[:200], max(width, longest), max_lines=3 + narrower, placeholder="…")
            wide = max(map(text_width, lines), default=0)
            size = complex(max(wide, 50 * extra_lines), (len(lines) + extra_lines) * LINE_HEIGHT)
            half = size.real / 2 * side.real + size.imag / 2 * side.imag * 1j
            corner = node.port(side) + side * 6 + half - size / 2
            anchor = {EAST: "start", WEST: "end"}.get(side, "middle")
            yield reluctance + narrower * 1.5, Label(lines, anchor, corner, size)
