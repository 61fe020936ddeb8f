"""Turns trends into SVG paths, in a box of 100 by 100 that the page stretches."""

import math
import statistics
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from marina_management.trends import KEPT_SECONDS, SAMPLE_SECONDS, Point

History = Sequence[tuple[int, Point]]
_Series = list[tuple[int, float | None]]

_WINDOWS_MINUTES = (1, 2, 5, 10, KEPT_SECONDS // 60)
_GAP_MS = 5 * SAMPLE_SECONDS * 1000  # with no sample for this long, nothing is known
_OUTLIER = 10  # times the median


class _Scale(NamedTuple):
    top: float
    logarithmic: bool

    def marks(self) -> tuple[float, float, float]:
        return (
            (self.top, math.sqrt(self.top), 1) if self.logarithmic else (self.top, self.top / 2, 0)
        )

    def y(self, value: float) -> float:
        share = math.log(max(1, value), self.top) if self.logarithmic else value / self.top
        return 100 - 100 * share


class Line(NamedTuple):
    label: str
    now: float | None
    path: str
    area: str


class Chart(NamedTuple):
    title: str
    unit: str
    marks: tuple[float, float, float]  # top, middle and bottom
    minutes: int
    lines: list[Line]


def charts(history: History) -> list[Chart]:
    """Builds the three charts, in a window that grows with the history."""
    known_ms = history[-1][0] - history[0][0] if history else 0
    minutes = next((m for m in _WINDOWS_MINUTES if m * 60_000 >= known_ms), _WINDOWS_MINUTES[-1])
    latencies = {"mean_ms": "mean"}
    if any(point.p99_ms for _, point in history):
        latencies["p99_ms"] = "99th percentile"
    return [
        _chart("Throughput", "requests/s", {"throughput": ""}, history, minutes),
        _chart("Latency", "ms", latencies, history, minutes),
        _chart("Backlog", "waiting", {"backlog": ""}, history, minutes),
    ]


def sparkline(history: History) -> Line:
    """Draws the last minute's throughput."""
    return _chart("", "", {"throughput": ""}, history[-60:], 1).lines[0]


def _chart(title: str, unit: str, labels: dict[str, str], history: History, minutes: int) -> Chart:
    window = minutes * 60_000
    start = history[-1][0] - window if history else 0
    series: dict[str, _Series] = {
        label: [(at - start, getattr(point, name)) for at, point in history if at >= start]
        for name, label in labels.items()
    }
    scale = _scale([value for one in series.values() for _, value in one if value], unit == "ms")
    lines = [_line(label, one, window, scale) for label, one in series.items()]
    return Chart(title, unit, scale.marks(), minutes, lines)


def _scale(values: list[float], may_be_logarithmic: bool) -> _Scale:
    """Chooses a scale: logarithmic where one slow request would flatten all the rest."""
    highest = max(values, default=0)
    if may_be_logarithmic and values and highest > _OUTLIER * max(1, statistics.median(values)):
        return _Scale(100 ** math.ceil(math.log(highest, 100)), logarithmic=True)
    return _Scale(_round_up(highest), logarithmic=False)


def _round_up(highest: float) -> float:
    """Rounds up to a number whose half is round too."""
    power: float = 10 ** math.floor(math.log10(max(highest, 2)))
    return next(step * power for step in (1, 2, 4, 6, 8, 10) if step * power >= max(highest, 2))


def _line(label: str, series: _Series, window: int, scale: _Scale) -> Line:
    placed, stretch, previous = [], 0, 0
    for at, value in series:
        stretch += value is None or at - previous > _GAP_MS
        previous = at
        if value is not None:
            placed.append((stretch, f"{100 * at / window:.2f}", f"{scale.y(value):.1f}"))
    path = area = ""
    for _, group in groupby(placed, lambda one: one[0]):
        points = list(group)
        outline = " ".join(f"{x},{y}" for _, x, y in points)
        path += f"M{outline}h0"  # which makes a lone point a dot
        area += f"M{points[0][1]},100 {outline}V100z"
    return Line(label, series[-1][1] if series else None, path, area)
