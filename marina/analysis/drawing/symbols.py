"""YAWL's notation, each symbol drawn around the origin with presentation attributes only."""

import re
from typing import NamedTuple

from marina.analysis.drawing.curves import ARROW, Curve, xy
from marina.analysis.drawing.labels import text_width
from marina.analysis.drawing.layout import GATE, HALF, RADIUS, Node
from marina.analysis.drawing.overlay import State
from marina.core.documents import escape, quote
from marina.core.model import Gate, Gateway, Net, Task

INK = "#1e293b"
MUTED = "#55657a"
CANCEL = "#c2410c"
TOKEN = "#1d4ed8"


class SymbolStyle(NamedTuple):
    fill: str
    stroke: str
    width: float
    extra: str = ""


STYLES: dict[State | None, SymbolStyle] = {
    None: SymbolStyle("#fff", "#475569", 1.5),
    State.ENABLED: SymbolStyle("#dbeafe", "#2563eb", 2.5),
    State.BUSY: SymbolStyle("#fde68a", "#b45309", 2.5),
    State.DONE: SymbolStyle("#dcfce7", "#15803d", 1.8),
    State.SKIPPED: SymbolStyle("#fff", "#64748b", 1.8, ' stroke-dasharray="4 3"'),
    State.FAILED: SymbolStyle("#fecaca", "#b91c1c", 2.5),
    State.BLOCKED: SymbolStyle("#f1f5f9", "#b6c0cd", 1.5),
    State.HIDDEN: SymbolStyle("#fff", "#94a3b8", 1.5, ' stroke-dasharray="4 3"'),
    State.HIGHLIGHTED: SymbolStyle("#f3e8ff", "#7e22ce", 2.5),
}
_PLAIN_FLOW = SymbolStyle("", "#7c8a9e", 1.3)
GLYPHS = {
    "manual": '<circle cy="-4.5" r="3.6"/><path d="M-7 8.5c0-8.5 14-8.5 14 0"/>',
    "automated": '<path d="M2-9-6 1.5h5.5L-2 9 6-1.5H.5z"/>',
    "timer": '<circle r="8.5"/><path d="M0-5v5l3.5 2.5"/>',
    State.BLOCKED: '<path d="M-7-7 7 7M7-7-7 7"/>',
    State.HIDDEN: '<path d="M-9 0H9M4-5 9 0 4 5"/>',
}
_ROUND = 'stroke-linecap="round" stroke-linejoin="round"'
_COLOUR = re.compile(r"#[0-9a-fA-F]{3,8}|[a-z]+|(?:rgb|hsl)a?\([0-9., %]+\)")
_SAFE_LINK = re.compile(r"https?://|[^:]*(?:[/?#]|\Z)")


def style_of(state: State | None, colour: str) -> SymbolStyle:
    style = STYLES[state]
    return style._replace(fill=colour) if _COLOUR.fullmatch(colour) else style


def linked(drawn: str, link: str | None) -> str:
    return f'<a href="{quote(link)}">{drawn}</a>' if link and _SAFE_LINK.match(link) else drawn


def square(half: float, shift: float = 0, extra: str = 'rx="3"') -> str:
    corner, side = shift - half, 2 * half
    return f'<rect x="{corner:g}" y="{corner:g}" width="{side:g}" height="{side:g}" {extra}/>'


def styled(style: SymbolStyle, shapes: str) -> str:
    paint = f'fill="{style.fill}" stroke="{style.stroke}" stroke-width="{style.width}"{style.extra}'
    return f"<g {paint} {_ROUND}>{shapes}</g>"


