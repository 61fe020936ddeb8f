"""The lists of the built-in worklist. They read the database, and need no engine."""

from collections.abc import Callable

from marina.core.items import person_in
from marina.core.model import Specification, Task
from marina.store import worklist
from marina.store.people import Person
from marina.store.search import ItemFilter, ItemRow, Position
from marina.store.specifications import read_admissions
from marina_router.routing.router import Router
from marina_router.routing.tenants import Tenant
from marina_router.services.offering import (
    distribute,
    has_rule,
    is_for_people,
    offers_of,
    outside_worklist,
)
from marina_router.services.people import organisation_of
from marina_router.services.search import PAGE_SIZE, Page, find_items, page_of, position_of

REDISTRIBUTED_AT_ONCE = 500


async def held_by(
    router: Router, tenant: Tenant, person: Person, cursor: str = "", limit: int = PAGE_SIZE
) -> Page[ItemRow]:
    return await find_items(router, tenant, ItemFilter(holder=person.holder), cursor, limit)


async def offered_to(
    router: Router, tenant: Tenant, person: Person, cursor: str = "", limit: int = PAGE_SIZE
) -> Page[ItemRow]:
    if outside_worklist(tenant):
        return Page([], "")
    offers = await offers_of(router, tenant)
    rows = await _offered(
        router, tenant, lambda one: offers.includes(one, person.id), cursor, limit
    )
    return page_of(rows, limit, _position)


async def unassigned(
    router: Router, tenant: Tenant, cursor: str = "", limit: int = PAGE_SIZE
) -> Page[ItemRow]:
    """The administrator's queue: manual work that is in no person's list."""
    if outside_worklist(tenant):
        return Page([], "")
    offers = await offers_of(router, tenant)
    rows = await _offered(router, tenant, lambda one: not offers.reaches_anyone(one), cursor, limit)
    others = await _tasks_but(router, tenant, is_for_people)
    after = position_of(cursor)
    rows += await router.read(worklist.unoffered_items, tenant.id, others, after, limit + 1)
    people = (await organisation_of(router, tenant)).people
    holders = await router.read(worklist.holding_people, tenant.id)
    removed = [one for one in holders if person_in(one) not in people]
    rows += await router.read(
        worklist.abandoned_items, tenant.id, removed, others, after, limit + 1
    )
    return page_of(sorted(rows, key=_position), limit, _position)


async def redistribute(router: Router, tenant: Tenant) -> int:
    """Offer items that were never offered here: imported ones, or an outside worklist's."""
    if outside_worklist(tenant):
        return 0
    others = await _tasks_but(router, tenant, has_rule)
    offered, after = 0, None
    for _ in range(20):
        rows = await router.read(worklist.unoffered_items, tenant.id, others, after, 100)
        for row in rows:
            offered += await distribute(router, tenant, row.number, f"{row.path}:{row.task}")
        if not rows or offered >= REDISTRIBUTED_AT_ONCE:
            break
        after = _position(rows[-1])
    return offered


async def _offered(
    router: Router, tenant: Tenant, wanted: Callable[[str], bool], cursor: str, limit: int
) -> list[ItemRow]:
    parties = list(filter(wanted, await router.read(worklist.offered_parties, tenant.id)))
    after = position_of(cursor)
    return await router.read(worklist.offered_items, tenant.id, parties, after, limit + 1)


async def _tasks_but(
    router: Router, tenant: Tenant, wanted: Callable[[Tenant, Specification, Task], bool]
) -> list[tuple[int, str]]:
    """All other tasks, in the specifications that have open cases."""
    found = []
    for specification_id, admission in (await router.read(read_admissions, tenant.id)).items():
        if admission.open_cases and specification_id in tenant.specifications:
            spec = await router.model(tenant, specification_id)
            tasks = (task for net in spec.nets.values() for task in net.tasks.values())
            atomic = (task for task in tasks if task.decomposition in spec.gateways)
            found += [
                (specification_id, task.id) for task in atomic if not wanted(tenant, spec, task)
            ]
    return found


def _position(row: ItemRow) -> Position:
    return row.number, row.serial
