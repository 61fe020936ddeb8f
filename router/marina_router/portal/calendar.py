"""The page on which a tenant sets its calendar."""

import re
from datetime import date
from typing import Any

from fastapi import APIRouter, Response

from marina.core.calendars import WEEKDAYS, zone_names
from marina.core.refusals import Cause, Refusal
from marina.runtime.background import now_ms
from marina.web.pages import merge, seen_in, text_of
from marina_router.portal.request_context import Administrator, RequestContext
from marina_router.services.tenant_settings import change_calendar

routes = APIRouter(prefix="/settings/calendar")

_LABELS = {"zone": "Time zone", "holidays": "Public holidays", "days_off": "Own days off"}


def read_day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise Refusal(Cause.INVALID, f'"{text[:40]}" is not a date such as 2030-12-31.') from None


def _stored(context: RequestContext) -> dict[str, Any]:
    calendar = context.tenant.record.settings.calendar
    return {
        "zone": calendar.zone,
        "working_days": list(calendar.working_days),
        "holidays": calendar.holidays,
        "days_off": [day.isoformat() for day in calendar.days_off],
    }


def _page(
    context: RequestContext, typed: dict[str, Any], refusal: Refusal | None = None
) -> Response:
    calendar = context.tenant.record.settings.calendar
    today = calendar.local(now_ms()).date()
    closed = calendar.closed_days(today.year) | calendar.closed_days(today.year + 1)
    return context.page(
        "calendar.html",
        refusal,
        typed=typed,
        seen=_stored(context),
        zones=[(name, name.replace("_", " ")) for name in zone_names().values()],
        weekdays=WEEKDAYS,
        closed={day: name for day, name in closed.items() if 0 <= (day - today).days <= 365},
    )


@routes.get("")
async def show(context: Administrator) -> Response:
    return _page(context, _stored(context))


@routes.post("")
async def save(context: Administrator) -> Response:
    form = await context.posted()
    typed = {
        "zone": text_of(form, "zone"),
        "working_days": [day for day in WEEKDAYS if day in form.getlist("working_days")],
        "holidays": text_of(form, "holidays").strip().upper(),
        "days_off": re.findall(r"[^\s,;]+", text_of(form, "days_off")),
    }
    merged = merge(seen_in(form), typed, _stored(context))
    changes = merged.changes
    try:
        merged.check(_LABELS)
        if "days_off" in changes:
            changes["days_off"] = [read_day(text) for text in changes["days_off"]]
        await context.unchanged_tenant.change(change_calendar, changes)
    except Refusal as refusal:
        return _page(context, merged.values, refusal)
    return context.redirect("/settings/calendar", "The calendar is saved.")
