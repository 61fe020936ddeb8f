"""The lines of flows. Points are complex numbers, so that a direction is a factor."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

EAST, SOUTH, WEST, NORTH = 1 + 0j, 1j, -1 + 0j, -1j
ARROW = 7.0

# A point, and the direction in which the line passes it.
Pose = tuple[complex, complex]


def unit(vector: complex) -> complex:
    return vector / abs(vector) if abs(vector) > 1e-6 else EAST


def xy(point: complex) -> str:
    return f"{round(point.real, 1):.10g} {round(point.imag, 1):.10g}"


@dataclass(slots=True)
class Curve:
    tip: complex
    heading: complex
    pieces: list[tuple[complex, complex, complex, complex]] = field(default_factory=list)

    @property
    def path(self) -> str:
        steps = (f"C{xy(b)} {xy(c)} {xy(d)}" for _, b, c, d in self.pieces)
        return f"M{xy(self.pieces[0][0])}{''.join(steps)}"

    def points(self) -> list[complex]:
        """Points along the curve, about ten units apart unless it is very long."""
        found = []
        for a, b, c, d in self.pieces:
            count = min(60, 1 + int((abs(b - a) + abs(c - b) + abs(d - c)) / 10))
            for step in range(count):
                t = (step + 0.5) / count
                s = 1 - t
                found.append(s**3 * a + 3 * s * s * t * b + 3 * s * t * t * c + t**3 * d)
        return found


def through(poses: list[Pose]) -> Curve:
    """A smooth line that ends in an arrow at the last pose."""
    tip, heading = poses[-1]
    curve = Curve(tip, heading)
    for (a, out), (b, into) in pairwise([*poses[:-1], (tip - heading * ARROW, heading)]):
        curve.pieces.append((a, a + out * _reach(b - a, out), b - into * _reach(b - a, into), b))
    return curve


def _reach(span: complex, direction: complex) -> float:
    along, across = (span / direction).real, abs((span / direction).imag)
    if along >= 0:
        return max(min(along * 0.55, 70 + across / 4), min(across * 0.6, 24))
    return min(44, 20 + abs(span) / 5)


def spline(points: list[complex]) -> Curve:
    """A smooth line through every point."""
    padded = [points[0], *points, points[-1]]
    ways = [unit(unit(b - a) * (a != b) + unit(c - b) * (b != c)) for a, b, c in _threes(padded)]
    curve = Curve(points[-1], ways[-1])
    poses = zip([*points[:-1], points[-1] - ways[-1] * ARROW], ways, strict=True)
    for (a, out), (b, into) in pairwise(poses):
        reach = min(abs(b - a) / 3, 60)
        curve.pieces.append((a, a + out * reach, b - into * reach, b))
    return curve


def _threes(points: list[complex]) -> Iterator[tuple[complex, complex, complex]]:
    return zip(points, points[1:], points[2:], strict=False)


def around(points: list[complex], radius: float) -> Curve:
    """Straight lines with rounded corners, ending in an arrow at the last point."""
    heading = unit(points[-1] - points[-2])
    curve = Curve(points[-1], heading)
    at, last = points[0], points[-1] - heading * ARROW
    for before, corner, after in _threes([*points[:-1], last]):
        entry = corner + unit(before - corner) * min(radius, abs(before - corner) / 2)
        leave = corner + unit(after - corner) * min(radius, abs(after - corner) / 2)
        curve.pieces.append(_straight(at, entry))
        curve.pieces.append((entry, (entry + 2 * corner) / 3, (leave + 2 * corner) / 3, leave))
        at = leave
    curve.pieces.append(_straight(at, last))
    return curve


def _straight(a: complex, b: complex) -> tuple[complex, complex, complex, complex]:
    return a, (2 * a + b) / 3, (a + 2 * b) / 3, b
