"""The settings that a tenant may change itself."""

from typing import Any

from marina.store.tenants import change_settings
from marina_router.routing.router import Tenant


async def change(tenant: Tenant, changes: dict[str, Any]) -> None:
    await tenant.change(lambda connection, id: change_settings(connection, id, **changes))
