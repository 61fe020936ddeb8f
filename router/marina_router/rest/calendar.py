"""Handlers for the tenant's calendar."""

from msgspec.structs import asdict

from marina.core import calendars
from marina.runtime.background import now_ms
from marina.schemas.calendar import Calendar, CalendarChange, CalendarRead, Calendars, ClosedDay
from marina_router.rest.calls import Call
from marina_router.rest.routing import Routes
from marina_router.services.tenant_settings import change_calendar

api = Routes("Calendar")


def _shown(calendar: calendars.Calendar, year: int = 0) -> Calendar:
    closed = calendar.closed_days(year or calendar.local(now_ms()).year)
    return Calendar(
        calendar.zone,
        list(calendar.working_days),
        calendar.holidays,
        list(calendar.days_off),
        [ClosedDay(day, name or None) for day, name in closed.items()],
    )


@api.serves(Calendars.get)
async def get_calendar(call: Call, asked: CalendarRead) -> Calendar:
    return _shown(call.tenant.record.settings.calendar, asked.year)


@api.serves(Calendars.change)
async def patch_calendar(call: Call, asked: CalendarChange) -> Calendar:
    changes = {name: value for name, value in asdict(asked).items() if value is not None}
    return await call.change(lambda c, tenant_id: _shown(change_calendar(c, tenant_id, changes)))
