"""The operators' audit log. It has no `tenant_id`, so that it outlives the tenants it names."""

from typing import Any

from msgspec import Struct
from sqlalchemy import JSON, Column, Connection, Index, Table, insert, select

from marina.store.schema import DatabaseNow, fetch_all, identity, metadata, number, string

audit = Table(
    "audit",
    metadata,
    identity(),
    number("at"),
    string("actor"),
    string("action"),
    string("subject"),
    Column("details", JSON, nullable=False),
    Index("audit_by_subject", "subject", "id"),
    sqlite_autoincrement=True,
)


class AuditEntry(Struct, frozen=True):
    actor: str
    action: str  # such as "tenant.suspend"
    subject: str  # such as "tenant/ede"
    details: dict[str, Any] = {}  # never a secret
    id: int = 0
    at: int = 0


def record_audit_entry(connection: Connection, audit_entry: AuditEntry) -> None:
    row = {name: getattr(audit_entry, name) for name in ("actor", "action", "subject", "details")}
    connection.execute(insert(audit).values(at=DatabaseNow(), **row))


def list_audit_entries(
    connection: Connection, subject: str, before: int, limit: int
) -> list[AuditEntry]:
    """Lists a page of the log, the newest first."""
    query = select(audit).order_by(audit.c.id.desc()).limit(limit)
    if subject:
        query = query.where(audit.c.subject == subject)
    if before:
        query = query.where(audit.c.id < before)
    return fetch_all(connection, AuditEntry, query)
