"""Handlers for work items."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from msgspec.structs import asdict, replace

from marina.core import commands, items, views
from marina.core.commands import AnyCommand, FourEyes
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
    ItemAction,
    ItemClaim,
    ItemCompletion,
    ItemDelegation,
    ItemError,
    Items,
    ItemSearch,
    ItemSkip,
    ItemSummary,
    NewInstance,
    OfItem,
    WorklistEntry,
    WorklistQuery,
)
from marina.schemas.scopes import ADMINISTER, READ
from marina.web.forms.labels import task_title
from marina.web.problems import pointing_into, refusal_at
from marina_router.rest.acting import as_person, person_named
from marina_router.rest.calls import Call
from marina_router.rest.routing import Routes
from marina_router.services import data, search, worklists
from marina_router.services.api_keys import check_scopes
from marina_router.services.cases import split_item_id, whole_case
from marina_router.services.records import AnsweredStep, ItemRow, QueueFilter
from marina_router.services.representations.cases import CaseDataRenderer, item_summary, name_of
from marina_router.services.resourcing import privileges
from marina_router.services.search import ItemFilter
from marina_router.services.titles import titles_of
from marina_router.services.work import Work

api = Routes("Work items")


async def _listed(call: Call, rows: Sequence[ItemRow], cursor: str) -> Page[ItemSummary]:
    shown = [
        item_summary(row.number, await name_of(call.tenant, row.specification_id), row)
        for row in rows
    ]
    return Page(shown, cursor or None)


@api.serves(Items.search)
async def search_items(call: Call, asked: ItemSearch) -> Page[ItemSummary]:
    tenant = call.tenant
    if asked.q or asked.where:  # what they find gives the case's data away
        check_scopes(call.key, READ | ADMINISTER)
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
    return await _listed(call, page.rows, page.cursor)


@api.serves(Items.of_person)
async def list_work_of_person(call: Call, asked: WorklistQuery) -> Page[WorklistEntry]:
    tenant, person, paging = call.tenant, await person_named(call, asked.person), call.paging
    queue = await worklists.queue_of(
        tenant, person, held=asked.queue != "offered", offered=asked.queue != "held"
    )
    wanted = QueueFilter(specifications=tenant.shown_among())
    page = await worklists.read_page(tenant, queue, wanted, "urgent", paging.cursor, paging.limit)
    listed, titles = await _listed(call, page.rows, page.cursor), await titles_of(tenant, page.rows)
    entries = []
    for row, summary in zip(page.rows, listed.items, strict=True):
        task = (await tenant.model(row.specification_id)).task(row.net, row.task)
        title = titles.get((row.number, row.serial), "")
        entries.append(WorklistEntry(**asdict(summary), task_title=task_title(task), title=title))
    return Page(entries, listed.next_cursor)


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


class _Ending(Protocol):
    @property
    def override_four_eyes(self) -> bool: ...


def four_eyes_of(asked: _Ending) -> FourEyes:
    """What becomes of a task under four eyes, if the request names nobody."""
    if not asked.override_four_eyes:
        return FourEyes.REFUSE
    if getattr(asked, "person", ""):
        raise refusal_at("override_four_eyes", "Four eyes cannot be overridden for a person.")
    return FourEyes.OVERRIDE


async def _act(
    call: Call,
    asked: ItemAction | ItemError,
    command: Callable[[str], AnyCommand],
    of_person: Callable[[Work], Awaitable[items.Item]],
) -> Item:
    if asked.person:
        return await as_person(call, asked.item, asked.person, of_person)
    number, name = split_item_id(asked.item)
    return (await _run(call, number, command(name)))[0]


def _doing(act: privileges.ItemAction) -> Callable[[Work], Awaitable[items.Item]]:
    return lambda work: work.do(act)


async def _item_from(call: Call, step: AnsweredStep) -> Item:
    assert isinstance(step.reply, views.Items)
    renderer = await CaseDataRenderer.of(call.tenant, step.specification_id)
    return await renderer.item(step.number, step.reply.items[0], step.at)


@api.serves(Items.claim)
async def claim_item(call: Call, asked: ItemClaim) -> Item:
    return await as_person(call, asked.item, asked.person, Work.claim)


@api.serves(Items.delegate)
async def delegate_item(call: Call, asked: ItemDelegation) -> Item:
    to = await person_named(call, asked.to)
    return await as_person(
        call, asked.item, asked.person, lambda work: work.delegate(to, asked.override_four_eyes)
    )


@api.serves(Items.start, from_step=_item_from)
async def start_item(call: Call, asked: ItemAction) -> Item:
    return await _act(call, asked, commands.StartItem, Work.start)


@api.serves(Items.complete, from_step=_item_from)
async def complete_item(call: Call, asked: ItemCompletion) -> Item:
    (number, name), four_eyes = split_item_id(asked.item), four_eyes_of(asked)

    async def check_in(document: str) -> Item:
        command = commands.CompleteItem(name, document, start=True, merge=True, four_eyes=four_eyes)
        return (await _run(call, number, command))[0]

    with pointing_into("data"):
        if asked.person:
            note = f"Done through the API key {call.key.name}"
            return await as_person(
                call, asked.item, asked.person, lambda work: work.complete_with(asked.data, note)
            )
        return await data.with_output(call.tenant, number, name, asked.data, call.once(), check_in)


@api.serves(Items.throw, from_step=_item_from)
async def throw_error(call: Call, asked: ItemError) -> Item:
    thrown, four_eyes = (asked.error, asked.message), four_eyes_of(asked)
    return await _act(
        call,
        asked,
        lambda item: commands.ThrowError(item, *thrown, four_eyes=four_eyes),
        lambda work: work.throw(*thrown),
    )


@api.serves(Items.release, from_step=_item_from)
async def release_item(call: Call, asked: ItemAction) -> Item:
    return await _act(call, asked, commands.ReleaseItem, _doing(privileges.ItemAction.RELEASE))


@api.serves(Items.skip, from_step=_item_from)
async def skip_item(call: Call, asked: ItemSkip) -> Item:
    four_eyes, of_person = four_eyes_of(asked), _doing(privileges.ItemAction.SKIP)
    return await _act(call, asked, lambda item: commands.SkipItem(item, four_eyes), of_person)


@api.serves(Items.suspend, from_step=_item_from)
async def suspend_item(call: Call, asked: ItemAction) -> Item:
    return await _act(call, asked, commands.SuspendItem, _doing(privileges.ItemAction.SUSPEND))


@api.serves(Items.resume, from_step=_item_from)
async def resume_item(call: Call, asked: ItemAction) -> Item:
    return await _act(call, asked, commands.ResumeItem, _doing(privileges.ItemAction.RESUME))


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
