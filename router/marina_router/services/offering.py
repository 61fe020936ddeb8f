"""Offers, allocates and starts new work items, as their tasks' `<resourcing>` says.

The kernel has already offered most items of tasks that are only offered.
"""

import asyncio
from collections.abc import Sequence

from marina.core import commands
from marina.core.audiences import (
    Audience,
    Offers,
    audience_of,
    depends_on_case,
    is_only_offered,
    is_pileable,
    read_party,
)
from marina.core.caching import cached, cached_async
from marina.core.documents import split_values
from marina.core.events import CaseResumed, DeadlinePassed, ItemChanged, ItemEnabled
from marina.core.history import HistoryEvent
from marina.core.items import Actor, Item, Status, person_in
from marina.core.model import Resourcing, Specification, Task
from marina.core.views import CaseView, Items
from marina.protocol.messages import Deliver
from marina.runtime.retry import ignoring_refusals
from marina.store.people import Person
from marina.store.worklist import (
    read_allocation_counts,
    unoffered_tasks,
)
from marina_router.routing.router import Tenant
from marina_router.services.absences import away
from marina_router.services.cases import IdempotentRequest, run
from marina_router.services.destinations import outside_worklist, recipients_of
from marina_router.services.escalation import escalate, escalation_parties
from marina_router.services.people import organisation_of
from marina_router.services.resourcing import allocation
from marina_router.services.resourcing.allocators import allocator_for
from marina_router.services.resourcing.privileges import may_pile

WORKLIST_ACTOR = Actor("worklist", "worklist")


@cached_async
async def offers_of(tenant: Tenant) -> Offers:
    return Offers(await organisation_of(tenant))


def is_offered_to(offers: Offers, party: str, person: Person, covered: Sequence[Person]) -> bool:
    """Whether an offer is for a person, or for one of those for whom they stand in."""
    if offers.includes(party, person.id):
        return True
    for_another = any(offers.includes(party, one.id) for one in covered)
    return for_another and person.id not in read_party(party).barred


async def handle_event(
    tenant: Tenant, delivery: Deliver, spec: Specification, history_event: HistoryEvent
) -> None:
    """Offer a new or overdue work item, or start allocated ones when their case resumes."""
    event, number = history_event.event, delivery.number
    if outside_worklist(tenant):
        return
    if isinstance(event, ItemEnabled | ItemChanged):
        # `distribute` sends it only after it has seen that no earlier attempt took effect.
        once = IdempotentRequest(f"worklist:{history_event.sequence}", repeated=False)
        await distribute(tenant, number, event.item.id, once)
    elif isinstance(event, DeadlinePassed):
        await escalate(tenant, await offers_of(tenant), WORKLIST_ACTOR, number, event)
    elif isinstance(event, CaseResumed):
        await _start_allocated(tenant, number)


async def distribute(
    tenant: Tenant, number: int, item_id: str, once: IdempotentRequest | None = None
) -> bool:
    """Offer, allocate and start an item as its task says.

    Gives whether it made an offer. A repeat finishes what an earlier attempt left undone.
    """
    offered = starts = False
    with ignoring_refusals():  # it may have been taken, done or cancelled meanwhile
        answer = await run(tenant, number, WORKLIST_ACTOR, commands.ReadItems(item_id), Items)
        item, specification_id = answer.reply.items[0], answer.specification_id
        task = (await tenant.model(specification_id)).task(item.net, item.task)
        starts = bool(task.resourcing and task.resourcing.system_starts)
        offered = await _offer(tenant, number, specification_id, item, task, once)
    if starts:
        await _start_allocated(tenant, number, item_id)
    return offered


async def _start_allocated(tenant: Tenant, number: int, item_id: str = "") -> None:
    """Start one item, or all of a case, that a person holds and the system starts."""
    with ignoring_refusals():
        answer = await run(tenant, number, WORKLIST_ACTOR, commands.ReadItems(item_id), Items)
        spec = await tenant.model(answer.specification_id)
        people = (await organisation_of(tenant)).people
        for item in answer.reply.items:
            if item.status is Status.ENABLED and (person := people.get(person_in(item.holder))):
                task = spec.task(item.net, item.task)
                await start_if_automatic(tenant, number, item.id, task, person)


async def until_distributed(tenant: Tenant, spec: Specification, number: int) -> None:
    """Wait a moment for the case's new offers, so that the next page already shows them."""
    if outside_worklist(tenant) or not _is_distributed_later(spec):
        return
    for pause in (0.01, 0.02, 0.04, 0.08, 0.16):
        waiting = await tenant.read(unoffered_tasks, number)
        if not any(recipients_of(tenant).is_offered(spec, spec.task(*task)) for task in waiting):
            return
        await asyncio.sleep(pause)


