"""A plan as a Gantt chart. It has no style sheet or script, so it passes a strict CSP."""

import math
from collections.abc import Iterator
from statistics import median

from marina.analysis.planning.plans import Plan, Slot
from marina.core.documents import escape, quote

_LEFT, _RIGHT, _TOP, _ROW, _LANE_GAP = 72, 28, 64, 26, 8
_NARROWEST_PLOT, _WIDEST_PLOT, _READABLE_BAR = 860, 2400, 90
_CHARACTER = 7.2  # the width of an average letter
_INK, _FAINT, _BAND = "#1c2733", "#c9d2db", "#f3f6f9"
_CRITICAL, _ORDINARY, _ALTERNATIVE, _REARRANGING = "#f6b26b", "#a4c8f0", "#d9e8f9", "#8795a3"
_LEGEND = (
    (_CRITICAL, "Critical path"),
    (_ORDINARY, "Other task"),
    (_ALTERNATIVE, "Branch of a choice"),
    (_REARRANGING, "Re-arranging data"),
)


def format_time(value: float) -> str:
    """A time as people read it: to three decimals, or four digits if it is small."""
    return f"{value:.4g}" if value < 1 else f"{value:.3f}".rstrip("0").rstrip(".")


def headline(plan: Plan) -> str:
    cores = f"{plan.cores} core{'' if plan.cores == 1 else 's'}"
    return f"{plan.specification} takes {format_time(plan.makespan)} on {cores}"


def gantt(plan: Plan) -> str:
    plot = _plot_width(plan)
    scale, critical = plot / (plan.makespan or 1), set(plan.critical_path)
    bands, bars, top = [], [], _TOP
    for core, rows in sorted(_lanes(plan).items()):
        height = len(rows) * _ROW
        bands.append(_box(_LEFT, top, plot, height, _BAND))
        bands.append(_text(_LEFT - 10, top + height / 2 + 4, f"Core {core}", "end"))
        for row in rows:
            bars += [_bar(slot, top, scale, slot.id in critical) for slot in row]
            top += _ROW
        top += _LANE_GAP
    width, height = _LEFT + plot + _RIGHT, top + 58
    title = headline(plan)
    facts = f"Lower bound {format_time(plan.lower_bound)}. Greatest parallelism {plan.parallelism}."
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" aria-label="{quote(title)}" '
        f'font-family="system-ui, sans-serif" font-size="12" fill="{_INK}">',
        _box(0, 0, width, height, "#ffffff"),
        f'<g font-size="16" font-weight="600">{_text(_LEFT, 26, title)}</g>',
        _text(_LEFT, 46, facts),
        *bands,
        *_axis(plan.makespan, scale, top),
        *bars,
        *_legend(top + 32),
        "</svg>\n",
    ]
    return "\n".join(parts)


def _plot_width(plan: Plan) -> int:
    """A width at which a typical bar can show its name."""
    lengths = [slot.end - slot.start for slot in plan.schedule if slot.end > slot.start]
    wanted = _READABLE_BAR * plan.makespan / median(lengths) if lengths else 0
    return round(min(max(wanted, _NARROWEST_PLOT), _WIDEST_PLOT))


def _lanes(plan: Plan) -> dict[int, list[list[Slot]]]:
    """Each core's rows. It has several where branches of a choice overlap."""
    lanes: dict[int, list[list[Slot]]] = {}
    slack = plan.makespan * 1e-9
    for slot in plan.schedule:
        for core in slot.cores:
            rows = lanes.setdefault(core, [])
            row = next((row for row in rows if row[-1].released <= slot.start + slack), None)
            if row is None:
                rows.append([slot])
            else:
                row.append(slot)
    return lanes


def _bar(slot: Slot, top: float, scale: float, critical: bool) -> str:
    label = slot.name + slot.id.rpartition("/")[2].removeprefix(slot.task)
    left, width = _LEFT + slot.start * scale, max((slot.end - slot.start) * scale, 1)
    colour = _CRITICAL if critical else _ALTERNATIVE if slot.alternative else _ORDINARY
    dashes = ' stroke-dasharray="3 2"' if slot.alternative else ""
    edge = f' rx="3" stroke="{_INK}" stroke-width="0.6"{dashes}' if width > 3 else ""
    parts = [
        f"<title>{escape(label)}: {format_time(slot.start)} to {format_time(slot.end)}</title>"
    ]
    if slot.released > slot.end:
        extra = (slot.released - slot.end) * scale
        parts.append(_box(left + width, top + 8, extra, _ROW - 16, _REARRANGING))
    parts.append(_box(left, top + 2, width, _ROW - 4, colour, edge))
    room = int((width - 6) / _CHARACTER)
    if room >= min(len(label), 3):
        label = label if len(label) <= room else label[: room - 1] + "…"
        parts.append(_text(left + width / 2, top + _ROW / 2 + 4, label, "middle"))
    return f"<g>{''.join(parts)}</g>"


def _axis(makespan: float, scale: float, bottom: float) -> Iterator[str]:
    if makespan < 1e-12:
        return
    power = 10 ** math.floor(math.log10(makespan / 10))
    step = next(power * factor for factor in (1, 2, 5, 10) if makespan / (power * factor) <= 12)
    for tick in range(int(makespan / step + 1e-9) + 1):
        x = _LEFT + tick * step * scale
        yield _box(x - 0.5, _TOP - 4, 1, bottom - _TOP + 2, _FAINT)
        yield _text(x, bottom + 13, format_time(tick * step), "middle")


def _legend(top: float) -> Iterator[str]:
    for place, (colour, meaning) in enumerate(_LEGEND):
        yield _box(_LEFT + place * 170, top, 14, 14, colour, ' rx="3"')
        yield _text(_LEFT + place * 170 + 20, top + 11, meaning)


def _box(x: float, y: float, width: float, height: float, fill: str, more: str = "") -> str:
    size = f'width="{width:.1f}" height="{height:.1f}"'
    return f'<rect x="{x:.1f}" y="{y:.1f}" {size} fill="{fill}"{more}/>'


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'
