"""The settings that a tenant may change itself."""

from typing import Any

from msgspec.structs import asdict
from sqlalchemy import Connection

from marina.core.calendars import Calendar, checked_calendar
from marina.store.storage import read_storage
from marina.store.tenants import change_settings, read_tenant
from marina_router.routing.router import Tenant
from marina_router.services import audit


async def change(tenant: Tenant, changes: dict[str, Any]) -> None:
    def write(connection: Connection, tenant_id: int) -> None:
        change_settings(connection, tenant_id, **changes)
        plain = {name: one for name, one in changes.items() if isinstance(one, str | int | None)}
        audit.record(
            connection, tenant_id, "settings.change", **dict.fromkeys(changes, "set") | plain
        )

    await tenant.change(write)


def change_calendar(connection: Connection, tenant_id: int, changes: dict[str, Any]) -> Calendar:
    """Changes the given fields of the calendar, within `Tenant.change`."""
    stored = read_tenant(connection, tenant_id).settings.calendar
    calendar = checked_calendar(**asdict(stored) | changes)
    change_settings(connection, tenant_id, calendar=calendar)
    audit.record(connection, tenant_id, "calendar.change", set=list(changes))
    return calendar


async def storage_used(tenant: Tenant) -> int:
    """The bytes that count against the tenant's storage quota."""
    return (await tenant.router.read(read_storage, [tenant.id])).get(tenant.id, 0)
