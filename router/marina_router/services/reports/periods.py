"""A report's period and its parts, in the tenant's time zone."""

from dataclasses import dataclass
from datetime import date, timedelta

from marina.core.calendars import Calendar
from marina.core.refusals import Cause, Refusal
from marina.core.times import DAY
from marina.runtime.background import now_ms
from marina.schemas.reports import Interval

_EPOCH, _LATEST = date(1970, 1, 1), date(2200, 1, 1)
_USUAL_DAYS = 30
_MOST_PARTS = 131  # ten years by month
# The longest period, in days, that each interval suits.
_SUITS: dict[Interval, int] = {"day": 31, "week": 190, "month": 930}


@dataclass(frozen=True)
class Period:
    calendar: Calendar
    first: date
    last: date

    def midnight(self, day: date) -> int:
        return self.calendar.from_wall((day - _EPOCH).days * DAY)

    @property
    def bounds(self) -> tuple[int, int]:
        return self.midnight(self.first), self.midnight(self.last + timedelta(1))

    @property
    def usual_interval(self) -> Interval:
        days = (self.last - self.first).days + 1
        return next((interval for interval, most in _SUITS.items() if days <= most), "year")

    def edges(self, interval: Interval) -> list[date]:
        """The first day of each part, and the day after the last."""
        days, end = [self.first], self.last + timedelta(1)
        while days[-1] < end:
            if len(days) > _MOST_PARTS:
                advice = "Choose a shorter period or a longer interval."
                raise Refusal(Cause.INVALID, f"A report has at most {_MOST_PARTS} parts. {advice}")
            days.append(min(end, _following(days[-1], interval)))
        return days


def period_of(
    calendar: Calendar, first: date | None, last: date | None, days: int = _USUAL_DAYS
) -> Period:
    """Fills in today as the last day, and the first from the number of days."""
    if not all(_EPOCH <= day < _LATEST for day in (first, last) if day):
        raise Refusal(Cause.INVALID, "A report's days must be from 1970 to 2199.")
    last = last or calendar.local(now_ms()).date()
    first = first or max(_EPOCH, last - timedelta(days - 1))
    if first > last:
        raise Refusal(Cause.INVALID, f"The period begins on {first}, after its last day, {last}.")
    return Period(calendar, first, last)


def _following(day: date, interval: Interval) -> date:
    if interval == "year":
        return date(day.year + 1, 1, 1)
    if interval == "month":
        return (day.replace(day=1) + timedelta(31)).replace(day=1)
    return day + timedelta(7 - day.weekday() if interval == "week" else 1)
