"""The YAWL services of all tenants together."""

from sqlalchemy import Connection, select

from store.destinations import Kind
from store.tables import destinations, tenants
from store.tenants import TenantState


def list_service_urls(connection: Connection) -> set[tuple[int, str]]:
    """The id and URL of each service that can log in."""
    rows = connection.execute(
        select(destinations.c.id, destinations.c.url)
        .join(tenants, tenants.c.id == destinations.c.tenant_id)
        .where(destinations.c.kind == Kind.SERVICE.value, destinations.c.secret != "")
        .where(tenants.c.state == TenantState.ACTIVE.value)
    )
    return {(row.id, row.url) for row in rows}
