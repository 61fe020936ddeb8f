"""Case data to and from JSON. Much of it is converted in the sandbox, where it holds up nobody."""

from collections.abc import Mapping
from typing import Any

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


async def model_of_case(tenant: Tenant, number: int) -> Specification:
    place = tenant.router.places.get((tenant.id, number)) or await locate(tenant, number)
    return await tenant.model(place.specification_id)


async def task_of(
    tenant: Tenant, number: int, item: str, once: IdempotentRequest | None = None
) -> tuple[Specification, Task]:
    """`once` is that of the command to come, whose first attempt may have ended the item."""
    model = await model_of_case(tenant, number)
    name = item.partition(":")[2]
    tasks = [net.tasks[name] for net in model.nets.values() if name in net.tasks]
    if not tasks:
        raise Refusal(Cause.NOT_FOUND, f"There is no work item {number}{item}.")
    if len(tasks) == 1:
        return model, tasks[0]
    first = IdempotentRequest(once.request_id) if once else None
    found = (await run(tenant, number, READER, ReadItems(item), Items, first)).reply.items
    return model, model.task(found[0].net, name) if found else tasks[0]


async def output_document(
    tenant: Tenant, number: int, item: str, data: Json, once: IdempotentRequest | None
) -> str:
    """For a merging check-in, which takes the item's input back without complaint."""
    model, task = await task_of(tenant, number, item, once)
    declared = model.parameters_of(task)
    variables = declared.inputs | declared.outputs
    return await as_document(tenant, model, variables, declared.id, data)
