"""Template filters. Times are milliseconds since 1970, and 0 means none."""

import re
import time
from collections.abc import Callable
from datetime import UTC, date, datetime

from babel.dates import get_day_names, get_month_names
from jinja2 import pass_context
from jinja2.runtime import Context
from markupsafe import Markup, escape

from marina.core.times import LATEST
from marina.web.languages import ENGLISH, N_, language, local_number, pgettext, translated
from marina.web.languages import gettext as _

_NONE = "—"
_UNITS = ((86_400_000, "d"), (3_600_000, N_("h")), (60_000, "min"), (1000, "s"))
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
        local = local_date(calendar.local(min(at, LATEST)), "%d %b %Y, %H:%M %Z")
        return Markup('<time datetime="{}">{}</time>').format(iso(at), local)
    return Markup('<time datetime="{}" data-local>{}</time>').format(
        iso(at), local_date(_moment(at), "%d %b %Y, %H:%M UTC")
    )


def local_date(day: date, form: str) -> str:
    """`strftime`, with the language's names for `%a` and `%b`."""
    if (code := language()) != ENGLISH:
        form = form.replace("%a", get_day_names("abbreviated", locale=code)[day.weekday()])
        form = form.replace("%b", get_month_names("abbreviated", locale=code)[day.month])
    return day.strftime(form)


def ago(at: int) -> str:
    if not at:
        return _NONE
    passed = time.time() * 1000 - at
    size, unit = next((one for one in _UNITS if abs(passed) >= one[0]), _UNITS[-1])
    span = f"{abs(passed) // size:.0f} {_(unit)}"
    words = _("in {}") if passed < -1000 else _("just now") if passed < 10_000 else _("{} ago")
    return Markup(f'<time datetime="{iso(at)}">{escape(words.format(span))}</time>')


def duration(milliseconds: float) -> str:
    for size, unit in _UNITS:
        if milliseconds >= size:
            return f"{_short(milliseconds / size)} {_(unit)}"
    return f"{_short(milliseconds)} ms"


def number(value: float) -> str:
    return local_number(f"{value:,.0f}") if abs(value) >= 10 else _short(value)


def counted(count: int, singular: str, plural: str = "") -> str:
    noun = singular if count == 1 else plural or singular + "s"
    return " ".join((local_number(f"{count:,}"), pgettext("count", noun)))


def field_label(name: str) -> str:
    """Turns `data/bill/line[2]/unit_price` into "Bill / line 2 / unit price"."""
    steps = (
        re.sub(r"~\d*|\$xml|[@\]]", "", step) for step in name.removeprefix("data/").split("/")
    )
    words = re.sub(r"[_\[]", " ", " / ".join(filter(None, steps)))
    return words[:1].upper() + words[1:]


def _short(value: float) -> str:
    return local_number(f"{value:.{int(value < 10)}f}".removesuffix(".0"))


def _moment(at: int) -> datetime:
    return datetime.fromtimestamp(min(at, _LAST_MOMENT) / 1000, UTC)


FILTERS: dict[str, Callable[..., str]] = {
    function.__name__: function
    for function in (iso, when, ago, duration, number, counted, field_label)
} | {"local_date": local_date, "local_number": local_number, "translated": translated}
