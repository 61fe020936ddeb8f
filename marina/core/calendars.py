"""A tenant's calendar: its time zone, working week and days off.

A moment is milliseconds since 1970 in UTC. A wall time is the same count on the local clock, on
which every day has 24 hours.
"""

import re
from bisect import bisect_left
from datetime import date, datetime, timedelta
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

from msgspec import Struct

from marina.core.refusals import Cause, Refusal
from marina.core.times import DAY, LATEST, as_datetime, has_zone, length_of, read_moment

WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
MOST_DAYS_OFF = 2000
_EPOCH_DAY = date(1970, 1, 1).toordinal()
_THURSDAY = 3  # the first day of 1970
_LAST_HOLIDAY_YEAR = 2100  # of the library
_MILLISECOND = timedelta(milliseconds=1)
_DURATION = re.compile(r"(-?P)([^T]*)(T.*)?")


class Calendar(Struct, frozen=True, cache_hash=True):
    zone: str = "UTC"
    working_days: tuple[str, ...] = WEEKDAYS[:5]
    holidays: str = ""  # a country or region by ISO 3166, such as NL or DE-BY
    days_off: tuple[date, ...] = ()

    def local(self, moment: int) -> datetime:
        return as_datetime(moment).astimezone(ZoneInfo(self.zone))

    def offset(self, moment: int) -> int:
        """By how many milliseconds the local clock is ahead of UTC."""
        if self.zone == "UTC":
            return 0
        return (self.local(_bounded(moment)).utcoffset() or timedelta()) // _MILLISECOND

    def from_wall(self, wall: int) -> int:
        """The moment of a wall time. A repeated hour is its first, and a skipped one the next."""
        local = as_datetime(_bounded(wall)).replace(tzinfo=ZoneInfo(self.zone))
        return _bounded(wall - (local.utcoffset() or timedelta()) // _MILLISECOND)

    def read(self, text: str) -> int:
        """Reads a moment as `read_moment` does, but in this zone unless the text names one."""
        moment = read_moment(text)
        return moment if has_zone(text) else self.from_wall(moment)

    def after(self, start: int, duration: str, working: bool = False) -> int:
        """Adds an XSD duration. Days follow the local clock, and hours are elapsed time."""
        wall = start + self.offset(start)
        length = length_of(duration, wall)
        if working and length > 0:
            return self.after_working_time(start, length)
        parts = _DURATION.fullmatch(duration)
        if days := length_of(parts[1] + parts[2], wall) if parts and parts[2] else 0:
            start = self.from_wall(wall + days)
        return _bounded(start + length - days)

    def after_working_time(self, start: int, span: int) -> int:
        """Adds `span` to `start`, counting only the hours of working days."""
        day, time = divmod(start + self.offset(start), DAY)
        days, time = divmod(span + (time if self._working_days(day, day + 1) else 0), DAY)
        while True:
            weeks, place = divmod(self._weekdays_before(day) + days, len(self.working_days))
            last = 7 * weeks + _weekdays(self)[place] - _THURSDAY
            missed = self._days_off(day, last + 1)
            if not missed:
                return max(start, self.from_wall(last * DAY + time))
            day, days = last + 1, missed - 1

    def working_time(self, start: int, end: int) -> int:
        """How much of the time between two moments is on working days."""
        first, early = divmod(start + self.offset(start), DAY)
        last, late = divmod(end + self.offset(end), DAY)
        whole = self._working_days(first, last) * DAY
        before = early * self._working_days(first, first + 1)
        return max(0, whole - before + late * self._working_days(last, last + 1))

    def closed_days(self, year: int) -> dict[date, str]:
        """A year's public holidays with their names, and the tenant's own days without one."""
        own = {day: "" for day in self.days_off if day.year == year}
        return dict(sorted((own | _public_holidays(self.holidays, year)).items()))

    def _weekdays_before(self, day: int) -> int:
        """Counts the days of the working week since the Monday before 1970."""
        weeks, weekday = divmod(day + _THURSDAY, 7)
        return weeks * len(self.working_days) + bisect_left(_weekdays(self), weekday)

    def _working_days(self, first: int, end: int) -> int:
        weekdays = self._weekdays_before(end) - self._weekdays_before(first)
        return weekdays - self._days_off(first, end)

    def _days_off(self, first: int, end: int) -> int:
        """Counts the days from `first` until `end` that would otherwise be working days."""
        if not (self.holidays or self.days_off):
            return 0
        start, stop = (as_datetime(_bounded(day * DAY)).year for day in (first, end))
        years = (_lost_days(self, n) for n in range(start, min(stop, _LAST_HOLIDAY_YEAR) + 1))
        return sum(bisect_left(days, end) - bisect_left(days, first) for days in years)


UTC_CALENDAR = Calendar()


def checked_calendar(
    zone: str, working_days: list[str], holidays: str, days_off: list[date]
) -> Calendar:
    """Makes a calendar from what somebody has typed, or refuses it with the cause."""
    known = zone_names().get(zone.strip().lower().replace(" ", "_"))
    if known is None:
        raise _invalid(f'There is no time zone "{zone[:60]}". Name one such as Europe/Amsterdam.')
    names = {day.strip().lower()[:3]: day for day in working_days}
    if unknown := [day for name, day in names.items() if name not in WEEKDAYS]:
        raise _invalid(f'"{unknown[0][:60]}" is none of {", ".join(WEEKDAYS)}.')
    if not names:
        raise _invalid("A week needs at least one working day.")
    region = holidays.strip().upper()
    if region and region not in regions():
        raise _invalid(
            f'No public holidays are known for "{holidays[:60]}". Name a country or a region by'
            " its ISO 3166 code, such as NL or DE-BY."
        )
    if len(days_off) > MOST_DAYS_OFF:
        raise _invalid(f"A calendar has at most {MOST_DAYS_OFF:,} days off of its own.")
    if distant := [day for day in days_off if not 1970 <= day.year <= _LAST_HOLIDAY_YEAR]:
        raise _invalid(f"The day off {distant[0]} is not from 1970 to {_LAST_HOLIDAY_YEAR}.")
    week = tuple(day for day in WEEKDAYS if day in names)
    return Calendar(known, week, region, tuple(sorted(set(days_off))))


@cache
def zone_names() -> dict[str, str]:
    """The IANA time zones, by their names in lower case."""
    return {name.lower(): name for name in sorted(available_timezones() - {"localtime"})}


@cache
def regions() -> frozenset[str]:
    from holidays import list_supported_countries  # only tenants with holidays need the library

    countries = list_supported_countries(include_aliases=False)
    parts = (f"{country}-{part}".upper() for country, known in countries.items() for part in known)
    return frozenset((*countries, *parts))


@lru_cache(maxsize=4096)
def _public_holidays(region: str, year: int) -> dict[date, str]:
    if not region:
        return {}
    from holidays import country_holidays

    country, _, part = region.partition("-")
    parts = {known.upper(): known for known in country_holidays(country).subdivisions}
    return dict(country_holidays(country, parts.get(part), year, language="en_US"))


@lru_cache(maxsize=4096)
def _lost_days(calendar: Calendar, year: int) -> list[int]:
    closed = (day for day in calendar.closed_days(year) if day.weekday() in _weekdays(calendar))
    return [day.toordinal() - _EPOCH_DAY for day in closed if day.year == year]


@lru_cache(maxsize=1024)
def _weekdays(calendar: Calendar) -> list[int]:
    return sorted(map(WEEKDAYS.index, calendar.working_days))


def _bounded(moment: int) -> int:
    return max(1, min(moment, LATEST))


def _invalid(message: str) -> Refusal:
    return Refusal(Cause.INVALID, message)
