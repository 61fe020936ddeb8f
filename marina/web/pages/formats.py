"""Template filters. Times are milliseconds since 1970, and 0 means none."""

import re
import time
from collections.abc import Callable
from datetime import UTC, datetime

from jinja2 import pass_context
from jinja2.runtime import Context
from markupsafe import Markup

from marina.core.times import LATEST

_NONE = "—"
_UNITS = ((86_400_000, "d"), (3_600_000, "h"), (60_000, "min"), (1000, "s"))
_LAST_MOMENT = 253_402_300_799_000


def iso(at: int) -> str:
    return f"{_moment(at):%Y-%m-%dT%H:%M:%SZ}" if at else ""


@pass_context
def when(page: Context, at: int) -> str:
    """Formats a time in the zone of the page's `calendar`.

    Where none is chosen it is in UTC, and the page's script then shows it in the reader's zone.
    """
    if not at:
        return _NONE
    calendar = page.get("calendar")
    if calendar and calendar.zone != "UTC":
        local = f"{calendar.local(min(at, LATEST)):%d %b %Y, %H:%M %Z}"
        return Markup('<time datetime="{}">{}</time>').format(iso(at), local)
    return Markup('<time datetime="{}" data-local>{}</time>').format(
        iso(at), f"{_moment(at):%d %b %Y, %H:%M} UTC"
    )


def ago(at: int) -> str:
    if not at:
        return _NONE
    passed = time.time() * 1000 - at
    size, unit = next((one for one in _UNITS if abs(passed) >= one[0]), _UNITS[-1])
    span = f"{abs(passed) // size:.0f} {unit}"
    words = f"in {span}" if passed < -1000 else "just now" if passed < 10_000 else f"{span} ago"
    return Markup('<time datetime="{}">{}</time>').format(iso(at), words)


def duration(milliseconds: float) -> str:
    for size, unit in _UNITS:
        if milliseconds >= size:
            return f"{_short(milliseconds / size)} {unit}"
    return f"{_short(milliseconds)} ms"


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 10 else _short(value)


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def field_label(name: str) -> str:
    """Turns `data/bill/line[2]/unit_price` into "Bill / line 2 / unit price"."""
    steps = (
        re.sub(r"~\d*|\$xml|[@\]]", "", step) for step in name.removeprefix("data/").split("/")
    )
    words = re.sub(r"[_\[]", " ", " / ".join(filter(None, steps)))
    return words[:1].upper() + words[1:]


def _short(value: float) -> str:
    return f"{value:.{int(value < 10)}f}".removesuffix(".0")


def _moment(at: int) -> datetime:
    return datetime.fromtimestamp(min(at, _LAST_MOMENT) / 1000, UTC)


FILTERS: dict[str, Callable[..., str]] = {
    function.__name__: function
    for function in (iso, when, ago, duration, number, counted, field_label)
}
