"""Lists and exports a tenant's audit log."""

import contextlib
from collections.abc import AsyncIterator

from marina.core.refusals import Refusal
from marina.core.times import as_datetime, as_datetime_or_none
from marina.schemas.audit import AuditEntry
from marina.store import audit_search
from marina.store.audit import TenantAuditEntry
from marina.store.audit_search import AuditFilter as AuditFilter
from marina_router.routing.router import Tenant
from marina_router.services.search import PAGE_SIZE, Page, page_of, position_of

_ROWS_AT_ONCE = 1000


async def find_entries(
    tenant: Tenant, wanted: AuditFilter, cursor: str = "", limit: int = PAGE_SIZE
) -> Page[TenantAuditEntry]:
    if not cursor:
        with contextlib.suppress(Refusal):  # a full disk leaves the log readable
            await tenant.router.audit.flush()
    rows = await tenant.read(audit_search.find_entries, wanted, position_of(cursor), limit + 1)
    return page_of(rows, limit, lambda row: (row.at, row.id))


async def all_entries(tenant: Tenant, wanted: AuditFilter) -> AsyncIterator[list[TenantAuditEntry]]:
    cursor = ""
    while True:
        page = await find_entries(tenant, wanted, cursor, _ROWS_AT_ONCE)
        yield page.rows
        if not (cursor := page.cursor):
            return


def shown(entry: TenantAuditEntry) -> AuditEntry:
    return AuditEntry(
        id=str(entry.id),
        at=as_datetime(entry.at),
        kind=entry.kind,
        action=entry.action,
        outcome=entry.outcome,
        actor=entry.actor,
        via=entry.via,
        address=entry.address,
        subject=entry.subject,
        case=str(entry.case_number) if entry.case_number else None,
        details=entry.details,
        times=entry.times,
        last_at=as_datetime_or_none(entry.last_at if entry.times > 1 else 0),
    )
