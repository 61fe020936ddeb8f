"""Renders a net's layout and an overlay as SVG."""

import re
from collections import defaultdict
from string import ascii_uppercase
from textwrap import shorten

from marina.analysis.drawing import symbols
from marina.analysis.drawing.bpmn import BpmnPicture
from marina.analysis.drawing.curves import EAST, NORTH, SOUTH, WEST, xy
from marina.analysis.drawing.labels import LINE_HEIGHT, Labeller, text_width
from marina.analysis.drawing.layout import Line, NetLayout, Node, layout_net
from marina.analysis.drawing.overlay import Overlay, State
from marina.analysis.drawing.symbols import CANCEL, INK, MUTED, badge, outlined_text
from marina.core.caching import cached
from marina.core.documents import escape, quote
from marina.core.model import Net, Specification, Task
from marina.core.notations.bpmn.diagram import diagram_of
from marina.core.refusals import Cause, Refusal

# What YAWL's editor and Marina's reader call an element that nobody has named.
_GENERATED = re.compile(r"(?:\d+_)?(?:(?:Input|Output)Condition|null|unnamed)(?:_?\d+)?|c\{.*")
_MARGIN = 18 + 18j
_FONTS = "system-ui, 'Segoe UI', Roboto, Helvetica, Arial, sans-serif"
_DASHED = f'fill="none" stroke="{CANCEL}" stroke-dasharray="3 3"'


def draw_net(spec: Specification, net_id: str, overlay: Overlay | None = None) -> str:
    """An `<svg>` element that needs no style sheet, script or id, so it can stand in any page."""
    net = spec.nets.get(net_id)
    if net is None:
        raise Refusal(Cause.NOT_FOUND, f'"{spec.uri}" has no net named "{net_id}".')
    overlay = overlay or Overlay()
    if diagram := diagram_of(net):
        picture = BpmnPicture(net, diagram, overlay)
        return _svg(net, overlay, list(picture.parts()), picture.extent)
    return _Picture(spec, net, _layout(spec, net_id), overlay).svg()


@cached
def _layout(spec: Specification, net_id: str) -> NetLayout:
    return layout_net(spec.nets[net_id])


def _letter(number: int) -> str:
    rounds, letter = divmod(number, 26)
    return f"{ascii_uppercase[letter]}{rounds or ''}"


def _short(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def _svg(net: Net, overlay: Overlay, parts: list[str], extent: list[complex]) -> str:
    corner, far = _bounds(extent)
    corner, size = corner - _MARGIN, far - corner + 2 * _MARGIN
    size = complex(round(size.real), round(size.imag))
    area = f'width="{size.real:.0f}" height="{size.imag:.0f}"'
    title = f"The net {net.name or net.id}"
    # An image has no parts for a screen reader, so its links could not be reached.
    role = "group" if overlay.links else "img"
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {xy(size)}" '
        f'{area} role="{role}" aria-label="{quote(title)}" font-family="{_FONTS}">'
        f"<title>{escape(title)}</title><desc>{escape(_summary(net, overlay))}</desc>"
        f'<rect {area} rx="8" fill="#fff"/>'
        f'<g transform="translate({xy(-corner)})">{"".join(parts)}</g></svg>'
    )


def _bounds(extent: list[complex]) -> tuple[complex, complex]:
    xs, ys = [p.real for p in extent], [p.imag for p in extent]
    return complex(min(xs), min(ys)), complex(max(xs), max(ys))


def _name(net: Net, name: str) -> str:
    task = net.tasks.get(name)
    if task is None:
        given = net.conditions[name].name.strip()
        return "" if _GENERATED.fullmatch(given) else given
    return task.name.strip() or (_from_id(name) if task.decomposition else "")


def _from_id(name: str) -> str:
    return "" if _GENERATED.fullmatch(name) else name.replace("_", " ")


def _name_or_kind(net: Net, name: str) -> str:
    """What to call an element where it must be called something."""
    ends = {net.start: "Start", net.end: "End"}
    kind = "Task" if name in net.tasks else "Condition"
    return _name(net, name) or ends.get(name) or _from_id(name) or kind


def _summary(net: Net, overlay: Overlay) -> str:
    states = overlay.states
    tasks = (
        f"{_name_or_kind(net, name)} ({states[name]})" if name in states else _name(net, name)
        for name in net.tasks
    )
    return shorten(f"Tasks: {', '.join(filter(None, tasks))}.", 2000)


