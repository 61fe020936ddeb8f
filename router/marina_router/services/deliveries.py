"""Which of a tenant's destinations fail, as the engines have last reported."""

import msgspec

from marina.runtime.metrics import FailingDelivery
from marina.store.fleet import SILENT_MS, list_engines
from marina_router.routing.router import Tenant


async def failing_destinations(tenant: Tenant) -> dict[int, FailingDelivery]:
    """The oldest failure of each destination that fails, by its id."""
    reported = [
        msgspec.convert(one, FailingDelivery)
        for engine in await tenant.router.read(list_engines, True)
        if engine.metrics and engine.silent_ms <= SILENT_MS
        for one in engine.metrics.get("failing", ())
    ]
    newest_first = sorted(reported, key=lambda one: -one.since)
    return {one.destination_id: one for one in newest_first if one.tenant_id == tenant.id}
