"""Routes for work items."""

from typing import Annotated, Any, Literal

from fastapi import Query
from typing_extensions import TypedDict

from marina.core import commands, views
from marina.core.commands import AnyCommand
from marina.core.datatypes import values_from_json
from marina.core.items import Status
from marina.core.model import Specification, Task
from marina.core.refusals import Cause, Refusal
from marina.runtime.retry import ignoring_refusals
from marina.store.search import ItemFilter
from marina.web.problems import pointing_into
from marina_router.rest.calls import Call
from marina_router.rest.cases import SpecificationSearch
from marina_router.rest.fields import Body, Data, ItemId, Text
from marina_router.rest.resources import (
    CaseDataRenderer,
    Item,
    ItemSummary,
    NextCursor,
    item_summary,
    name_of,
)
from marina_router.rest.routing import routes
from marina_router.services import data, search
from marina_router.services.cases import split_item_id, whole_case

api = routes("Work items")


class ItemSearch(SpecificationSearch):
    case: Text = ""
    task: Text = ""
    status: list[Literal["enabled", "fired", "executing", "suspended"]] = []  # noqa: RUF012
    """Any of these."""


class ItemPage(TypedDict):
    items: list[ItemSummary]
    next_cursor: NextCursor


class AddedInstance(TypedDict):
    """An instance of a composite task is a net, and has no item of its own."""

    item: Item | None


class Output(Body):
    data: Data = {}  # noqa: RUF012
    """The task's outputs. One that is left out takes the input of that name."""


class Instance(Body):
    value: Any
    """Of the parameter that differs between the instances."""


@api.get("/items")
async def search_items(call: Call, asked: Annotated[ItemSearch, Query()]) -> ItemPage:
    """The items that someone can act on, those of the oldest case first."""
    tenant = call.tenant
    wanted = ItemFilter(
        specifications=await asked.specifications(call),
        number=whole_case(asked.case) if asked.case else 0,
        task=asked.task,
        statuses=tuple({Status[name.upper()].value for name in asked.status}),
    )
    page = await search.find_items(tenant, wanted, asked.cursor, asked.limit)
    shown = [
        item_summary(row.number, await name_of(tenant, row.specification_id), row)
        for row in page.rows
    ]
    return {"items": shown, "next_cursor": page.cursor or None}


@api.get("/items/{item_id}")
async def get_item(call: Call, item_id: ItemId) -> Item:
    """An item that has not been started shows the input that it would get now, if it can."""
    number, name = split_item_id(item_id)
    answer = await call.run(number, commands.ReadItems(name), views.Items)
    renderer = await CaseDataRenderer.of(call.tenant, answer.specification_id)
    if not answer.reply.items:
        raise Refusal(Cause.NOT_FOUND, f"There is no work item {item_id}.")
    item = answer.reply.items[0]
    shown = await renderer.item(number, item)
    if shown["data"] is None:
        with ignoring_refusals():
            document = (await call.run(number, commands.ReadInput(name), views.Text)).reply.text
            shown["data"] = await renderer.item_data(item, document)
    return shown


async def _act(call: Call, number: int, command: AnyCommand) -> list[Item]:
    answer = await call.run(number, command, views.Items)
    renderer = await CaseDataRenderer.of(call.tenant, answer.specification_id)
    return [await renderer.item(number, item) for item in answer.reply.items]


@api.post("/items/{item_id}/start")
async def start_item(call: Call, item_id: ItemId) -> Item:
    """Check it out. An enabled item gives way to a child with a new id, which the reply has."""
    number, name = split_item_id(item_id)
    return (await _act(call, number, commands.StartItem(name)))[0]


@api.post("/items/{item_id}/complete")
async def complete_item(call: Call, item_id: ItemId, body: Output | None = None) -> Item:
    """Check it in, after starting it if nobody has."""
    number, name = split_item_id(item_id)

    async def check_in(document: str) -> Item:
        command = commands.CompleteItem(name, document, start=True, merge=True)
        return (await _act(call, number, command))[0]

    with pointing_into("data"):
        output = body.data if body else {}
        return await data.with_output(call.tenant, number, name, output, call.once(), check_in)


@api.post("/items/{item_id}/release")
async def release_item(call: Call, item_id: ItemId) -> Item:
    """Give up a started item, so that anyone can take it."""
    number, name = split_item_id(item_id)
    return (await _act(call, number, commands.ReleaseItem(name)))[0]


@api.post("/items/{item_id}/skip")
async def skip_item(call: Call, item_id: ItemId) -> Item:
    """Let the case go on without it."""
    number, name = split_item_id(item_id)
    return (await _act(call, number, commands.SkipItem(name)))[0]


@api.post("/items/{item_id}/suspend")
async def suspend_item(call: Call, item_id: ItemId) -> Item:
    number, name = split_item_id(item_id)
    return (await _act(call, number, commands.SuspendItem(name)))[0]


@api.post("/items/{item_id}/resume")
async def resume_item(call: Call, item_id: ItemId) -> Item:
    number, name = split_item_id(item_id)
    return (await _act(call, number, commands.ResumeItem(name)))[0]


@api.post("/items/{item_id}/instances", status_code=201)
async def add_instance(call: Call, item_id: ItemId, body: Instance) -> AddedInstance:
    """To the dynamic multiple-instance task of which the item is an instance, or the parent."""
    number, name = split_item_id(item_id)

    async def add(model: Specification, task: Task) -> list[Item]:
        if task.instances is None:
            raise Refusal(Cause.CONFLICT, f"{task.id} is not a multiple-instance task.")
        parameter, variables = task.instances.parameter, model.parameters_of(task).inputs
        values = values_from_json(model, variables, {parameter: body.value})
        command = commands.AddInstance(name, values.get(parameter, f"<{parameter}/>"))
        return await _act(call, number, command)

    with pointing_into("value", skip=1):
        added = await data.with_task(call.tenant, number, name, call.once(), add)
    return {"item": added[0] if added else None}
