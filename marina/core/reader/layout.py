"""Reads where the editor drew things. A layout is only advice, so nothing in it is refused."""

import re
from urllib.parse import unquote_plus

from marina.core.documents import Element
from marina.core.model import Layout, Placement, Point, Route, Side
from marina.core.reader.elements import attribute, child, children, text

_SIDES: dict[str, Side] = {"10": "north", "11": "south", "12": "west", "13": "east"}
_CURVED_STYLES = ("12", "13")
_LANGUAGES_WITH_DECIMAL_POINT = {"", "en", "ga", "he", "hi", "iw", "ja", "ko", "ms", "th", "zh"}
_COUNTRIES_WITH_DECIMAL_POINT = {"CH", "LI", "MX", "US"}
_FARTHEST = 1e7


def read_layouts(layout: Element | None) -> dict[str, dict[str, Layout]]:
    """Reads the layouts, by specification and then by net."""
    locale = child(layout, "locale")
    with_point = (
        attribute(locale, "language") in _LANGUAGES_WITH_DECIMAL_POINT
        or attribute(locale, "country") in _COUNTRIES_WITH_DECIMAL_POINT
    )
    grouping = "," if with_point else "."
    return {
        attribute(specification, "id"): {
            attribute(net, "id"): read
            for net in children(specification, "net")
            if (read := _read_net(net, grouping))
        }
        for specification in children(layout, "specification")
    }


def _read_net(net: Element, grouping: str) -> Layout | None:
    try:
        placements = {
            attribute(element, "id"): _placement(element, grouping)
            for element in (*children(net, "vertex"), *children(net, "container"))
        }
        routes = {
            (attribute(flow, "source"), attribute(flow, "target")): _route(flow, grouping)
            for flow in children(net, "flow")
        }
    except ValueError:
        return None
    return Layout(placements=placements, routes=routes)


def _placement(element: Element, grouping: str) -> Placement:
    vertex = child(element, "vertex")
    bounds = child(element if vertex is None else vertex, "attributes", "bounds")
    x, y, width, height = (_number(attribute(bounds, name), grouping) for name in "xywh")
    sides = {
        attribute(decorator, "type").rpartition("_")[2]: text(decorator, "position")
        for decorator in children(element, "decorator")
    }
    return Placement(
        centre=(x + width / 2, y + height / 2),
        join_side=_SIDES.get(sides.get("join", ""), "west"),
        split_side=_SIDES.get(sides.get("split", ""), "east"),
    )


def _route(flow: Element, grouping: str) -> Route:
    points: list[Point] = [
        (_number(attribute(point, "x"), grouping), _number(attribute(point, "y"), grouping))
        for point in children(child(flow, "attributes", "points"), "value")
    ]
    return Route(
        bends=tuple(points[1:-1]),
        curved=text(flow, "attributes", "lineStyle") in _CURVED_STYLES,
        label=unquote_plus(text(flow, "label")),
    )


def _number(written: str, grouping: str) -> float:
    """Parses a coordinate.

    The editor writes numbers as its user's locale does: 1,024.5 or 1.024,5 or 1 024,5.
    """
    bare = re.sub(rf"[\s'\u2019]|[{grouping}](?=\d{{3}}(?!\d))", "", written)
    number = float(bare.replace(",", ".").replace("\u2212", "-"))
    if not abs(number) < _FARTHEST:
        raise ValueError(written)
    return number
