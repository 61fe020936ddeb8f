"""The shapes and lines of a process as its author drew them. Its net keeps them as JSON."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from marina.core.model import Net

ATTRIBUTE = "bpmnDiagram"

Coordinate = Annotated[int, Meta(ge=-2_000_000, le=2_000_000)]
Bounds = tuple[Coordinate, Coordinate, Coordinate, Coordinate]  # left, top, width and height


class Shape(Struct, array_like=True):
    id: str
    tag: str  # such as "userTask" or "lane"
    name: str
    bounds: Bounds
    label: Bounds | None = None
    marks: tuple[str, ...] = ()  # an event's trigger, "loop", "instances" or "noninterrupting"


class Edge(Struct, array_like=True):
    source: str
    target: str
    name: str
    points: Annotated[list[tuple[Coordinate, Coordinate]], Meta(min_length=2)]
    label: Bounds | None = None


class Diagram(Struct, array_like=True):
    shapes: list[Shape]
    edges: list[Edge]


def owner_of(name: str, shapes: dict[str, Shape]) -> str:
    """The shape that stands for a task or condition. Empty if there is none."""
    return next((one for one in (name, name.rpartition("__")[0]) if one in shapes), "")


def diagram_of(net: Net) -> Diagram | None:
    """None unless it shows every task, which it no longer does once somebody has added one."""
    if ATTRIBUTE not in net.attributes:
        return None
    try:
        diagram = msgspec.json.decode(net.attributes[ATTRIBUTE], type=Diagram)
    except msgspec.DecodeError:
        return None
    shapes = {shape.id: shape for shape in diagram.shapes}
    return diagram if shapes and all(owner_of(task, shapes) for task in net.tasks) else None
