"""Searching cases, and the list of incidents."""

import asyncio
import re
from typing import Literal

from fastapi import APIRouter, Response
from msgspec.structs import replace

from marina.core.calendars import Calendar
from marina.core.refusals import Cause, Refusal
from marina.core.search_terms import parse_typed
from marina.core.times import DAY, read_moment
from marina.core.versions import version_order
from marina.web.languages import translated
from marina.web.pages import spreadsheet
from marina.web.pages.formats import iso
from marina_router.portal.calendar import read_day
from marina_router.portal.models import model_options
from marina_router.portal.request_context import Administrator, Reader, RequestContext, title_of
from marina_router.services.bulk.jobs import all_found
from marina_router.services.records import STATES, CaseFilter, CaseRow, SpecificationRecord
from marina_router.services.rights import ALL_MODELS, Right, allowed_specifications, models_of
from marina_router.services.search import Page, find_cases, find_incidents, specification_ids
from marina_router.services.specifications import all_uploads, record_of

routes = APIRouter(prefix="/cases")

MOST_EXPORTED = 100_000


async def _wanted(context: RequestContext) -> CaseFilter:
    """The search in the page's address, less what is typed in its box."""
    asked, calendar = context.request.query_params, context.tenant.record.settings.calendar
    model, tenant = asked.get("model", ""), context.tenant
    chosen = await specification_ids(tenant, model, asked.get("version", "")) if model else None
    return CaseFilter(
        specifications=await allowed_specifications(tenant, context.person, Right.LOOK_UP, chosen),
        states=(asked["state"],) if asked.get("state") else (),
        started_from=midnight(calendar, asked.get("from", "")),
        started_before=midnight(calendar, asked.get("until", ""), days_later=1),
        overdue=bool(asked.get("overdue")) or None,
    )


def midnight(calendar: Calendar, day: str, days_later: int = 0) -> int:
    if not day:
        return 0
    return calendar.from_wall(read_moment(read_day(day).isoformat()) + days_later * DAY)


def _typed(context: RequestContext) -> str:
    return context.request.query_params.get("q", "").strip()


def _with_typed(context: RequestContext, wanted: CaseFilter) -> CaseFilter:
    return replace(wanted, content=parse_typed(_typed(context)))


async def _exact(context: RequestContext, wanted: CaseFilter) -> list[CaseRow]:
    """The cases whose number or whole reference was typed. They come first, and need no index."""
    typed, found = _typed(context), []
    if re.fullmatch("[0-9]{1,15}", typed) and int(typed):
        found += (await find_cases(context.tenant, replace(wanted, number=int(typed)))).rows
    if typed:
        found += (await find_cases(context.tenant, replace(wanted, reference=typed))).rows
    return found


async def all_matching(context: RequestContext) -> list[CaseRow]:
    """All the cases that the search in the page's address finds."""
    wanted = await _wanted(context)
    found = await _exact(context, wanted)
    found += await all_found(context.tenant, _with_typed(context, wanted))
    return list(dict.fromkeys(found))


async def _records(context: RequestContext, ids: set[int]) -> dict[int, SpecificationRecord]:
    return {id: await record_of(context.tenant, id) for id in ids}


async def _versions(context: RequestContext) -> list[tuple[str, str]]:
    """The versions of the chosen model, the highest first."""
    asked, tenant = context.request.query_params, context.tenant
    if not (model := asked.get("model")):
        return []
    ids = await specification_ids(tenant, model)
    visible = await allowed_specifications(tenant, context.person, Right.LOOK_UP, ids) or ()
    known = {one.version for one in await all_uploads(tenant) if one.id in visible}
    versions = sorted(known, key=version_order, reverse=True)
    return [
        (one, one or translated("Any"))
        for one in dict.fromkeys(["", *versions, asked.get("version", "")])
    ]


@routes.get("")
async def search(context: Reader, after: str = "") -> Response:
    wanted, refusal = await _wanted(context), None
    try:
        page = await find_cases(context.tenant, _with_typed(context, wanted), after)
    except Refusal as refused:
        page, refusal = Page([], ""), refused
    exact = await _exact(context, wanted)
    rows = [row for row in page.rows if row not in exact]
    rows = rows if after else [*dict.fromkeys(exact), *rows]
    models = models_of(context.organisation, context.person, Right.LOOK_UP)
    return context.page(
        "cases.html",
        refusal,
        rows=rows,
        cursor=page.cursor,
        records=await _records(context, {row.specification_id for row in rows}),
        models=[
            one for one in model_options(context) if ALL_MODELS in models or one[0] in {"", *models}
        ],
        versions=await _versions(context),
        states=[
            ("", translated("Any")),
            *((state, translated(state.capitalize())) for state in STATES),
        ],
    )


@routes.get("/export")
async def export(context: Reader, format: Literal["csv", "xlsx"] = "csv") -> Response:
    async with context.tenant.traffic.lists:
        return await _spreadsheet(context, f"cases.{format}")


async def _spreadsheet(context: RequestContext, name: str) -> Response:
    wanted, cursor = await _wanted(context), ""
    found, wanted = await _exact(context, wanted), _with_typed(context, wanted)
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
    return await asyncio.to_thread(spreadsheet, name, columns, rows)


@routes.get("/incidents")
async def incidents(context: Administrator, after: str = "") -> Response:
    page = await find_incidents(context.tenant, cursor=after)
    records = await _records(context, {row.specification_id for row in page.rows})
    specs = {id: await context.tenant.model(id) for id in records}
    return context.page("incidents.html", page=page, records=records, specs=specs)