class _Picture:
    def __init__(self, spec: Specification, net: Net, plan: NetLayout, overlay: Overlay) -> None:
        self._spec, self._net, self._plan, self._overlay = spec, net, plan, overlay
        self._labeller = Labeller(plan)
        self._extent = [point for line in plan.lines for point in line.points]
        cancellers = (t for t in net.tasks.values() if t.cancels_tasks or t.cancels_conditions)
        self._letters = {task.id: _letter(number) for number, task in enumerate(cancellers)}
        self._cancelled_by: dict[str, list[str]] = defaultdict(list)
        for name, letter in self._letters.items():
            for member in (*net.tasks[name].cancels_tasks, *net.tasks[name].cancels_conditions):
                self._cancelled_by[member].append(letter)

    def svg(self) -> str:
        lines = sorted(((self._state_of(line), line) for line in self._plan.lines), key=_on_top)
        parts = [self._flow(line, state) for state, line in lines]
        parts += [self._marks_on(line) for line in self._plan.lines]
        parts += [self._element(name, node) for name, node in self._plan.nodes.items()]
        parts += [self._flow_label(line) for line in self._plan.lines if line.label]
        parts += self._legend()
        return _svg(self._net, self._overlay, parts, self._extent)

    def _state_of(self, line: Line) -> State | None:
        return self._overlay.flow_state(self._net, line.source, line.target, line.hidden)

    def _flow(self, line: Line, state: State | None) -> str:
        task = self._net.tasks.get(line.source)
        flows = task.flows if task and 1 < len(task.flows) < 100 else ()
        notes = [
            flow.predicate.text if flow.predicate else "otherwise"
            for flow in flows
            if flow.target == line.target and (flow.predicate or flow.default)
        ]
        title = f"<title>{escape(_short(notes[0], 300))}</title>" if notes else ""
        marked = f' data-state="{state}"' if state else ""
        ends = quote(f"{line.source} {line.target}")
        return f'<g data-flow="{ends}"{marked}>{title}{symbols.flow_symbol(line.curve, state)}</g>'

    def _flow_label(self, line: Line) -> str:
        label = self._labeller.along(line, _short(line.label, 32))
        self._extent += [label.corner, label.corner + label.size]
        return outlined_text(label.lines[0], label.line_at(0), MUTED, size=11)

    def _marks_on(self, line: Line) -> str:
        marks = ""
        if letters := self._cancelled_by.get(line.hidden):
            marks += f'<circle r="6" {_DASHED}/>' + _region_letters(letters, 15j)
        if tokens := self._overlay.tokens.get(line.hidden):
            marks += symbols.token_symbol(tokens)
        return marks and f'<g transform="translate({xy(line.middle)})">{marks}</g>'

    def _element(self, name: str, node: Node) -> str:
        overlay, task = self._overlay, self._net.tasks.get(name)
        state = overlay.states.get(name)
        style = symbols.style_of(state, overlay.colours.get(name, ""))
        if task:
            called = self._spec.decomposition(task.decomposition)
            symbol = symbols.task_symbol(task, called, node, style, state)
        else:
            symbol = symbols.condition_symbol(self._net, name, style, overlay.tokens.get(name, 0))
        marked = f' data-state="{state}"' if state else ""
        drawn = (
            f'<g data-{"task" if task else "condition"}="{quote(name)}"{marked}>'
            f"<title>{escape(self._description(name))}</title>"
            f'<g transform="translate({xy(node.centre)})">{symbol}{self._badges(name, node)}</g>'
            f"{self._label(name, node, state)}</g>"
        )
        return symbols.linked(drawn, overlay.links.get(name))

    def _description(self, name: str) -> str:
        overlay, task = self._overlay, self._net.tasks.get(name)
        tokens = overlay.tokens.get(name, 0)
        notes = [
            *(self._traits(task) if task else ()),
            overlay.states.get(name, ""),
            overlay.captions.get(name, ""),
            f"{tokens} token{'s' * (tokens > 1)}" if tokens else "",
        ]
        return ", ".join(filter(None, [_name_or_kind(self._net, name), *notes]))

    def _traits(self, task: Task) -> list[str]:
        return [
            f"{task.join.upper()}-join" * (len(task.inputs) > 1),
            f"{task.split.upper()}-split" * (len(task.flows) > 1),
            "composite" * (task.decomposition in self._spec.nets),
            "multiple instances" * bool(task.instances),
            "timer" * bool(task.timer),
        ]

    def _badges(self, name: str, node: Node) -> str:
        corner = -complex(node.reach(WEST), node.reach(NORTH))
        far = complex(node.reach(EAST), node.reach(SOUTH))
        self._extent += [node.centre + corner - 6 - 10j, node.centre + far + 6 + 4j]
        badges = ""
        if letters := self._cancelled_by.get(name):
            size = far - corner + 8 + 8j
            rounding = 6 if name in self._net.tasks else size.real / 2
            badges += (
                f'<rect transform="translate({xy(corner - 4 - 4j)})" width="{size.real:g}" '
                f'height="{size.imag:g}" rx="{rounding:g}" {_DASHED}/>'
            ) + _region_letters(letters, corner + 3 - 7j)
        if name in self._letters:
            badges += badge(self._letters[name], complex(far.real, corner.imag), CANCEL)
        if steps := self._overlay.steps.get(name):
            badges += badge(_short(",".join(map(str, steps[:9])), 9), corner, INK)
        return badges

    def _label(self, name: str, node: Node, state: State | None) -> str:
        text, caption = _name(self._net, name), _short(self._overlay.captions.get(name, ""), 24)
        if not text and not caption:
            return ""
        label = self._labeller.beside(node, text, bool(caption))
        overhang = max(0, text_width(caption) - label.size.real)
        self._extent += [label.corner - overhang, label.corner + label.size + overhang]
        colour = MUTED if state in (State.BLOCKED, State.HIDDEN) else INK
        lines = [
            outlined_text(s, label.line_at(n), colour, label.anchor)
            for n, s in enumerate(label.lines)
        ]
        if caption:
            lines.append(outlined_text(caption, label.line_at(len(lines)), MUTED, label.anchor, 11))
        return "".join(lines)

    def _legend(self) -> list[str]:
        corner, far = _bounds(self._extent)
        entries = []
        for number, (name, letter) in enumerate(self._letters.items()):
            at = complex(corner.real + 8, far.imag + 20 + number * (LINE_HEIGHT + 6))
            text = f"{_short(_name_or_kind(self._net, name), 40)} cancels what is marked {letter}"
            entries.append(
                badge(letter, at, CANCEL) + outlined_text(text, at + 14 + 4j, MUTED, "start", 11)
            )
            self._extent.append(at + 14 + text_width(text) + 4j)
        return entries


def _on_top(entry: tuple[State | None, Line]) -> int:
    return {State.BLOCKED: 0, None: 1}.get(entry[0], 2)


def _region_letters(letters: list[str], at: complex) -> str:
    return outlined_text(_short(" ".join(letters[:6]), 9), at, CANCEL, size=9)
