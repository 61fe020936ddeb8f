"""A BPMN file's XML: its elements by id, its pools, and where its shapes were drawn."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from marina.core.documents import Element, local_name, parse
from marina.core.limits import SPECIFICATION_BYTES
from marina.core.model import Point
from marina.core.refusals import Cause, Fault, Refusal

NAMESPACE = "http://www.omg.org/spec/BPMN/20100524/MODEL"
BPMN = f"{{{NAMESPACE}}}"
_FARTHEST = 1e6


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    @property
    def centre(self) -> Point:
        return self.x + self.width / 2, self.y + self.height / 2

    def edge(self, point: Point, towards: Point) -> Point:
        """Where a line from a point well inside leaves the box. Any other point stays."""
        (x, y), (centre_x, centre_y) = point, self.centre
        if abs(x - centre_x) > self.width / 4 or abs(y - centre_y) > self.height / 4:
            return point
        across, down = towards[0] - x, towards[1] - y
        sides = ((self.width, across), (self.height, down))
        part = min([1.0, *(abs(side / 2 / span) for side, span in sides if span)])
        return x + across * part, y + down * part

    def distance(self, point: Point) -> float:
        (x, y), (centre_x, centre_y) = point, self.centre
        across, down = abs(x - centre_x) - self.width / 2, abs(y - centre_y) - self.height / 2
        return math.hypot(max(0, across), max(0, down))


def name_of(element: Element | None) -> str:
    return "" if element is None else " ".join(element.get("name", "").split())


def text_of(element: Element | None) -> str:
    return "" if element is None else "".join(map(str, element.itertext())).strip()


def child(element: Element | None, tag: str) -> Element | None:
    return None if element is None else next(element.iterchildren(BPMN + tag), None)


def is_true(element: Element | None, attribute: str, default: bool = False) -> bool:
    value = "" if element is None else element.get(attribute, "").strip().lower()
    return value in ("true", "1") if value else default


def documentation_of(element: Element) -> str:
    return "\n".join(filter(None, map(text_of, element.iterchildren(BPMN + "documentation"))))


class Document:
    def __init__(self, source: bytes | str) -> None:
        self.root = parse(source, SPECIFICATION_BYTES)
        if self.root.tag != BPMN + "definitions":
            reason = (
                f"A BPMN 2.0 file starts with <definitions> in the namespace {NAMESPACE}, but this "
                f"one starts with <{self.root.tag!s:.200}>. Export the diagram as BPMN 2.0 XML."
            )
            fault = Fault(reason, local_name(self.root), self.root.sourceline or 1)
            raise Refusal(Cause.INVALID, reason, (fault,))
        self._by_id: dict[str, Element] = {}
        for element in self.root.iter(BPMN + "*"):
            key = element.get("id", "").strip()
            if key and (key not in self._by_id or self._by_id[key] is self.root):
                self._by_id[key] = element
        self.processes = list(self.root.iterchildren(BPMN + "process"))
        self.pools = {
            process: pool
            for pool in self.root.iter(BPMN + "participant")
            if (process := self.find(pool.get("processRef"))) is not None
        }
        self.embedded_forms = {
            form.get("id", ""): text_of(form) for form in self.root.iter("{*}userTaskForm")
        }
        self._boxes: dict[Element, dict[Element, Box]] = defaultdict(dict)  # by element and plane
        self._waypoints: dict[Element, dict[Element, tuple[Point, ...]]] = defaultdict(dict)
        self._labels: dict[tuple[Element, Element], Box] = {}
        for plane in self.root.iter("{*}BPMNPlane"):
            self._read_plane(plane)

    def find(self, reference: str | None) -> Element | None:
        """A reference may have a namespace prefix."""
        key = (reference or "").strip()
        return self._by_id.get(key, self._by_id.get(key.rpartition(":")[2]))

    def all(self, tag: str) -> Iterator[Element]:
        return self.root.iter(BPMN + tag)

    def plane_of(self, elements: list[Element]) -> Element | None:
        """The diagram that shows most of these."""
        counts: dict[Element, int] = defaultdict(int)
        for element in elements:
            for plane in self._boxes.get(element, ()):
                counts[plane] += 1
        return max(counts, key=counts.__getitem__, default=None)

    def box(self, element: Element | None, plane: Element | None) -> Box | None:
        if element is None or plane is None:
            return None
        return self._boxes.get(element, {}).get(plane)

    def label(self, element: Element | None, plane: Element) -> Box | None:
        return None if element is None else self._labels.get((element, plane))

    def waypoints(self, flow: Element, plane: Element | None) -> tuple[Point, ...]:
        return () if plane is None else self._waypoints.get(flow, {}).get(plane, ())

    def _read_plane(self, plane: Element) -> None:
        for drawn in plane:
            element = self.find(drawn.get("bpmnElement"))
            if element is None:
                continue
            try:
                for bounds in drawn.iterchildren("{*}Bounds"):
                    self._boxes[element][plane] = _box(bounds)
                if points := list(drawn.iterchildren("{*}waypoint")):
                    line = tuple((_number(point, "x"), _number(point, "y")) for point in points)
                    self._waypoints[element][plane] = line
                for label in drawn.iterchildren("{*}BPMNLabel"):
                    for bounds in label.iterchildren("{*}Bounds"):
                        self._labels[element, plane] = _box(bounds)
            except ValueError:
                continue  # a layout is only advice


def _box(bounds: Element) -> Box:
    x, y, width, height = (_number(bounds, name) for name in Box._fields)
    return Box(x, y, abs(width), abs(height))


def _number(element: Element, attribute: str) -> float:
    number = float(element.get(attribute, "").replace(",", "."))
    if not abs(number) < _FARTHEST:
        raise ValueError(number)
    return number
