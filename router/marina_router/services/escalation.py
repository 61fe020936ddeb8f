"""Offers overdue work to the role that its deadline names."""

from marina.core import commands
from marina.core.audiences import Audience, Offers, barred_by_four_eyes
from marina.core.events import DeadlinePassed
from marina.core.items import Actor, Item
from marina.core.model import Task
from marina.core.views import CaseView, Items
from marina.runtime.retry import ignoring_refusals
from marina_router.routing.router import Tenant
from marina_router.services.cases import run
from marina_router.services.destinations import recipients_of


async def escalation_parties(
    tenant: Tenant, offers: Offers, actor: Actor, number: int, item: Item, task: Task
) -> tuple[str, ...]:
    """The parties that an item's passed deadlines add. The four-eyes rule holds for them too."""
    barred: set[str] = set()
    if item.escalated_to and task.separated_from:
        case = await run(tenant, number, actor, commands.ReadCase(detail=False), CaseView)
        barred = barred_by_four_eyes(task, case.reply.performers)
    return offers.parties(Audience(roles=item.escalated_to, barred=tuple(sorted(barred))))


async def escalate(
    tenant: Tenant, offers: Offers, actor: Actor, number: int, event: DeadlinePassed
) -> None:
    """Adds the role to the offer of each item that lacks it, so a repeat changes nothing."""
    reads = [commands.ReadItems()]
    if event.item:
        reads = [commands.ReadItems(event.subject, children) for children in (False, True)]
    for read in reads:
        with ignoring_refusals():  # the work may be done by now
            answer = await run(tenant, number, actor, read, Items)
            spec = await tenant.model(answer.specification_id)
            for item in answer.reply.items:
                task = spec.task(item.net, item.task)
                if item.escalated_to and recipients_of(tenant).is_for_portal(spec, task):
                    await _add_offer(tenant, offers, actor, number, item, task)


async def _add_offer(
    tenant: Tenant, offers: Offers, actor: Actor, number: int, item: Item, task: Task
) -> None:
    with ignoring_refusals():
        added = await escalation_parties(tenant, offers, actor, number, item, task)
        if (parties := tuple(dict.fromkeys(item.offered + added))) != item.offered:
            await run(tenant, number, actor, commands.OfferItem(item.id, parties), Items)
