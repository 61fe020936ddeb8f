"""A tenant's calendar."""

from datetime import date
from typing import Annotated

from msgspec import Meta

from marina.schemas.fields import Record, Request, Text, doc
from marina.schemas.operations import Mode, Resource, operation
from marina.schemas.scopes import READ

_ZONE = doc("An IANA time zone.", "Europe/Amsterdam")
_WEEK = doc("The days of the working week.", ["mon", "tue", "wed", "thu", "fri"])
_HOLIDAYS = doc("Whose public holidays count, by ISO 3166. Empty for none.", "NL", "DE-BY")
_DAYS_OFF = doc("The tenant's own days off.", ["2030-12-24"])


class ClosedDay(Record, frozen=True):
    day: date
    holiday: Annotated[str | None, doc("Its name. Null for a day off of the tenant's own.")]


class Calendar(Record, frozen=True):
    zone: Annotated[str, _ZONE]
    working_days: Annotated[list[str], _WEEK]
    holidays: Annotated[str, _HOLIDAYS]
    days_off: Annotated[list[date], _DAYS_OFF]
    closed: Annotated[list[ClosedDay], doc("The holidays and days off of one year.")]


class CalendarRead(Request, frozen=True):
    year: Annotated[int, Meta(ge=0, le=2100), doc("For `closed`. This year, by default.")] = 0


class CalendarChange(Request, frozen=True):
    zone: Annotated[Text | None, _ZONE] = None
    working_days: Annotated[list[Text] | None, _WEEK] = None
    holidays: Annotated[Text | None, _HOLIDAYS] = None
    days_off: Annotated[list[date] | None, _DAYS_OFF] = None


class Calendars(Resource[Mode]):
    get = operation(
        "GET /calendar", CalendarRead, Calendar, "Shows the tenant's calendar.", scope=READ
    )
    change = operation(
        "PATCH /calendar",
        CalendarChange,
        Calendar,
        "Changes the members that are given. Running timers and deadlines keep their times.",
    )
