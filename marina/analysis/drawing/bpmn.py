"""Draws a net that came from BPMN as its author drew it, with the overlay on its elements."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from textwrap import wrap

from marina.analysis.drawing import symbols
from marina.analysis.drawing.curves import around, xy
from marina.analysis.drawing.labels import LINE_HEIGHT, text_width
from marina.analysis.drawing.overlay import Overlay, State
from marina.analysis.drawing.symbols import INK, MUTED, badge, outlined_text
from marina.core.documents import escape, quote
from marina.core.model import Net
from marina.core.notations.bpmn.diagram import Bounds, Diagram, Edge, Shape, owner_of

# Where several tasks stand for one element, it shows the first of these that any of them has.
_URGENCY = (State.FAILED, State.HIGHLIGHTED, State.BUSY, State.ENABLED, State.DONE)
_CHARACTER = 6.3  # an average width
_OUTSIDE_WIDTH = 96
_COLLAPSED_AREA = 20_000  # at most
_ENVELOPE = '<path d="M-8-5.5h16v11H-8zM-8-5.5 0 1 8-5.5"/>'
_SIGNS = {
    "exclusiveGateway": '<path d="M-7-7 7 7M7-7-7 7" stroke-width="3"/>',
    "parallelGateway": '<path d="M-10 0H10M0-10V10" stroke-width="3"/>',
    "inclusiveGateway": '<circle r="9.5" stroke-width="2.5"/>',
    "complexGateway": '<path d="M-7-7 7 7M7-7-7 7M-10 0H10M0-10V10" stroke-width="2.5"/>',
    "eventBasedGateway": '<circle r="12"/><path d="M0-7 6.7-2.2 4 5.7H-4L-6.7-2.2z"/>',
    "message": _ENVELOPE,
    "sendTask": _ENVELOPE,
    "receiveTask": _ENVELOPE,
    "signal": '<path d="M0-9 8 5.5H-8z"/>',
    "error": '<path d="M-7 7-3-7 2.5 1 7-7 3 7-2.5-1z"/>',
    "escalation": '<path d="M0-8 6 7 0 1-6 7z"/>',
    "conditional": '<path d="M-6-8H6V8H-6zM-3-4H3M-3 0H3M-3 4H3"/>',
    "link": '<path d="M-7-3H1V-7L8 0 1 7V3H-7z"/>',
    "terminate": '<circle r="4.5" stroke-width="9"/>',
    "timer": symbols.GLYPHS["timer"],
    "userTask": symbols.GLYPHS["manual"],
    "serviceTask": symbols.GLYPHS["automated"],
    "scriptTask": symbols.GLYPHS["automated"],
    "businessRuleTask": symbols.GLYPHS["automated"],
    "loop": '<path d="M-4 6A7.5 7.5 0 1 1 3 7M-4 1V6H-9"/>',
    "instances": '<path d="M-6-7V7M0-7V7M6-7V7"/>',
    "subProcess": '<path d="M-8-8H8V8H-8zM-4 0H4M0-4V4"/>',
}


def _corner_and_size(bounds: Bounds) -> tuple[complex, complex]:
    return complex(*bounds[:2]), complex(*bounds[2:])


def _has_content(activity: Shape) -> bool:
    return not activity.tag.endswith(("task", "Task"))


def _is_expanded(activity: Shape) -> bool:
    return _has_content(activity) and activity.bounds[2] * activity.bounds[3] > _COLLAPSED_AREA


def _sign(name: str, at: complex = 0, scale: float = 1) -> str:
    if name not in _SIGNS:
        return ""
    return (
        f'<g transform="translate({xy(at)}) scale({scale:.2f})" fill="none" stroke-width="1.4" '
        f'stroke-dasharray="none">{_SIGNS[name]}</g>'
    )


def _symbol(shape: Shape, size: complex) -> str:
    """Around the origin."""
    half = size / 2
    if shape.tag.endswith("Gateway"):
        corners = (-half.real, half.imag * -1j, half.real, half.imag * 1j)
        outline = f'<path d="M{" ".join(map(xy, corners))}z"/>'
        return outline + _sign(shape.tag, 0, min(size.real, size.imag) / 46)
    if shape.tag.endswith("Event"):
        radius = max(5, min(half.real, half.imag))
        style = ' stroke-width="3.5"' * (shape.tag == "endEvent")
        style += ' stroke-dasharray="5 3"' * ("noninterrupting" in shape.marks)
        rings = [radius] if shape.tag in ("startEvent", "endEvent") else [radius, radius - 3]
        outline = "".join(f'<circle r="{ring:g}"{style}/>' for ring in rings)
        return outline + "".join(_sign(mark, 0, radius / 17) for mark in shape.marks[:1])
    thick = ' stroke-width="3"' * (shape.tag == "callActivity")
    marks = [*shape.marks[:2], *["subProcess"] * (_has_content(shape) and not _is_expanded(shape))]
    bottom = (half.imag - 8) * 1j - 7 * (len(marks) - 1)
    return (
        f'<rect x="{-half.real:g}" y="{-half.imag:g}" width="{size.real:g}" '
        f'height="{size.imag:g}" rx="9"{thick}/>'
        + _sign(shape.tag * shape.tag.endswith("Task"), -half + 11 + 10j, 0.7)
        + "".join(_sign(mark, bottom + 14 * number, 0.6) for number, mark in enumerate(marks))
    )


def _lines(text: str, width: float, most: int) -> list[str]:
    longest = min(30, max(map(len, text[:300].replace("-", "- ").split()), default=0))
    columns = max(8, longest, int(width / _CHARACTER))
    return wrap(text[:300], columns, max_lines=max(1, most), placeholder="…")


class BpmnPicture:
    def __init__(self, net: Net, diagram: Diagram, overlay: Overlay) -> None:
        self._net, self._diagram, self._overlay = net, diagram, overlay
        self._shapes = {shape.id: shape for shape in diagram.shapes}
        self._members: dict[str, list[str]] = defaultdict(list)  # an element's own task first
        for name in sorted(net.tasks, key=lambda name: name not in self._shapes):
            self._members[owner_of(name, self._shapes)].append(name)
        self._tokens: Counter[tuple[str, str]] = Counter()
        for name, count in overlay.tokens.items():
            if (condition := net.conditions.get(name)) and condition.implicit:
                source, target = (
                    owner_of(one[0], self._shapes)
                    for one in (condition.producers, condition.consumers)
                )
                self._tokens[source, target] += count
        self.extent: list[complex] = []

    def parts(self) -> Iterator[str]:
        shapes = self._diagram.shapes
        for shape in shapes:
            corner, size = _corner_and_size(shape.bounds)
            self.extent += [corner, corner + size]
            yield self._lane(shape) if shape.tag == "lane" else self._element(shape)
        yield from map(self._flow, self._diagram.edges)

    def _state(self, owner: str) -> State | None:
        """Nobody does a gateway or a plain event, so having passed it is having done it."""
        states = self._overlay.states
        members = self._members.get(owner, ())
        found = {states.get(name) for name in members}
        if urgent := next((state for state in _URGENCY if state in found), None):
            return urgent
        own = (name for name in members if name == owner or name.endswith("__then"))
        state = next(filter(None, map(states.get, own)), None)
        is_activity = members and not self._shapes[owner].tag.endswith(("Event", "Gateway"))
        return State.DONE if state is State.SKIPPED and not is_activity else state

    def _lane(self, lane: Shape) -> str:
        corner, size = _corner_and_size(lane.bounds)
        is_upright = size.imag > size.real
        at = corner + (complex(size.real / 2, 17) if is_upright else complex(18, size.imag / 2))
        room = size.real if is_upright else size.imag
        name = "".join(_lines(lane.name, room, 1))
        return (
            f'<rect transform="translate({xy(corner)})" width="{size.real:g}" '
            f'height="{size.imag:g}" fill="none" stroke="#cbd5e1"/>'
            f'<g transform="translate({xy(at)}) rotate({0 if is_upright else -90})">'
            f"{outlined_text(name, 0, MUTED)}</g>"
        )

    def _element(self, shape: Shape) -> str:
        overlay, members = self._overlay, self._members.get(shape.id, [])
        corner, size = _corner_and_size(shape.bounds)
        state = self._state(shape.id)
        colour = next(filter(None, map(overlay.colours.get, members)), "")
        caption = next(filter(None, map(overlay.captions.get, members)), "")[:24]
        look = symbols.style_of(state, colour)
        drawn = symbols.styled(look, _symbol(shape, size))
        is_task = not shape.tag.endswith(("Event", "Gateway"))
        if steps := next(
            filter(None, map(overlay.steps.get, members[: None if is_task else 1])), ()
        ):
            drawn += badge(",".join(map(str, steps[:4])), complex(size.real, -size.imag) / 2, INK)
        above = outlined_text(caption, corner + complex(size.real / 2, -6), MUTED, size=11)
        title = ", ".join(filter(None, (shape.name or shape.id, state, caption)))
        marked = f' data-state="{state}"' if state else ""
        drawn = (
            f'<g data-task="{quote(shape.id)}"{marked}><title>{escape(title)}</title>'
            f'<g transform="translate({xy(corner + size / 2)})">{drawn}</g>'
            f"{self._name(shape, is_task)}{above if caption else ''}</g>"
        )
        return symbols.linked(drawn, next(filter(None, map(overlay.links.get, members)), None))

    def _name(self, shape: Shape, is_task: bool) -> str:
        corner, size = _corner_and_size(shape.bounds)
        if not is_task:
            below = corner + complex(size.real / 2, size.imag + 4)
            return self._label(shape.name, shape.label, below)
        lines = _lines(shape.name, size.real - 10, int(size.imag // LINE_HEIGHT))
        top = 4 if _is_expanded(shape) else (size.imag - len(lines) * LINE_HEIGHT) / 2
        return self._text(lines, corner + complex(size.real / 2, top), INK, halo=False)

    def _label(self, text: str, bounds: Bounds | None, top: complex) -> str:
        width: float = _OUTSIDE_WIDTH
        if bounds:
            corner, size = _corner_and_size(bounds)
            top, width = corner + size.real / 2, max(size.real, 60)
        return self._text(_lines(text, width, 5), top, MUTED, halo=True)

    def _text(self, lines: list[str], top: complex, colour: str, halo: bool) -> str:
        if not lines:
            return ""
        half = max(map(text_width, lines)) / 2
        self.extent += [top - half, top + half + len(lines) * LINE_HEIGHT * 1j]
        return "".join(
            outlined_text(line, top + (11 + number * LINE_HEIGHT) * 1j, colour, size=11, halo=halo)
            for number, line in enumerate(lines)
        )

    def _flow(self, edge: Edge) -> str:
        points = [complex(*point) for point in edge.points]
        curve, ends = around(points, 6), (edge.source, edge.target)
        self.extent += points
        before, after = map(self._state, ends)
        tokens = self._tokens[ends]
        state = self._overlay.flows.get(ends)
        is_known = ends in self._overlay.flows
        if not is_known and before in (State.DONE, State.HIGHLIGHTED) and (after or tokens):
            state = before
        along = curve.points()
        middle = along[len(along) // 2]
        marked = f' data-state="{state}"' if state else ""
        token = f'<g transform="translate({xy(middle)})">{symbols.token_symbol(tokens)}</g>'
        return (
            f'<g data-flow="{quote(" ".join(ends))}"{marked}>{symbols.flow_symbol(curve, state)}'
            f"{self._label(edge.name, edge.label, middle - 17j)}{token * bool(tokens)}</g>"
        )