def task_symbol(
    task: Task,
    called: Net | Gateway | None,
    node: Node,
    style: SymbolStyle,
    state: State | None,
) -> str:
    half, shift = (HALF - 2.5, 2.5) if task.instances else (HALF, 0)
    shapes = (square(half, -shift) if task.instances else "") + square(half, shift)
    if isinstance(called, Net):
        shapes += square(half - 5, shift, 'rx="1.5" stroke-width="1.2"')
    if node.join:
        shapes += _gate(task.join, node.join, HALF, style)
    if node.split:
        shapes += _gate(task.split, node.split, node.reach(node.split) - GATE, style)
    kinds: list[str] = []
    if state in (State.BLOCKED, State.HIDDEN):
        kinds = [state]
    elif isinstance(called, Gateway):
        by_machine = called.automated or called.codelet or called.service
        kinds = ["automated" if by_machine else "manual", *["timer"] * bool(task.timer)]
    elif task.timer and not called:
        kinds = ["timer"]
    for number, kind in enumerate(kinds):
        at = complex(shift, shift) + (-4 + 4j, 7 - 7j)[number] * (len(kinds) > 1)
        scale = 1 if len(kinds) == 1 else (0.85, 0.7)[number]
        shapes += (
            f'<g transform="translate({xy(at)}) scale({scale})" fill="none" stroke-width="1.5" '
            f'stroke-dasharray="none">{GLYPHS[kind]}</g>'
        )
    return styled(style, shapes)


def _gate(gate: Gate, side: complex, inner: float, style: SymbolStyle) -> str:
    """Draws a join or split.

    An AND points at its task, an XOR away from it, and an OR is a diamond.
    """
    outer, edge = inner + GATE, HALF * 1j
    middle, tip = inner + GATE / 2, edge * 0.8
    mark = {
        Gate.AND: (inner + 1, outer + tip, outer - tip),
        Gate.XOR: (outer - 1, inner + tip, inner - tip),
        Gate.OR: (inner + 1, middle + tip, outer - 1, middle - tip),
    }[gate]
    frame = (inner - edge, outer - edge, outer + edge, inner + edge)
    box, sign = (" ".join(xy(side * point) for point in points) for points in (frame, mark))
    return f'<path d="M{box}z"/><path d="M{sign}z" fill="{style.stroke}" stroke="none"/>'


def condition_symbol(net: Net, name: str, style: SymbolStyle, tokens: int) -> str:
    ring = styled(style, f'<circle r="{RADIUS:g}"/>')
    if tokens:
        return ring + token_symbol(tokens)
    if name == net.start:
        return ring + '<path d="M-4.5-7 7.5 0-4.5 7z" fill="#16a34a"/>'
    if name == net.end:
        return ring + square(5.5, extra='rx="1" fill="#dc2626"')
    return ring


def token_symbol(count: int) -> str:
    dot = f'<circle r="6.5" fill="{TOKEN}" stroke="#fff" stroke-width="1.5"/>'
    return f'<g data-tokens="{count}">{dot if count == 1 else badge(str(count), 0, TOKEN)}</g>'


def badge(text: str, at: complex, colour: str) -> str:
    width = max(16, text_width(text) * 0.85 + 7)
    return (
        f'<g transform="translate({xy(at)})"><rect x="{-width / 2:.1f}" y="-8" width="{width:.1f}" '
        f'height="16" rx="8" fill="{colour}" stroke="#fff"/><text y="3.5" font-size="10" '
        f'font-weight="600" text-anchor="middle" fill="#fff">{escape(text)}</text></g>'
    )


def flow_symbol(curve: Curve, state: State | None) -> str:
    style = STYLES[state] if state else _PLAIN_FLOW
    dashes = ' stroke-dasharray="3 4"' if state is State.BLOCKED else style.extra
    head = " ".join(
        xy(curve.tip + curve.heading * p) for p in (0, -ARROW - 1 + 4j, -ARROW - 1 - 4j)
    )
    return (
        f'<path d="{curve.path}" fill="none" stroke="{style.stroke}" stroke-width="{style.width}"'
        f'{dashes}/><path d="M{head}z" fill="{style.stroke}"/>'
    )


def outlined_text(
    text: str,
    at: complex,
    colour: str = INK,
    anchor: str = "middle",
    size: int = 12,
    halo: bool = True,
) -> str:
    """Draws text with a white outline, so that a passing line does not strike it through."""
    return (
        f'<text transform="translate({xy(at)})" text-anchor="{anchor}" font-size="{size}" '
        f'fill="{colour}" stroke="#fff" stroke-width="{3 * halo}" stroke-linejoin="round" '
        f'paint-order="stroke">{escape(text)}</text>'
    )
