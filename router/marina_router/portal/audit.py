"""The audit log, for administrators."""

import asyncio
from typing import Any, Literal

from fastapi import APIRouter, Response

from marina.core.refusals import Cause, Refusal
from marina.web.pages.downloads import spreadsheet
from marina.web.pages.formats import iso
from marina_router.portal.cases import MOST_EXPORTED, midnight
from marina_router.portal.request_context import SITE, Administrator, RequestContext
from marina_router.services.audit_search import AuditFilter, all_entries, find_entries
from marina_router.services.cases import whole_case
from marina_router.services.search import Page

routes = APIRouter(prefix="/settings/audit")

_COLUMNS = ("at", "kind", "actor", "via", "address", "action", "subject", "case", "outcome")


def _described(details: dict[str, Any]) -> str:
    def text(value: Any) -> str:
        if isinstance(value, list):
            return ", ".join(map(text, value))
        return f"({_described(value)})" if isinstance(value, dict) else str(value)

    return "; ".join(f"{name}: {text(value)}" for name, value in details.items())


SITE.templates.filters["audit_details"] = _described


def _wanted(context: RequestContext) -> AuditFilter:
    asked, calendar = context.request.query_params, context.tenant.record.settings.calendar
    kind, actor, action, subject, case = (
        asked.get(name, "").replace("\0", "").strip()
        for name in ("kind", "actor", "action", "subject", "case")
    )
    since = midnight(calendar, asked.get("from", ""))
    until = midnight(calendar, asked.get("until", ""), days_later=1)
    return AuditFilter(kind, actor, action, subject, whole_case(case) if case else 0, since, until)


@routes.get("")
async def audit_log(context: Administrator, after: str = "") -> Response:
    try:
        page, refusal = await find_entries(context.tenant, _wanted(context), after), None
    except Refusal as refused:
        page, refusal = Page([], ""), refused
    days = context.tenant.record.settings.keep_audit_days
    return context.page("audit.html", refusal, page=page, days=days)


@routes.get("/export")
async def export(context: Administrator, format: Literal["csv", "xlsx"] = "csv") -> Response:
    rows: list[tuple[object, ...]] = []
    async with context.tenant.traffic.lists:
        async for entries in all_entries(context.tenant, _wanted(context)):
            rows += (
                (
                    *(iso(one.at), str(one.kind), one.actor, one.via, one.address),
                    *(one.action, one.subject, one.case_number or "", str(one.outcome)),
                    *(one.times, _described(one.details)),
                )
                for one in entries
            )
            if len(rows) > MOST_EXPORTED:
                message = f"An export holds {MOST_EXPORTED:,} entries. Narrow the search."
                raise Refusal(Cause.LIMIT, message)
        columns = (*_COLUMNS, "times", "details")
        return await asyncio.to_thread(spreadsheet, f"audit.{format}", columns, rows)
