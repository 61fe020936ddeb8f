"""Which of a tenant's destinations fail, as the engines have last reported."""

from marina.runtime.metrics import FailingDelivery
from marina.store.fleet import reported_failures
from marina_router.routing.router import Tenant


async def failing_destinations(tenant: Tenant) -> dict[int, FailingDelivery]:
    """The oldest failure of each destination that fails, by its id."""
    newest_first = reversed(await tenant.router.read(reported_failures))
    return {one.destination_id: one for one in newest_first if one.tenant_id == tenant.id}
