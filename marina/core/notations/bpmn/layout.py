"""Keeps where the file drew things: for Marina's pictures, and for the YAWL editor."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import msgspec

from marina.core.documents import Element
from marina.core.model import Layout, Placement, Point, Route
from marina.core.notations.bpmn.diagram import ATTRIBUTE, Bounds, Diagram, Edge, Shape
from marina.core.notations.bpmn.document import BPMN, Box, Document, child, name_of
from marina.core.notations.bpmn.graph import PART, Arrow, Node, Scope

_SCALE = 0.72  # YAWL's symbols are smaller than BPMN's
_MARGIN = 60.0
_STEP = 14.0
_EXPANDED_DEPTH = 4


def layout_of(
    scope: Scope,
    centres: dict[str, Point | None],
    arcs: Mapping[str, Iterable[str]],
    exit_of: Callable[[Node], str],
    entry_of: Callable[[Node], str],
) -> Layout | None:
    """For the editor. Added tasks and conditions trail behind their element."""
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


def keep_diagram(document: Document, scope: Scope) -> None:
    """Before the graph is rewritten. It includes the subprocesses that are drawn expanded."""
    elements = [node.element for node in scope.nodes if node.element is not None]
    plane = document.plane_of(elements)
    if plane is None or not all(document.box(one, plane) for one in elements):
        return
    diagram = Diagram(list(_lanes(document, elements[0].getparent(), plane)), [])
    layer = scope.nodes
    for _ in range(_EXPANDED_DEPTH):
        boxes = {node: box for node in layer if (box := document.box(node.element, plane))}
        for node, box in sorted(boxes.items(), key=lambda one: one[0].host is not None):
            label = _bounds(document.label(node.element, plane))
            diagram.shapes.append(
                Shape(node.id, node.tag, node.name, _whole(box), label, _marks(node))
            )
            for arrow in (arrow for arrow in node.outgoing if arrow.target in boxes):
                points = _points(arrow, box, boxes[arrow.target])
                label = _bounds(document.label(arrow.element, plane))
                diagram.edges.append(Edge(node.id, arrow.target.id, arrow.name, points, label))
        expanded = (n.body for n in boxes if n.body and n.tag != "callActivity")
        layer = [node for body in expanded for node in body.nodes]
    scope.attributes[ATTRIBUTE] = msgspec.json.encode(diagram).decode()


def _lanes(document: Document, container: Element | None, plane: Element) -> Iterator[Shape]:
    assert container is not None
    lanes = [
        lane for one in container.iterchildren(BPMN + "laneSet") for lane in one.iter(BPMN + "lane")
    ]
    for element in (document.pools.get(container), *lanes):
        if box := document.box(element, plane):
            yield Shape("", "lane", name_of(element), _whole(box))


def _whole(box: Box) -> Bounds:
    return round(box.x), round(box.y), round(box.width), round(box.height)


def _bounds(box: Box | None) -> Bounds | None:
    return _whole(box) if box and box.width > 0 else None


def _marks(node: Node) -> tuple[str, ...]:
    marks = (
        node.trigger,
        "noninterrupting" * (not node.interrupts),
        "loop" * (child(node.element, "standardLoopCharacteristics") is not None),
        "instances" * (child(node.element, "multiInstanceLoopCharacteristics") is not None),
    )
    return tuple(filter(None, marks))


def _points(arrow: Arrow, source: Box, target: Box) -> list[tuple[int, int]]:
    """Some tools draw a flow from centre to centre, and some give it no points."""
    points = list(arrow.waypoints) if arrow.waypoints[1:] else [source.centre, target.centre]
    points[0], points[-1] = source.edge(points[0], points[1]), target.edge(points[-1], points[-2])
    return [(round(x), round(y)) for x, y in points]
