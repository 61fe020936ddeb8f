"""The queues of the built-in worklist. They read the database, and need no engine."""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from marina.core.items import person_in
from marina.core.model import Specification, Task
from marina.core.refusals import Cause, Refusal
from marina.core.shown_data import shown_paths
from marina.runtime.background import now_ms
from marina.store import attendance, queues, worklist
from marina.store.attendance import Visit
from marina.store.people import Person
from marina.store.queues import Order, Queue, QueueFilter, QueueRow, Shown, WordScope
from marina.store.search import CaseRow
from marina.store.specifications import read_admissions
from marina_router.routing.router import Tenant
from marina_router.services.absences import covered_by
from marina_router.services.destinations import outside_worklist, recipients_of
from marina_router.services.offering import distribute, is_offered_to, offers_of
from marina_router.services.people import organisation_of
from marina_router.services.rights import Right, allowed_specifications
from marina_router.services.search import PAGE_SIZE

REDISTRIBUTED_AT_ONCE = 500
_CURSOR = re.compile(r"(-?[0-9]{1,15})_([0-9]{1,15})_([0-9]{1,15})")
_ANY = QueueFilter()
_BREAK_MS = 30 * 60_000  # between two visits
_VISIT_PRECISION_MS = 60_000


@dataclass
class QueuePage:
    rows: list[QueueRow]
    cursor: str  # of the next page; empty on the last
    counts: list[int]


def held_by(*people: Person) -> Queue:
    return Queue(holders=tuple(person.holder for person in people))


async def offered_to(tenant: Tenant, person: Person) -> Queue:
    """A person's own offers, and those of the people for whom they stand in."""
    if outside_worklist(tenant):
        return Queue()
    offers, covered = await offers_of(tenant), await covered_by(tenant, person)
    parties = await tenant.read(worklist.offered_parties)
    return Queue(parties=tuple(p for p in parties if is_offered_to(offers, p, person, covered)))


async def queue_of(tenant: Tenant, person: Person, held: bool, offered: bool) -> Queue:
    """A person's work in one queue. A stand-in is offered what the absent hold, too."""
    holders = [person] if held else []
    if not offered:
        return held_by(*holders)
    holders += await covered_by(tenant, person)
    return replace(await offered_to(tenant, person), holders=held_by(*holders).holders)


async def unassigned(tenant: Tenant) -> Queue:
    """The administrator's queue: manual work that is in no person's list."""
    if outside_worklist(tenant):
        return Queue()
    offers, people = await offers_of(tenant), (await organisation_of(tenant)).people
    parties = await tenant.read(worklist.offered_parties)
    holders = await tenant.read(worklist.holding_people)
    return Queue(
        parties=tuple(one for one in parties if not offers.reaches_anyone(one)),
        holders=tuple(one for one in holders if person_in(one) not in people),
        ownerless=True,
        other_than=await _tasks_except(tenant, recipients_of(tenant).is_for_portal),
    )


async def read_page(
    tenant: Tenant,
    queue: Queue,
    wanted: QueueFilter = _ANY,
    order: Order = "urgent",
    cursor: str = "",
    limit: int = PAGE_SIZE,
    counted: tuple[QueueFilter, ...] = (),
) -> QueuePage:
    after = None
    if cursor:
        if not (parts := _CURSOR.fullmatch(cursor)):
            raise Refusal(Cause.INVALID, "The cursor must be one that an earlier page gave.")
        after = int(parts[1]), int(parts[2]), int(parts[3])
    if queue == Queue():
        return QueuePage([], "", [0] * len(counted))
    rows, counts = await tenant.read(
        queues.read_queue, queue, wanted, order, after, limit + 1, counted
    )
    following = "{}_{}_{}".format(*rows[limit - 1].place(order)) if rows[limit:] else ""
    return QueuePage(rows[:limit], following, counts)


async def word_scope(tenant: Tenant, person: Person) -> WordScope | None:
    """What a person's searches may match: what an item shows, or all of a case they may look up."""
    if (whole := await allowed_specifications(tenant, person, Right.LOOK_UP)) is None:
        return None
    tasks: defaultdict[frozenset[str], list[tuple[int, str, str]]] = defaultdict(list)
    for id, spec in {id: spec for id, spec, _ in await tasks_in_use(tenant)}.items():
        for (net, task), paths in shown_paths(spec).items():
            if paths and id not in whole:
                tasks[paths].append((id, net, task))
    return WordScope(whole, tuple(Shown(tuple(sorted(one)), tuple(tasks[one])) for one in tasks))


async def cases_of(tenant: Tenant, numbers: set[int]) -> dict[int, CaseRow]:
    return await tenant.read(worklist.case_rows, numbers) if numbers else {}


async def seen_until(tenant: Tenant, person: Person, is_present: bool) -> int:
    """The moment after which work is new to a person: the end of their previous visit.

    `is_present` counts this call as part of a visit, which a page that refreshes itself is not.
    """
    now, visit = now_ms(), await tenant.read(attendance.find_visit, person.id)
    if visit and not (is_present and now - visit.last_at > _VISIT_PRECISION_MS):
        return visit.seen_until
    visit = visit or Visit(now, now)
    visit = Visit(visit.last_at if now - visit.last_at > _BREAK_MS else visit.seen_until, now)
    with suppress(Refusal):  # the list is shown while the disk is full, too
        await tenant.router.database.write(attendance.put_visit, tenant.id, person.id, visit)
    return visit.seen_until


async def mark_seen(tenant: Tenant, person: Person, until: int) -> None:
    visit = Visit(min(until, now_ms()), now_ms())
    await tenant.router.database.write(attendance.put_visit, tenant.id, person.id, visit)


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
        after = rows[-1].number, rows[-1].serial
    return offered


async def tasks_in_use(tenant: Tenant) -> list[tuple[int, Specification, Task]]:
    """The atomic tasks of the specifications that have open cases, each with the latter's id."""
    found = []
    for specification_id, admission in (await tenant.read(read_admissions)).items():
        if admission.open_cases and specification_id in tenant.specifications:
            spec = await tenant.model(specification_id)
            tasks = (task for net in spec.nets.values() for task in net.tasks.values())
            found += [
                (specification_id, spec, t) for t in tasks if t.decomposition in spec.gateways
            ]
    return found


async def _tasks_except(
    tenant: Tenant, wanted: Callable[[Specification, Task], bool]
) -> tuple[tuple[int, str], ...]:
    tasks = await tasks_in_use(tenant)
    return tuple((id, task.id) for id, spec, task in tasks if not wanted(spec, task))