@cached
def _is_distributed_later(spec: Specification) -> bool:
    """Whether a task needs more than the offer that the step which enables its item makes."""
    rules = (task.resourcing for net in spec.nets.values() for task in net.tasks.values())
    return any(one.system_offers and not is_only_offered(one) for one in rules if one)


async def _offer(
    tenant: Tenant,
    number: int,
    specification_id: int,
    item: Item,
    task: Task,
    once: IdempotentRequest | None,
) -> bool:
    """Offer an item that has no offer yet, and allocate it if the system does."""
    item_id, resourcing = item.id, task.resourcing
    if (
        item.offered
        or item.status is Status.PARENT
        or not (resourcing and resourcing.system_offers)
    ):
        return False
    offers = await offers_of(tenant)
    audience = await _audience(tenant, number, item, task)
    if not (parties := offers.parties(audience)):
        return False
    if item.escalated_to:
        added = await escalation_parties(tenant, offers, WORKLIST_ACTOR, number, item, task)
        parties = tuple(dict.fromkeys(parties + added))
    offer = commands.OfferItem(item_id, parties)
    if item.is_free and is_pileable(resourcing):
        reached = offers.members(audience).difference(await away(tenant))
        if piler := await _piler(tenant, specification_id, task, resourcing, reached):
            with ignoring_refusals():  # then it is offered as usual
                actor = Actor(piler.login, piler.holder)
                started = commands.Together([offer, commands.StartItem(item_id)])
                await run(tenant, number, actor, started, Items, once)
                return True
    allocator = allocation.allocator_of(resourcing)
    members = offers.members(audience) if allocator and item.is_free else ()
    if not members:
        await run(tenant, number, WORKLIST_ACTOR, offer, Items, once)
        return True
    people = (await organisation_of(tenant)).people
    present = set(members).difference(await away(tenant))
    candidates = [people[id].holder for id in present or members]
    chooser = allocator_for(tenant, specification_id, task.id, allocator)
    async with chooser.choosing(candidates) as holder:
        both = commands.Together([offer, commands.AssignItem(item_id, holder)])
        await run(tenant, number, WORKLIST_ACTOR, both, Items, once)
    return True


async def _piler(
    tenant: Tenant,
    specification_id: int,
    task: Task,
    resourcing: Resourcing,
    reached: frozenset[str],
) -> Person | None:
    """Who piled the task first, of those who may do this item."""
    organisation = await organisation_of(tenant)
    turns = await tenant.read(read_allocation_counts, specification_id, task.id)
    for _, id in sorted((t.piled_at, person_in(h)) for h, t in turns.items() if t.piled_at):
        if id in reached and may_pile(organisation, resourcing, organisation.people[id]):
            return organisation.people[id]
    return None


async def _audience(tenant: Tenant, number: int, item: Item, task: Task) -> Audience:
    if not depends_on_case(task):
        return audience_of(task, {}, {})
    case = (await run(tenant, number, WORKLIST_ACTOR, commands.ReadCase(), CaseView)).reply
    data = next((net.data for net in case.nets if net.path == item.net_path), case.data)
    return audience_of(task, split_values(data)[1], case.performers)


async def start_if_automatic(
    tenant: Tenant, number: int, item_id: str, task: Task, person: Person
) -> Item | None:
    """Start an allocated item, if its task says that the system does.

    If it cannot start, it stays with the person, and an obstacle becomes an incident.
    """
    if task.resourcing and task.resourcing.system_starts:
        with ignoring_refusals():
            return await start_for(tenant, number, item_id, task, person)
    return None


async def start_for(
    tenant: Tenant,
    number: int,
    item_id: str,
    task: Task,
    person: Person,
    command: commands.AnyCommand | None = None,
    once: IdempotentRequest | None = None,
) -> Item:
    """Start an item for a person, by itself or with a `command` that also ends it.

    Further instances are open to the audience, unless the task was given to this one person.
    """
    actor = Actor(person.login, person.holder)
    answer = await run(tenant, number, actor, command or commands.StartItem(item_id), Items, once)
    started = answer.reply.items[0]
    allocated = not started.offered or (
        task.resourcing and allocation.allocator_of(task.resourcing)
    )
    if task.instances and started.id != item_id and allocated:
        with ignoring_refusals():
            children = commands.ReadItems(item_id, children=True)
            others = (await run(tenant, number, actor, children, Items)).reply.items
            if free := [other for other in others if other.is_free]:
                claims = commands.Together([commands.AssignItem(i.id, actor.holder) for i in free])
                await run(tenant, number, actor, claims, Items)
    return started
