"""Reads a tenant's audit log, and deletes what is too old or too much."""

from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, delete, func, literal_column, select, tuple_

from marina.store.audit import Kind, TenantAuditEntry, record, tenant_audit
from marina.store.schema import fetch_all
from marina.store.tables import tenants
from marina.store.tenants import KEEP_AUDIT_DAYS, TenantState

MOST_OF_A_KIND = 1_000_000
_entries = tenant_audit.c
_NEWEST_FIRST = (_entries.at.desc(), _entries.id.desc())


class AuditFilter(Struct, frozen=True):
    kind: str = ""
    actor: str = ""  # a part of the name, in either case
    action: str = ""  # "key.create", or "key" for all about keys
    subject: str = ""
    case_number: int = 0
    since: int = 0
    until: int = 0


def find_entries(
    connection: Connection,
    tenant_id: int,
    wanted: AuditFilter,
    before: tuple[int, int] | None,
    limit: int,
) -> list[TenantAuditEntry]:
    """Lists a page of the log, the newest first."""
    query = select(tenant_audit).where(_entries.tenant_id == tenant_id)
    if wanted.actor:
        query = query.where(_entries.actor.icontains(wanted.actor, autoescape=True))
    if action := wanted.action:
        of_group = _entries.action.startswith(f"{action}.", autoescape=True)
        query = query.where((_entries.action == action) | of_group)
    if wanted.subject:
        query = query.where(_entries.subject == wanted.subject)
    if wanted.since:
        query = query.where(_entries.at >= wanted.since)
    if wanted.until:
        query = query.where(_entries.at < wanted.until)
    if before:
        query = query.where(_entries.at <= before[0], tuple_(_entries.at, _entries.id) < before)
    if wanted.case_number:  # its index needs its condition spelt out, and no other to choose from
        indexed: ColumnElement[bool] = _entries.case_number > literal_column("0")
        if connection.dialect.name == "sqlite":  # which would otherwise scan that whole range
            indexed = func.likely(indexed)
        query = query.where(_entries.case_number == wanted.case_number, indexed)
        queries = [query.where(_entries.kind + "" == wanted.kind) if wanted.kind else query]
    else:  # the index has each kind in order
        queries = [query.where(_entries.kind == kind) for kind in Kind if wanted.kind in ("", kind)]
    found = (
        entry
        for one in queries
        for entry in fetch_all(
            connection, TenantAuditEntry, one.order_by(*_NEWEST_FIRST).limit(limit)
        )
    )
    return sorted(found, key=lambda entry: (entry.at, entry.id), reverse=True)[:limit]


def list_audit_retentions(connection: Connection) -> dict[int, int]:
    """Returns the days for which each tenant's entries are kept."""
    query = select(tenants.c.id, tenants.c.settings["keep_audit_days"])
    kept = connection.execute(query.where(tenants.c.state != TenantState.REMOVED))
    return {tenant_id: days or KEEP_AUDIT_DAYS for tenant_id, days in kept}


def has_older(connection: Connection, tenant_id: int, kind: Kind, before: int) -> bool:
    theirs = select(_entries.id).where(_entries.tenant_id == tenant_id, _entries.kind == kind)
    return connection.scalar(theirs.where(_entries.at < before).limit(1)) is not None


def count_excess(connection: Connection, tenant_id: int, kind: Kind, most: int) -> int:
    theirs = select(func.count()).where(_entries.tenant_id == tenant_id, _entries.kind == kind)
    return max(0, (connection.scalar(theirs) or 0) - most)


def delete_oldest(
    connection: Connection, tenant_id: int, kind: Kind, limit: int, before: int | None = None
) -> int:
    """Deletes a kind's oldest entries. Without `before` that is early, and is itself recorded."""
    oldest = select(_entries.id).where(_entries.tenant_id == tenant_id, _entries.kind == kind)
    if before is not None:
        oldest = oldest.where(_entries.at < before)
    oldest = oldest.order_by(_entries.at, _entries.id).limit(limit)
    deleted = connection.execute(delete(tenant_audit).where(_entries.id.in_(oldest))).rowcount
    if deleted and before is None:
        record(connection, tenant_id, "audit.trim", kind=kind.value, entries=deleted)
    return deleted
