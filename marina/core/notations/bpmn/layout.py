"""Places a net's elements where the file drew them. Added ones go below their element."""

from collections.abc import Callable, Iterable, Mapping

from marina.core.model import Layout, Placement, Point, Route
from marina.core.notations.bpmn.graph import PART, Node, Scope

_SCALE = 0.72  # YAWL's symbols are smaller than BPMN's
_MARGIN = 60.0
_STEP = 14.0


def layout_of(
    scope: Scope,
    centres: dict[str, Point | None],
    arcs: Mapping[str, Iterable[str]],
    exit_of: Callable[[Node], str],
    entry_of: Callable[[Node], str],
) -> Layout | None:
    known = {name: centre for name, centre in centres.items() if centre}
    if len(known) < len(centres):
        return None
    drawn = [arrow for node in scope.nodes for arrow in node.outgoing]
    points = [*known.values(), *(point for arrow in drawn for point in arrow.waypoints)]
    left, top = min(x for x, _ in points), min(y for _, y in points)

    def scaled(point: Point) -> Point:
        x, y = (point[0] - left) * _SCALE, (point[1] - top) * _SCALE
        return round(x + _MARGIN), round(y + _MARGIN)

    placements: dict[str, Placement] = {}
    crowding: dict[Point, int] = {}
    for name in sorted(known, key=lambda name: PART in name):
        x, y = centre = scaled(known[name])
        crowding[centre] = earlier = crowding.get(centre, -1) + 1
        placements[name] = Placement(centre=(x + earlier * _STEP / 2, y + earlier * _STEP))
    routes = {}
    for arrow in drawn:
        route = Route(bends=tuple(map(scaled, arrow.waypoints[1:-1])), label=arrow.name)
        source, target = exit_of(arrow.source), entry_of(arrow.target)
        if route.bends or route.label:
            is_rival = target != arrow.target.id and arrow.target.id in arcs.get(target, ())
            routes[(target, arrow.target.id) if is_rival else (source, target)] = route
    return Layout(placements=placements, routes=routes)
