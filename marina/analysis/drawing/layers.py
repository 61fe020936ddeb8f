"""Lays a graph out from left to right, in columns, with few crossings."""

from bisect import bisect, insort
from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import pairwise
from statistics import fmean, median

from marina.core.graphs import depth_first
from marina.core.model import Point

Arc = tuple[str, str]

COLUMN = 124
_MOST_LANES = 20_000  # long flows past this budget are drawn straight across
_SWEEPS = 6


@dataclass(eq=False, slots=True)
class _Slot:
    """Room in a column for a node, or for a flow that passes."""

    column: int
    ends: "tuple[_Slot, _Slot] | None" = None  # of the flow that passes
    returning: bool = False
    y: float = 0
    before: list["_Slot"] = field(default_factory=list)
    after: list["_Slot"] = field(default_factory=list)

    @property
    def point(self) -> Point:
        return self.column * COLUMN, round(self.y)


def arrange(
    successors: dict[str, list[str]], start: str, end: str
) -> tuple[dict[str, Point], dict[Arc, list[Point]]]:
    """Each node's centre, and the points that each long or returning flow passes."""
    order, returning = depth_first(start, successors.__getitem__)
    ranks = _ranks(successors, returning, end)
    slots = {name: _Slot(ranks[name]) for name in order}
    columns: list[list[_Slot]] = [[] for _ in range(ranks[end] + 1)]
    lanes: dict[Arc, list[_Slot]] = {}
    budget = _MOST_LANES
    for source, slot in slots.items():
        columns[slot.column].append(slot)
        for target in successors[source]:
            budget -= max(0, abs(ranks[target] - ranks[source]) - 1)
            if source != target and (budget > 0 or ranks[target] == ranks[source] + 1):
                lanes[source, target] = _connect(slot, slots[target], columns)
    _reduce_crossings(columns)
    _align(columns, list(lanes.values()))
    passed = {arc: [slot.point for slot in lane] for arc, lane in lanes.items()}
    return {name: slot.point for name, slot in slots.items()}, passed


def _ranks(successors: dict[str, list[str]], returning: set[Arc], end: str) -> dict[str, int]:
    onward = {s: [t for t in ts if (s, t) not in returning] for s, ts in successors.items()}
    ranks = dict.fromkeys(successors, 0)
    for source in reversed(list(TopologicalSorter(onward).static_order())):
        for target in onward[source]:
            ranks[target] = max(ranks[target], ranks[source] + 1)
    ranks[end] = max(rank for name, rank in ranks.items() if name != end) + 1
    return ranks


def _connect(source: _Slot, target: _Slot, columns: list[list[_Slot]]) -> list[_Slot]:
    returning = target.column < source.column
    span = (
        range(target.column, source.column + 1)
        if returning
        else range(source.column + 1, target.column)
    )
    lane = [_Slot(column, ends=(source, target), returning=returning) for column in span]
    for slot in lane:
        columns[slot.column].append(slot)
    for left, right in pairwise(lane if returning else [source, *lane, target]):
        left.after.append(right)
        right.before.append(left)
    if returning:
        # The lane follows its two ends, but they pay it no heed.
        lane[0].before.append(target)
        lane[-1].after.append(source)
    return lane[::-1] if returning else lane


def _sweeps(columns: list[list[_Slot]], count: int) -> Iterator[tuple[list[list[_Slot]], bool]]:
    for sweep in range(count):
        yield (columns[::-1], False) if sweep % 2 else (columns, True)


def _reduce_crossings(columns: list[list[_Slot]]) -> None:
    for column in columns:
        _number(column)
    best, fewest = [list(column) for column in columns], float("inf")
    for ordered, forward in _sweeps(columns, _SWEEPS):
        for column in ordered:
            _sort(column, forward)
        if (crossings := sum(map(_crossings, columns))) < fewest:
            best, fewest = [list(column) for column in columns], crossings
        if not fewest:
            break
    columns[:] = best


def _sort(column: list[_Slot], forward: bool) -> None:
    keys: dict[_Slot, tuple[float, float, bool]] = {}
    for slot in sorted(column, key=lambda slot: slot.returning):
        near = slot.before if forward else slot.after
        if near and near[0].column == slot.column:
            keys[slot] = (*keys[near[0]][:2], False)  # just above its end, as labels stand below
        else:
            keys[slot] = fmean(other.y for other in near) if near else slot.y, slot.y, True
    column.sort(key=keys.__getitem__)
    _number(column)


def _number(column: list[_Slot]) -> None:
    for position, slot in enumerate(column):
        slot.y = position


def _crossings(column: list[_Slot]) -> int:
    count = 0
    ends: list[float] = []
    for slot in column:
        targets = [other.y for other in slot.after if other.column != slot.column]
        count += sum(len(ends) - bisect(ends, y) for y in targets)
        for y in targets:
            insort(ends, y)
    return count


def _gap(upper: _Slot, lower: _Slot) -> float:
    return (10 if upper.ends else 62) + (10 if lower.ends else 30)


def _align(columns: list[list[_Slot]], lanes: list[list[_Slot]]) -> None:
    for column in columns:
        _place_column(column, [0.0] * len(column))
    for ordered, forward in _sweeps(columns, _SWEEPS + 1):
        for column in ordered:
            _place_column(column, [_preferred_y(slot, forward) for slot in column])
    room = {slot: (column, at) for column in columns for at, slot in enumerate(column)}
    for lane in filter(None, lanes * 2):
        _straighten(lane, room)


def _preferred_y(slot: _Slot, forward: bool) -> float:
    near = slot.before if forward else slot.after
    if not slot.ends:
        # A node lines up with where a long flow starts or ends, not with its way around others.
        near = [other.ends[not forward] if other.ends else other for other in near]
    return median(other.y for other in near) if near else slot.y


def _place_column(column: list[_Slot], preferred_ys: list[float]) -> None:
    """Puts slots as near their wishes as order and gaps allow: pooling of adjacent violators."""
    offsets = [0.0]
    for upper, lower in pairwise(column):
        offsets.append(offsets[-1] + _gap(upper, lower))
    pools: list[tuple[float, float, int]] = []
    for slot, preferred, offset in zip(column, preferred_ys, offsets, strict=False):
        level, weight, size = preferred - offset, 1e-4 if slot.ends else 1.0, 1
        while pools and pools[-1][0] > level:
            other_level, other_weight, other_size = pools.pop()
            level = (level * weight + other_level * other_weight) / (weight + other_weight)
            weight, size = weight + other_weight, size + other_size
        pools.append((level, weight, size))
    levels = (level for level, _, size in pools for _ in range(size))
    for slot, level, offset in zip(column, levels, offsets, strict=False):
        slot.y = level + offset


def _straighten(lane: list[_Slot], room: dict[_Slot, tuple[list[_Slot], int]]) -> None:
    top, bottom = float("-inf"), float("inf")
    for slot in lane:
        column, at = room[slot]
        if at:
            top = max(top, column[at - 1].y + _gap(column[at - 1], slot))
        if at + 1 < len(column):
            bottom = min(bottom, column[at + 1].y - _gap(slot, column[at + 1]))
    if top <= bottom + 0.5:
        level = min(max(lane[0].y, top), bottom)
        for slot in lane:
            slot.y = level
