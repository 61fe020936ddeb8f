"""The stored soundness verdicts of specifications."""

from typing import Any

from sqlalchemy import Connection, select, update

from marina.store.tables import specifications


def known_verdicts(connection: Connection, tenant_id: int, digest: str) -> list[tuple[int, Any]]:
    """Lists the tenant's verdicts on files with this digest, by position, the oldest first."""
    table = specifications.c
    query = select(table.position, table.verdict).where(
        table.tenant_id == tenant_id, table.digest == digest, table.verdict.is_not(None)
    )
    rows = connection.execute(query.order_by(table.id))
    return [(row.position, row.verdict) for row in rows if row.verdict]  # JSON has a null too


def write_verdict(connection: Connection, specification_id: int, verdict: Any) -> None:
    connection.execute(
        update(specifications)
        .where(specifications.c.id == specification_id)
        .values(verdict=verdict)
    )


def with_verdict(connection: Connection, tenant_id: int, verdict: str) -> set[int]:
    """Returns the ids of the tenant's loaded specifications that have this verdict."""
    table = specifications.c
    query = select(table.id).where(table.tenant_id == tenant_id, table.unloaded_at == 0)
    return set(connection.scalars(query.where(table.verdict["verdict"].as_string() == verdict)))
