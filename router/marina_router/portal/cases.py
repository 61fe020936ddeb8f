"""Searching cases, and the list of incidents."""

import asyncio
import re

from fastapi import APIRouter, Response
from msgspec.structs import replace

from marina.core.calendars import Calendar
from marina.core.refusals import Cause, Refusal
from marina.core.times import DAY, read_moment
from marina.web.pages import spreadsheet
from marina.web.pages.formats import iso
from marina_router.portal.calendar import read_day
from marina_router.portal.models import model_filter, model_options
from marina_router.portal.request_context import Administrator, RequestContext, title_of
from marina_router.services.bulk.jobs import all_found
from marina_router.services.records import STATES, CaseFilter, CaseRow, SpecificationRecord
from marina_router.services.search import find_cases, find_incidents
from marina_router.services.specifications import record_of

routes = APIRouter(prefix="/cases")

MOST_EXPORTED = 100_000


async def _wanted(context: RequestContext) -> CaseFilter:
    asked, calendar = context.request.query_params, context.tenant.record.settings.calendar
    return CaseFilter(
        specifications=await model_filter(context, asked.get("model", "")),
        states=(asked["state"],) if asked.get("state") else (),
        reference=asked.get("q", "").strip(),
        started_from=_midnight(calendar, asked.get("from", "")),
        started_before=_midnight(calendar, asked.get("until", ""), days_later=1),
        overdue=bool(asked.get("overdue")) or None,
    )


def _midnight(calendar: Calendar, day: str, days_later: int = 0) -> int:
    if not day:
        return 0
    return calendar.from_wall(read_moment(read_day(day).isoformat()) + days_later * DAY)


async def _by_number(context: RequestContext, wanted: CaseFilter) -> list[CaseRow]:
    """The case whose number was typed in place of a reference, if it fits the other filters."""
    if not re.fullmatch("[0-9]{1,15}", wanted.reference) or not int(wanted.reference):
        return []
    numbered = replace(wanted, number=int(wanted.reference), reference="")
    return (await find_cases(context.tenant, numbered)).rows


async def all_matching(context: RequestContext) -> list[CaseRow]:
    """All the cases that the search in the page's address finds."""
    wanted = await _wanted(context)
    found = await _by_number(context, wanted) + await all_found(context.tenant, wanted)
    return list(dict.fromkeys(found))


async def _records(context: RequestContext, ids: set[int]) -> dict[int, SpecificationRecord]:
    return {id: await record_of(context.tenant, id) for id in ids}


@routes.get("")
async def search(context: Administrator, after: str = "") -> Response:
    wanted = await _wanted(context)
    page = await find_cases(context.tenant, wanted, after)
    numbered = [] if after else await _by_number(context, wanted)
    rows = list(dict.fromkeys(numbered + page.rows))
    return context.page(
        "cases.html",
        rows=rows,
        cursor=page.cursor,
        records=await _records(context, {row.specification_id for row in rows}),
        models=model_options(context),
        states=[("", "Any"), *((state, state.capitalize()) for state in STATES)],
    )


@routes.get("/export")
async def export(context: Administrator) -> Response:
    async with context.tenant.traffic.lists:
        return await _spreadsheet(context)


async def _spreadsheet(context: RequestContext) -> Response:
    wanted, cursor = await _wanted(context), ""
    found = await _by_number(context, wanted)
    while True:
        page = await find_cases(context.tenant, wanted, cursor, 1000)
        found += page.rows
        if not (cursor := page.cursor):
            break
        if len(found) >= MOST_EXPORTED:
            raise Refusal(
                Cause.LIMIT, f"An export holds {MOST_EXPORTED:,} cases. Narrow the search."
            )
    records = await _records(context, {row.specification_id for row in found})
    models = {id: (title_of(record), record.version) for id, record in records.items()}
    rows = (
        (
            r.number,
            r.reference,
            *models[r.specification_id],
            r.state,
            iso(r.started_at),
            iso(r.ended_at),
            iso(r.due_at),
        )
        for r in dict.fromkeys(found)
    )
    columns = ["case", "reference", "model", "version", "state", "started", "ended", "due"]
    return await asyncio.to_thread(spreadsheet, "cases.csv", columns, rows)


@routes.get("/incidents")
async def incidents(context: Administrator, after: str = "") -> Response:
    page = await find_incidents(context.tenant, cursor=after)
    records = await _records(context, {row.specification_id for row in page.rows})
    return context.page("incidents.html", page=page, records=records)
