"""Lets a handler act as the person whom its request names, under the worklist's rules."""

from collections.abc import Awaitable, Callable

from marina.core import items
from marina.core.refusals import Cause, Refusal
from marina.schemas.items import (
    Item,
)
from marina_router.rest.calls import Call
from marina_router.services.cases import split_item_id
from marina_router.services.people import organisation_of
from marina_router.services.records import Person
from marina_router.services.representations.cases import CaseDataRenderer
from marina_router.services.work import Work, earlier_answer, work_named


async def person_named(call: Call, login: str) -> Person:
    if person := (await organisation_of(call.tenant)).person(login):
        return person
    raise Refusal(Cause.NOT_FOUND, f"There is no person {login[:100]}.")


async def as_person(
    call: Call, item_id: str, login: str, act: Callable[[Work], Awaitable[items.Item]]
) -> Item:
    """Does with an item what the person's button in the portal would."""
    tenant, (number, name) = call.tenant, split_item_id(item_id)
    if earlier := await earlier_answer(tenant, number, call.once()):
        specification_id, item = earlier.specification_id, earlier.reply.items[0]
    else:
        work = await work_named(tenant, await person_named(call, login), number, name)
        work.once = call.once()
        specification_id, item = work.specification_id, await act(work)
    return await (await CaseDataRenderer.of(tenant, specification_id)).item(number, item)
