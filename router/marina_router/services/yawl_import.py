"""Takes a tenant over from a YAWL engine: holds it still meanwhile, and adopts its cases.

The login of its default worklist releases it too, because that service has then switched.
"""

from marina.core.audiences import UNKNOWN
from marina.core.commands import Adopt, Reannounce
from marina.core.items import Actor, Status
from marina.core.views import Items
from marina.store import credentials, holds
from marina.store.destinations import Destination
from marina.store.tenants import TenantState, skip_numbers_to
from marina_router.routing.router import Tenant
from marina_router.services import cases
from marina_router.services.destinations import outside_worklist, services_of
from marina_router.services.people import organisation_of


def is_held(tenant: Tenant) -> bool:
    return tenant.record.state is TenantState.HELD


async def set_held(tenant: Tenant, held: bool, by: str) -> None:
    await tenant.change(holds.set_held, held, by)


async def waiting_services(tenant: Tenant) -> list[Destination]:
    """The services that have not logged in, and may be waiting to hear that their engine is up."""
    logged_in = await tenant.read(credentials.logged_in_names)
    return [one for one in services_of(tenant) if one.secret and one.name not in logged_in]


async def skip_case_numbers(tenant: Tenant, last: int) -> None:
    """Number new cases above `last`: the services' logs still know YAWL's ended cases."""
    await tenant.change(skip_numbers_to, last)
    tenant.traffic.numbers.clear()


async def as_performers(tenant: Tenant, named: dict[str, list[str]]) -> dict[str, list[str]]:
    """Finds the people behind the ids that YAWL's resource service has for each task's doers."""
    organisation = await organisation_of(tenant)
    return {
        task: list(dict.fromkeys(p.holder if p else UNKNOWN for p in map(organisation.person, ids)))
        for task, ids in named.items()
    }


async def adopt_case(
    tenant: Tenant, number: int, specification_id: int, actor: Actor, command: Adopt
) -> None:
    await cases.launch_as(tenant, number, specification_id, actor, command)
    if not outside_worklist(tenant):  # Marina's own worklist has to offer its items
        await cases.run(tenant, number, actor, Reannounce(status=Status.ENABLED), Items)
