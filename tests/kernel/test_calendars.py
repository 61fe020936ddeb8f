"""Time zones, working weeks and holidays."""

import random
from datetime import date, datetime, timedelta

import pytest

from marina.core.calendars import WEEKDAYS, Calendar, checked_calendar
from marina.core.refusals import Refusal
from tests.kernel.driver import DAY, HOUR, MONDAY

AMSTERDAM, NEW_YORK = Calendar("Europe/Amsterdam", holidays="NL"), Calendar("America/New_York")


def moment(text):
    return int(datetime.fromisoformat(text).timestamp() * 1000)


@pytest.mark.parametrize(
    ("calendar", "start", "duration", "end"),
    [
        (AMSTERDAM, "2027-03-27T09:00+01:00", "P1D", "2027-03-28T09:00+02:00"),
        (AMSTERDAM, "2027-03-27T09:00+01:00", "PT24H", "2027-03-28T10:00+02:00"),
        (AMSTERDAM, "2027-03-27T02:30+01:00", "P1D", "2027-03-28T03:30+02:00"),
        (AMSTERDAM, "2027-10-30T09:00+02:00", "P1D", "2027-10-31T09:00+01:00"),
        (AMSTERDAM, "2027-10-31T02:30+01:00", "PT1M", "2027-10-31T02:31+01:00"),
        (AMSTERDAM, "2027-03-01T00:30+01:00", "P1M", "2027-04-01T00:30+02:00"),
        (AMSTERDAM, "2027-11-01T09:00+01:00", "-P2D", "2027-10-30T09:00+02:00"),
        (NEW_YORK, "2027-03-13T22:00-05:00", "P1DT1H", "2027-03-14T23:00-04:00"),
        (NEW_YORK, "2027-11-06T22:00-04:00", "P1D", "2027-11-07T22:00-05:00"),
    ],
)
def test_days_follow_the_local_clock_and_hours_elapse(calendar, start, duration, end):
    assert calendar.after(moment(start), duration) == moment(end)


@pytest.mark.parametrize(
    ("calendar", "start", "end"),
    [
        (AMSTERDAM, "2027-04-26T09:00+02:00", "2027-04-28T09:00+02:00"),  # King's Day
        (AMSTERDAM, "2027-03-25T09:00+01:00", "2027-03-30T09:00+02:00"),  # Easter, and summer time
        (AMSTERDAM, "2027-01-11T00:30+01:00", "2027-01-12T00:30+01:00"),  # Sunday in UTC
        (NEW_YORK, "2027-11-05T22:00-04:00", "2027-11-08T22:00-05:00"),  # Saturday in UTC
        (Calendar("Asia/Riyadh", ("sun", "thu")), "2027-01-07T09:00+03", "2027-01-10T09:00+03"),
    ],
)
def test_a_working_day_skips_weekends_and_holidays(calendar, start, end):
    assert calendar.after(moment(start), "P1D", working=True) == moment(end)


def test_a_time_without_a_zone_is_local():
    assert AMSTERDAM.read("2027-07-01 09:00") == moment("2027-07-01T07:00Z")
    assert NEW_YORK.read("2027-01-05") == moment("2027-01-05T05:00Z")
    assert NEW_YORK.read("2027-01-05T09:00Z") == NEW_YORK.read(str(MONDAY + 33 * HOUR))


def test_working_time_agrees_with_counting_hours():
    chance = random.Random(16)
    for _ in range(150):
        week = chance.sample(WEEKDAYS, chance.randint(1, 7))
        off = [date(2027, 1, 4) + timedelta(chance.randrange(40)) for _ in range(15)]
        calendar = checked_calendar("asia/tokyo", week, "", off)
        start = end = MONDAY + chance.randrange(20 * 24) * HOUR
        span = left = chance.randrange(1, 8 * 24) * HOUR
        while True:
            day = calendar.local(end).date()
            working = WEEKDAYS[day.weekday()] in week and day not in off
            if working and not left:
                break
            end, left = end + HOUR, left - HOUR * working
        assert calendar.after_working_time(start, span) == end
        assert calendar.working_time(start, end) == span


def test_a_region_has_its_own_holidays():
    bavaria = checked_calendar("Europe/Berlin", ["Monday", "Wed"], "de-by", [])
    assert bavaria.closed_days(2027)[date(2027, 1, 6)] == "Epiphany"
    assert bavaria.working_time(MONDAY - HOUR, MONDAY + 6 * DAY) == DAY


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (("../etc", ["mon"], "", []), "no time zone"),
        (("UTC", [], "", []), "at least one"),
        (("UTC", ["ma"], "", []), "none of mon"),
        (("UTC", ["mon"], "Holland", []), "ISO 3166"),
    ],
)
def test_a_faulty_calendar_is_refused_with_its_cause(given, cause):
    with pytest.raises(Refusal, match=cause):
        checked_calendar(*given)
