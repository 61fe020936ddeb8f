"""Writes the `<layout>` from which the YAWL editor draws each net."""

from collections.abc import Sequence
from urllib.parse import quote_plus

from marina.core.model import Layout, Net, Placement, Point, Route, Specification
from marina.core.notations.xml_lines import XmlLines

_PORTS = {"north": "10", "south": "11", "west": "12", "east": "13"}
_MIDDLE_PORT = "2"  # of a join or split
# A join or split on each side: its corner from the task's centre, its width and its height.
_GATES = {
    "north": (-16, -26, 32, 11),
    "south": (-16, 15, 32, 11),
    "west": (-26, -16, 11, 32),
    "east": (15, -16, 11, 32),
}
_WINDOW = {"w": "1100", "h": "600"}


def write_layout(out: XmlLines, specs: Sequence[Specification]) -> None:
    """Nets without a layout are left out. The editor arranges those by itself."""
    drawn = [spec for spec in specs if any(net.layout for net in spec.nets.values())]
    if not drawn:
        return
    with out.element("layout"):
        out.empty("locale", {"language": "en", "country": "GB"})
        for spec in drawn:
            with out.element("specification", {"id": spec.uri}):
                out.empty("size", _WINDOW)
                for net in spec.nets.values():
                    if net.layout:
                        _net(out, net, net.layout)


def _net(out: XmlLines, net: Net, layout: Layout) -> None:
    flows = [(task.id, flow.target) for task in net.tasks.values() for flow in task.flows]
    flows += [(c.id, t) for c in net.conditions.values() if not c.implicit for t in c.consumers]
    joins, entered = set(), set()
    for _, target in flows:
        if target in entered and target in net.tasks:
            joins.add(target)
        entered.add(target)
    splits = {task.id for task in net.tasks.values() if len(task.flows) > 1}
    with out.element("net", {"id": net.id}):
        for name in ("bounds", "frame", "viewport"):
            out.empty(name, {"x": "0", "y": "0"} | _WINDOW)
        for name, place in layout.placements.items():
            gates = {}
            if name in joins:
                gates[f"{net.tasks[name].join.upper()}_join"] = place.join_side
            if name in splits:
                gates[f"{net.tasks[name].split.upper()}_split"] = place.split_side
            _container(out, name, place, dict(gates))
        for source, target in flows:
            if source in layout.placements and target in layout.placements:
                ports = {
                    "in": _MIDDLE_PORT if source in splits else _PORTS["east"],
                    "out": _MIDDLE_PORT if target in joins else _PORTS["west"],
                }
                _flow(out, layout, source, target, ports)


def _container(out: XmlLines, name: str, place: Placement, gates: dict[str, str]) -> None:
    with out.element("container", {"id": name}):
        with out.element("vertex"):
            _bounds(out, place.centre, -16, -16, 32, 32)
        with out.element("label"):
            _bounds(out, place.centre, -48, 16, 96, 30)
        for kind, side in gates.items():
            with out.element("decorator", {"type": kind}):
                out.leaf("position", _PORTS[side])
                _bounds(out, place.centre, *_GATES[side])


def _bounds(out: XmlLines, centre: Point, left: int, top: int, width: int, height: int) -> None:
    corner = _point((centre[0] + left, centre[1] + top))
    with out.element("attributes"):
        out.empty("bounds", corner | {"w": str(width), "h": str(height)})


def _flow(out: XmlLines, layout: Layout, source: str, target: str, ports: dict[str, str]) -> None:
    route = layout.routes.get((source, target)) or Route()
    with out.element("flow", {"source": source, "target": target}):
        out.optional("label", quote_plus(route.label))
        out.empty("ports", ports)
        with out.element("attributes"):
            out.leaf("lineStyle", "13" if route.curved else "11")
            if route.bends:
                first, last = layout.placements[source].centre, layout.placements[target].centre
                with out.element("points"):
                    for point in (first, *route.bends, last):
                        out.empty("value", _point(point))


def _point(point: Point) -> dict[str, str]:
    return {"x": f"{point[0]:.1f}", "y": f"{point[1]:.1f}"}
