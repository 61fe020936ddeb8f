"""Piled execution: one person takes a task's work items in all cases, and gets them started."""

from dataclasses import dataclass

from marina.core.audiences import is_pileable
from marina.core.items import STARTABLE
from marina.core.model import Specification, Task
from marina.core.refusals import Cause, Refusal
from marina.runtime.retry import ignoring_refusals
from marina.store import worklist
from marina.store.people import Person
from marina.store.queues import QueueFilter
from marina.store.worklist import Pile
from marina_router.routing.router import Tenant
from marina_router.services.resourcing.privileges import ItemAction, may_pile
from marina_router.services.work import Work, open_work
from marina_router.services.worklists import offered_to, read_page

TAKEN_AT_ONCE = 200


@dataclass
class Piled:
    pile: Pile
    spec: Specification
    task: Task


async def can_begin(work: Work) -> bool:
    if not is_pileable(work.resourcing) or work.acts.isdisjoint(
        (ItemAction.START, ItemAction.FILL)
    ):
        return False
    if not may_pile(work.organisation, work.resourcing, work.person):
        return False
    turns = await work.tenant.read(
        worklist.read_allocation_counts, work.specification_id, work.task.id
    )
    people = work.organisation.people.values()
    pilers = (one for one in people if one.holder in turns and turns[one.holder].piled_at)
    return not any(may_pile(work.organisation, work.resourcing, one) for one in pilers)


async def begin(work: Work) -> int:
    """Pile a task, start this item and the others on offer, and return how many started."""
    router, tenant, person = work.tenant.router, work.tenant, work.person
    if not await can_begin(work):
        raise Refusal(Cause.FORBIDDEN, "You may not pile this task, or it is piled already.")
    started = 0
    if work.item.status in STARTABLE:
        await work.start()
        started = 1
    pile = Pile(work.specification_id, work.task.id, person.holder)
    await router.database.write(worklist.set_piled, tenant.id, pile, True)
    wanted = QueueFilter(specifications=(work.specification_id,), task=work.task.id)
    page = await read_page(tenant, await offered_to(tenant, person), wanted, limit=TAKEN_AT_ONCE)
    for row in page.rows:
        with ignoring_refusals():  # someone else was quicker
            await (await open_work(tenant, person, row.number, row.serial)).start()
            started += 1
    return started


async def listed(tenant: Tenant, person: Person) -> list[Piled]:
    """List a person's own piles, or everybody's for an administrator."""
    found = []
    for pile in await tenant.read(worklist.read_piles):
        if _may_end(person, pile) and pile.specification_id in tenant.specifications:
            spec = await tenant.model(pile.specification_id)
            if task := spec.find_task(pile.task):
                found.append(Piled(pile, spec, task))
    return found


async def end(tenant: Tenant, person: Person, pile: Pile) -> None:
    """End a pile. What has been started stays with its holder."""
    if not _may_end(person, pile):
        raise Refusal(Cause.FORBIDDEN, "Only an administrator ends someone else's pile.")
    if pile in await tenant.read(worklist.read_piles):
        await tenant.router.database.write(worklist.set_piled, tenant.id, pile, False)


def _may_end(person: Person, pile: Pile) -> bool:
    return person.administrator or pile.holder == person.holder
