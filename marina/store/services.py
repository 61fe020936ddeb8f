"""The YAWL services of all tenants together."""

from typing import NamedTuple

from sqlalchemy import Connection, case, select

from marina.store.destinations import Kind
from marina.store.tables import destinations, tenants
from marina.store.tenants import IS_RESTORED, TenantState


class Service(NamedTuple):
    id: int
    tenant_id: int
    url: str


def list_services(connection: Connection) -> dict[Service, TenantState]:
    """Returns each service that can log in, with the state of its tenant.

    A restored copy counts as suspended, since its services belong to the original.
    """
    state = case((IS_RESTORED, TenantState.SUSPENDED.value), else_=tenants.c.state)
    rows = connection.execute(
        select(destinations.c.id, destinations.c.tenant_id, destinations.c.url, state)
        .join(tenants, tenants.c.id == destinations.c.tenant_id)
        .where(destinations.c.kind == Kind.SERVICE.value, destinations.c.secret != "")
    )
    return {Service(*service): TenantState(state) for *service, state in rows}
