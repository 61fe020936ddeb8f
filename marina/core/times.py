"""Reads XSD dates, times and durations, and converts moments.

A moment is milliseconds since 1970, UTC.
"""

import re
from datetime import UTC, datetime, timedelta

import isodate

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
DAY = 86_400_000
LATEST = (datetime(9999, 1, 1, tzinfo=UTC) - _EPOCH) // _MILLISECOND

_MILLISECONDS = re.compile(r"[+-]?[0-9]{1,19}")
# xs:date and xs:dateTime, and as people type them: with a space, or without seconds.
_DATE_TIME = re.compile(
    r"(?P<year>-?\d{4,19})-(?P<day>\d\d-\d\d)"
    r"(?:[T ](?P<hour>\d\d)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<part>\d+))?)?)?)?"
    r"(?P<zone>Z|[+-]\d\d(?::?[0-5]\d)?)?",
    re.ASCII | re.IGNORECASE,
)


def read_moment(text: str) -> int:
    """A date (its first moment), a date and time, or milliseconds. UTC unless it names a zone.

    Raises ValueError. The result is at least 1 and at most LATEST.
    """
    moment = int(text) if _MILLISECONDS.fullmatch(text) else _read_date_time(text)
    return max(1, min(moment, LATEST))


def has_zone(text: str) -> bool:
    """Whether what `read_moment` accepts means the same in every time zone."""
    found = _DATE_TIME.fullmatch(text)
    return found is None or bool(found["zone"])


def as_datetime(moment: int) -> datetime:
    return _EPOCH + moment * _MILLISECOND


def as_datetime_or_none(moment: int) -> datetime | None:
    return as_datetime(moment) if moment else None


def milliseconds_of(time: datetime | None) -> int:
    """Converts a time to a moment. 0 means no time, so times before 1970 become 1."""
    return max(1, (time - _EPOCH) // _MILLISECOND) if time else 0


def _read_date_time(text: str) -> int:
    found = _DATE_TIME.fullmatch(text)
    if found is None:
        raise ValueError(f'"{text[:60]}" is none of these')
    year, hour, minute, second = (int(found[n] or 0) for n in ("year", "hour", "minute", "second"))
    # Python knows only the years 1 to 9999, but the calendar repeats every 400 years.
    cycles, year = divmod(year - 2000, 400)
    part, zone = found["part"] or "", (found["zone"] or "Z").upper()
    end_of_day = hour == 24 and not (minute or second or part.strip("0"))
    time = f"{0 if end_of_day else hour:02}:{minute:02}:{second:02}.{part[:3]:0<3}"
    try:
        moment = datetime.fromisoformat(f"{2000 + year}-{found['day']}T{time}{zone}")
    except ValueError:
        raise ValueError(f'there is no "{text[:60]}"') from None
    return (moment - _EPOCH) // _MILLISECOND + (cycles * 146_097 + end_of_day) * DAY


def length_of(duration: str, start: int) -> int:
    """In milliseconds, which for months and years depend on the start."""
    # XSD 1.1 allows `PT.5S` and `PT5.S`.
    padded = re.sub(r"(?<=[THM])\.", "0.", duration).replace(".S", "S")
    begin = as_datetime(start)
    length: int = (begin + isodate.parse_duration(padded) - begin) // _MILLISECOND
    return length
