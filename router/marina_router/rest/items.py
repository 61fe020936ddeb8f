"""Handlers for work items."""

from collections.abc import Callable

from msgspec.structs import replace

from marina.core import commands, views
from marina.core.commands import AnyCommand
from marina.core.datatypes import values_from_json
from marina.core.items import Status
from marina.core.model import Specification, Task
from marina.core.refusals import Cause, Refusal
from marina.core.search_terms import parse_content
from marina.runtime.retry import ignoring_refusals
from marina.schemas.fields import Page
from marina.schemas.items import (
    AddedInstance,
    Item,
    ItemCompletion,
    ItemError,
    Items,
    ItemSearch,
    ItemSummary,
    NewInstance,
    OfItem,
)
from marina.web.problems import pointing_into
from marina_router.rest.calls import Call
from marina_router.rest.routing import Routes
from marina_router.services import data, search
from marina_router.services.cases import split_item_id, whole_case
from marina_router.services.records import AnsweredStep
from marina_router.services.representations.cases import CaseDataRenderer, item_summary, name_of
from marina_router.services.search import ItemFilter

api = Routes("Work items")


@api.serves(Items.search)
async def search_items(call: Call, asked: ItemSearch) -> Page[ItemSummary]:
    tenant = call.tenant
    wanted = ItemFilter(
        specifications=await search.specification_filter(
            tenant, asked.specification, asked.version
        ),
        number=whole_case(str(asked.case)) if asked.case else 0,
        task=asked.task,
        statuses=tuple({Status[name.upper()].value for name in asked.status}),
        overdue=asked.overdue,
        content=parse_content(asked.q, asked.where),
    )
    page = await search.find_items(tenant, wanted, call.paging.cursor, call.paging.limit)
    shown = [
        item_summary(row.number, await name_of(tenant, row.specification_id), row)
        for row in page.rows
    ]
    return Page(shown, page.cursor or None)


@api.serves(Items.get)
async def get_item(call: Call, asked: OfItem) -> Item:
    number, name = split_item_id(asked.item)
    answer = await call.run(number, commands.ReadItems(name), views.Items)
    renderer = await CaseDataRenderer.of(call.tenant, answer.specification_id)
    if not answer.reply.items:
        raise Refusal(Cause.NOT_FOUND, f"There is no work item {asked.item}.")
    item = answer.reply.items[0]
    shown = await renderer.item(number, item)
    if shown.data is None:
        with ignoring_refusals():
            document = (await call.run(number, commands.ReadInput(name), views.Text)).reply.text
            shown = replace(shown, data=await renderer.item_data(item, document))
    return shown


async def _run(call: Call, number: int, command: AnyCommand) -> list[Item]:
    answer = await call.run(number, command, views.Items)
    renderer = await CaseDataRenderer.of(call.tenant, answer.specification_id)
    return [await renderer.item(number, item) for item in answer.reply.items]


async def _act(call: Call, asked: OfItem, command: Callable[[str], AnyCommand]) -> Item:
    number, name = split_item_id(asked.item)
    return (await _run(call, number, command(name)))[0]


async def _item_from(call: Call, step: AnsweredStep) -> Item:
    assert isinstance(step.reply, views.Items)
    renderer = await CaseDataRenderer.of(call.tenant, step.specification_id)
    return await renderer.item(step.number, step.reply.items[0], step.at)


@api.serves(Items.start, from_step=_item_from)
async def start_item(call: Call, asked: OfItem) -> Item:
    return await _act(call, asked, commands.StartItem)


@api.serves(Items.complete, from_step=_item_from)
async def complete_item(call: Call, asked: ItemCompletion) -> Item:
    number, name = split_item_id(asked.item)

    async def check_in(document: str) -> Item:
        command = commands.CompleteItem(name, document, start=True, merge=True)
        return (await _run(call, number, command))[0]

    with pointing_into("data"):
        return await data.with_output(call.tenant, number, name, asked.data, call.once(), check_in)


@api.serves(Items.throw, from_step=_item_from)
async def throw_error(call: Call, asked: ItemError) -> Item:
    return await _act(
        call, asked, lambda item: commands.ThrowError(item, asked.error, asked.message)
    )


@api.serves(Items.release, from_step=_item_from)
async def release_item(call: Call, asked: OfItem) -> Item:
    return await _act(call, asked, commands.ReleaseItem)


@api.serves(Items.skip, from_step=_item_from)
async def skip_item(call: Call, asked: OfItem) -> Item:
    return await _act(call, asked, commands.SkipItem)


@api.serves(Items.suspend, from_step=_item_from)
async def suspend_item(call: Call, asked: OfItem) -> Item:
    return await _act(call, asked, commands.SuspendItem)


@api.serves(Items.resume, from_step=_item_from)
async def resume_item(call: Call, asked: OfItem) -> Item:
    return await _act(call, asked, commands.ResumeItem)


@api.serves(Items.add_instance)
async def add_instance(call: Call, asked: NewInstance) -> AddedInstance:
    number, name = split_item_id(asked.item)

    async def add(model: Specification, task: Task) -> list[Item]:
        if task.instances is None:
            raise Refusal(Cause.CONFLICT, f"{task.id} is not a multiple-instance task.")
        parameter, variables = task.instances.parameter, model.parameters_of(task).inputs
        values = values_from_json(model, variables, {parameter: asked.value})
        command = commands.AddInstance(name, values.get(parameter, f"<{parameter}/>"))
        return await _run(call, number, command)

    with pointing_into("value", skip=1):
        added = await data.with_task(call.tenant, number, name, call.once(), add)
    return AddedInstance(added[0] if added else None)
