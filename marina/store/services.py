"""The YAWL services of all tenants together."""

from typing import NamedTuple

from sqlalchemy import Connection, select

from marina.store.destinations import Kind
from marina.store.tables import destinations, tenants
from marina.store.tenants import TenantState


class Service(NamedTuple):
    id: int
    tenant_id: int
    url: str


def list_services(connection: Connection) -> dict[Service, TenantState]:
    """Returns each service that can log in, with the state of its tenant."""
    rows = connection.execute(
        select(destinations.c.id, destinations.c.tenant_id, destinations.c.url, tenants.c.state)
        .join(tenants, tenants.c.id == destinations.c.tenant_id)
        .where(destinations.c.kind == Kind.SERVICE.value, destinations.c.secret != "")
    )
    return {Service(*service): TenantState(state) for *service, state in rows}
