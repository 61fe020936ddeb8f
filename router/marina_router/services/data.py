"""Case data to and from JSON. Much of it is converted in the sandbox, where it holds up nobody."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

import msgspec

from marina.core.commands import ReadItems
from marina.core.datatypes import from_json, to_json
from marina.core.items import SERVICE, Actor
from marina.core.model import Specification, Task, Variable
from marina.core.refusals import Cause, Refusal
from marina.core.views import Items
from marina_router.routing.router import Tenant
from marina_router.services.cases import IdempotentRequest, locate, run

Json = dict[str, Any]
Variables = Mapping[str, Variable]
Result = TypeVar("Result")

READER = Actor("reader", SERVICE)  # for commands that change nothing
_ON_THE_SPOT_BYTES = 100_000
_SECONDS = 30.0


async def as_json(
    tenant: Tenant, model: Specification, variables: Variables, document: str
) -> Json:
    if len(document) <= _ON_THE_SPOT_BYTES:
        return to_json(model, variables, document)
    return await tenant.router.sandbox.run(
        to_json, model, variables, document, tenant=tenant.id, seconds=_SECONDS
    )


async def as_document(
    tenant: Tenant, model: Specification, variables: Variables, root: str, data: Json
) -> str:
    if len(msgspec.json.encode(data)) <= _ON_THE_SPOT_BYTES:
        return from_json(model, variables, root, data)
    return await tenant.router.sandbox.run(
        from_json, model, variables, root, data, tenant=tenant.id, seconds=_SECONDS
    )


async def with_task(
    tenant: Tenant,
    number: int,
    item: str,
    once: IdempotentRequest | None,
    act: Callable[[Specification, Task], Awaitable[Result]],
) -> Result:
    """Call `act` with the declarations of an item's task. `once` is that of its command.

    The router's cache may be behind a move to another version, so after a refusal it looks again.
    """
    place = tenant.known_place(number) or await locate(tenant, number)
    while True:
        try:
            return await act(*await _task_of(tenant, number, place.specification_id, item, once))
        except Refusal as refusal:
            if refusal.cause not in (Cause.INVALID, Cause.NOT_FOUND):
                raise
            tried, place = place, await locate(tenant, number)
            if place.specification_id == tried.specification_id:
                raise


async def _task_of(
    tenant: Tenant, number: int, specification_id: int, item: str, once: IdempotentRequest | None
) -> tuple[Specification, Task]:
    model, name = await tenant.model(specification_id), item.partition(":")[2]
    tasks = [net.tasks[name] for net in model.nets.values() if name in net.tasks]
    if len(tasks) == 1:
        return model, tasks[0]
    # Several nets have such a task, or a move has renamed it. A first attempt may have ended it.
    first = IdempotentRequest(once.request_id) if once and not once.key else None
    try:
        answer = await run(tenant, number, READER, ReadItems(item), Items, first)
    except Refusal as refusal:
        if tasks or refusal.cause is not Cause.NOT_FOUND:
            raise
        raise Refusal(Cause.NOT_FOUND, f"There is no work item {number}{item}.") from None
    for found in answer.reply.items:
        model = await tenant.model(answer.specification_id)
        return model, model.task(found.net, found.task)
    if not tasks:
        raise Refusal(Cause.NOT_FOUND, f"There is no work item {number}{item}.")
    return model, tasks[0]


async def with_output(
    tenant: Tenant,
    number: int,
    item: str,
    data: Json,
    once: IdempotentRequest | None,
    complete: Callable[[str], Awaitable[Result]],
) -> Result:
    """Makes the document for a merging check-in, which takes the item's input back too."""

    async def act(model: Specification, task: Task) -> Result:
        declared = model.parameters_of(task)
        variables = declared.inputs | declared.outputs
        return await complete(await as_document(tenant, model, variables, declared.id, data))

    return await with_task(tenant, number, item, once, act)
