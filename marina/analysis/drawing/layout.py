"""Where everything in a net's picture goes: as the editor had it, or else in layers."""

from dataclasses import dataclass, field

from marina.analysis.drawing.curves import (
    EAST,
    NORTH,
    SOUTH,
    WEST,
    Curve,
    Pose,
    around,
    spline,
    through,
    unit,
)
from marina.analysis.drawing.layers import Arc, arrange
from marina.core.model import Layout, Net, Point, Route

HALF = 19.0  # of a task's side
RADIUS = 15.0  # of a condition
GATE = 12.0  # the depth of a join or split
_EDITOR_SCALE = 1.35
_SIDES = {"north": NORTH, "south": SOUTH, "west": WEST, "east": EAST}


@dataclass(slots=True)
class Node:
    centre: complex
    half: float
    join: complex = 0  # the side that it is on; 0 for none
    split: complex = 0

    def reach(self, side: complex) -> float:
        return self.half + GATE * ((side == self.join) + (side == self.split))

    def port(self, side: complex) -> complex:
        return self.centre + side * self.reach(side)

    def outlet(self, gate: complex, towards: complex) -> Pose:
        """Where a flow to or from that point meets this node, and the way out from there."""
        way = unit(towards - self.centre)
        if not gate:
            side = max(_SIDES.values(), key=lambda side: self._side_score(side, way))
            return self.port(side), side
        ahead = unit(towards - self.port(gate)) / gate
        if ahead.real > 0.25 or abs(((towards - self.centre) / gate).imag) < HALF + 8:
            return self.port(gate), gate
        flank = gate * (1j if ahead.imag > 0 else -1j)
        return self.port(gate) - gate * GATE / 2 + flank * HALF, flank

    def rim(self, port: complex, towards: complex) -> complex:
        """Where a straight flow meets this node. On a condition, that is anywhere on its circle."""
        return self.centre + unit(towards - self.centre) * RADIUS if self.half == RADIUS else port

    def _side_score(self, side: complex, way: complex) -> float:
        """Scores a side for a flow.

        One without a gate is better, and left or right beats above or below.
        """
        return (way / side).real + 0.25 * abs(side.real) - 0.6 * (side in (self.join, self.split))


