"""Handlers that list and export the tenant's audit log."""

from collections.abc import AsyncIterator

from fastapi import Response
from fastapi.responses import StreamingResponse

from marina.core.times import milliseconds_of
from marina.schemas.audit import JSON_LINES, AuditEntry, AuditFilters, AuditLog
from marina.schemas.fields import Page
from marina.web.json_encoding import encode
from marina_router.rest.calls import INERT, Call
from marina_router.rest.routing import Routes
from marina_router.services.audit_search import AuditFilter, all_entries, find_entries, shown
from marina_router.services.cases import whole_case

api = Routes("Audit log")


def _wanted(asked: AuditFilters) -> AuditFilter:
    texts = (asked.kind or "", asked.actor, asked.action, asked.subject)
    number = whole_case(str(asked.case)) if asked.case else 0
    return AuditFilter(*texts, number, milliseconds_of(asked.since), milliseconds_of(asked.before))


@api.serves(AuditLog.list)
async def list_audit_entries(call: Call, asked: AuditFilters) -> Page[AuditEntry]:
    page = await find_entries(call.tenant, _wanted(asked), call.paging.cursor, call.paging.limit)
    return Page([shown(one) for one in page.rows], page.cursor or None)


@api.serves(AuditLog.export)
async def export_audit_log(call: Call, asked: AuditFilters) -> Response:
    async def lines(wanted: AuditFilter) -> AsyncIterator[bytes]:
        async for entries in all_entries(call.tenant, wanted):
            yield b"".join(encode(shown(one)) + b"\n" for one in entries)

    return StreamingResponse(lines(_wanted(asked)), headers=INERT, media_type=JSON_LINES)
