"""The lists of the built-in worklist. They read the database, and need no engine."""

from collections.abc import Callable

from marina.core.items import person_in
from marina.core.model import Specification, Task
from marina.store import worklist
from marina.store.people import Person
from marina.store.search import CaseRow, ItemFilter, ItemRow, Position
from marina.store.specifications import read_admissions
from marina_router.routing.router import Tenant
from marina_router.services.destinations import outside_worklist, recipients_of
from marina_router.services.offering import distribute, offers_of
from marina_router.services.people import organisation_of
from marina_router.services.search import PAGE_SIZE, Page, find_items, page_of, position_of

REDISTRIBUTED_AT_ONCE = 500


async def held_by(
    tenant: Tenant, person: Person, cursor: str = "", limit: int = PAGE_SIZE
) -> Page[ItemRow]:
    return await find_items(tenant, ItemFilter(holder=person.holder), cursor, limit)


async def offered_to(
    tenant: Tenant, person: Person, cursor: str = "", limit: int = PAGE_SIZE
) -> Page[ItemRow]:
    if outside_worklist(tenant):
        return Page([], "")
    offers = await offers_of(tenant)
    rows = await _offered(tenant, lambda one: offers.includes(one, person.id), cursor, limit)
    return page_of(rows, limit, _position)


async def unassigned(tenant: Tenant, cursor: str = "", limit: int = PAGE_SIZE) -> Page[ItemRow]:
    """The administrator's queue: manual work that is in no person's list."""
    if outside_worklist(tenant):
        return Page([], "")
    offers = await offers_of(tenant)
    rows = await _offered(tenant, lambda one: not offers.reaches_anyone(one), cursor, limit)
    others = await _tasks_except(tenant, recipients_of(tenant).is_for_portal)
    after = position_of(cursor)
    rows += await tenant.read(worklist.unoffered_items, others, after, limit + 1)
    people = (await organisation_of(tenant)).people
    holders = await tenant.read(worklist.holding_people)
    removed = [one for one in holders if person_in(one) not in people]
    rows += await tenant.read(worklist.abandoned_items, removed, others, after, limit + 1)
    return page_of(sorted(rows, key=_position), limit, _position)


async def cases_of(tenant: Tenant, rows: list[ItemRow]) -> dict[int, CaseRow]:
    """The cases of listed items, by number."""
    return await tenant.read(worklist.case_rows, {row.number for row in rows}) if rows else {}


async def redistribute(tenant: Tenant) -> int:
    """Offer items that were never offered here: imported ones, or an outside worklist's."""
    if outside_worklist(tenant):
        return 0
    others = await _tasks_except(tenant, recipients_of(tenant).is_offered)
    offered, after = 0, None
    for _ in range(20):
        rows = await tenant.read(worklist.unoffered_items, others, after, 100)
        for row in rows:
            offered += await distribute(tenant, row.number, f"{row.path}:{row.task}")
        if not rows or offered >= REDISTRIBUTED_AT_ONCE:
            break
        after = _position(rows[-1])
    return offered


async def _offered(
    tenant: Tenant, wanted: Callable[[str], bool], cursor: str, limit: int
) -> list[ItemRow]:
    parties = list(filter(wanted, await tenant.read(worklist.offered_parties)))
    after = position_of(cursor)
    return await tenant.read(worklist.offered_items, parties, after, limit + 1)


async def _tasks_except(
    tenant: Tenant, wanted: Callable[[Specification, Task], bool]
) -> list[tuple[int, str]]:
    """The tasks that are not `wanted`, in the specifications that have open cases."""
    found = []
    for specification_id, admission in (await tenant.read(read_admissions)).items():
        if admission.open_cases and specification_id in tenant.specifications:
            spec = await tenant.model(specification_id)
            tasks = (task for net in spec.nets.values() for task in net.tasks.values())
            atomic = (task for task in tasks if task.decomposition in spec.gateways)
            found += [(specification_id, task.id) for task in atomic if not wanted(spec, task)]
    return found


def _position(row: ItemRow) -> Position:
    return row.number, row.serial