@dataclass(slots=True)
class Line:
    source: str
    target: str
    hidden: str  # the condition that a flow between two tasks hides
    curve: Curve
    label: str = ""
    points: list[complex] = field(init=False)

    def __post_init__(self) -> None:
        self.points = self.curve.points()

    @property
    def middle(self) -> complex:
        return self.points[len(self.points) // 2]


@dataclass(slots=True)
class NetLayout:
    nodes: dict[str, Node]
    lines: list[Line]


def layout_net(net: Net) -> NetLayout:
    arcs = {(c.id, t): "" for c in net.conditions.values() if not c.implicit for t in c.consumers}
    for task in net.tasks.values():
        for flow in task.flows:
            arcs[task.id, flow.target] = "" if flow.condition == flow.target else flow.condition
    names = [*net.tasks, *(c.id for c in net.conditions.values() if not c.implicit)]
    if net.layout and _is_usable(net.layout, names):
        return _as_in_editor(net, net.layout, names, arcs)
    return _in_layers(net, names, arcs)


def _is_usable(layout: Layout, names: list[str]) -> bool:
    """Whether the editor's layout gives every element a place of its own."""
    centres = {layout.placements[name].centre for name in names if name in layout.placements}
    return len(centres) == len(names)


def _node(net: Net, name: str, centre: complex, join: complex, split: complex) -> Node:
    task = net.tasks.get(name)
    if task is None:
        return Node(centre, RADIUS)
    return Node(centre, HALF, join * (len(task.inputs) > 1), split * (len(task.flows) > 1))


def _as_in_editor(net: Net, layout: Layout, names: list[str], arcs: dict[Arc, str]) -> NetLayout:
    nodes = {}
    for name in names:
        place = layout.placements[name]
        centre = complex(*place.centre) * _EDITOR_SCALE
        nodes[name] = _node(net, name, centre, _SIDES[place.join_side], _SIDES[place.split_side])
    lines = []
    for (source, target), hidden in arcs.items():
        route = layout.routes.get((source, target), Route())
        reverse = layout.routes.get((target, source), Route())
        shares_way = (target, source) in arcs and not reverse.bends
        curve = _editor_curve(nodes[source], nodes[target], route, shares_way)
        lines.append(Line(source, target, hidden, curve, route.label))
    return NetLayout(nodes, lines)


def _editor_curve(source: Node, target: Node, route: Route, shares_way: bool) -> Curve:
    bends = [complex(*bend) * _EDITOR_SCALE for bend in route.bends]
    bends = [b for b in bends if all(abs(b - n.centre) > n.half + GATE for n in (source, target))]
    if source is target and len(bends) < 2:
        return _loop(source)
    first, out = source.outlet(source.split, bends[0] if bends else target.port(target.join))
    last, into = target.outlet(target.join, bends[-1] if bends else source.port(source.split))
    if bends:
        return spline([first, *bends, last]) if route.curved else around([first, *bends, last], 12)
    way = unit(last - first)
    if shares_way and not source.split and not target.join:
        return around([first + way * 6j, last + way * 6j], 0)
    if abs(last - first) < 3 * HALF and (way / out).real > 0:
        return around([source.rim(first, last), target.rim(last, first)], 0)
    if (way / out).real < -0.5 or (way / into).real > 0.5:
        return _detour(source, target, (first, out), (last, into))
    return through([(first, out), (last, -into)])


def _detour(source: Node, target: Node, leaving: Pose, arriving: Pose) -> Curve:
    """The curve of a flow that leaves or arrives on the far side of a task."""
    way = unit(target.centre - source.centre)
    aside = min(way * 1j, way * -1j, key=lambda side: side.imag) * (HALF + 20)
    poses = [leaving]
    if (way / leaving[1]).real < -0.5:
        poses.append((leaving[0] + aside, way))
    if (way / arriving[1]).real > 0.5:
        poses.append((arriving[0] + aside, way))
    return through([*poses, (arriving[0], -arriving[1])])


def _loop(node: Node) -> Curve:
    out, into = node.split or EAST, node.join or WEST
    free = next(side for side in (NORTH, EAST, SOUTH) if side not in (out, into))
    above = node.centre + free * (node.half + 16)
    way = unit(into - out)
    poses = [(above + out * node.reach(out), way), (above + into * node.reach(into), way)]
    return through([(node.port(out), out), *poses, (node.port(into), -into)])


def _in_layers(net: Net, names: list[str], arcs: dict[Arc, str]) -> NetLayout:
    successors: dict[str, list[str]] = {name: [] for name in names}
    for source, target in arcs:
        successors[source].append(target)
    centres, lanes = arrange(successors, net.start, net.end)
    nodes = {name: _node(net, name, complex(*at), WEST, EAST) for name, at in centres.items()}
    lines = [
        Line(a, b, hidden, _layered_curve(nodes[a], nodes[b], lanes.get((a, b), [])))
        for (a, b), hidden in arcs.items()
    ]
    return NetLayout(nodes, lines)


def _layered_curve(source: Node, target: Node, lane: list[Point]) -> Curve:
    if source is target:
        return _loop(source)
    way = EAST if target.centre.real > source.centre.real else WEST
    poses: list[Pose] = []
    for point in lane:
        entry, leave = (complex(*point) + way * side * (HALF + GATE) for side in (-1, 1))
        if poses and poses[-1][0].imag == entry.imag:
            poses[-1] = (leave, way)
        else:
            poses += [(entry, way), (leave, way)]
    return through([(source.port(EAST), EAST), *poses, (target.port(WEST), EAST)])
