"""Actions on all of a tenant's running cases or live work items."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from itertools import islice
from sys import getsizeof

from marina.core.commands import ReadItems, Reannounce
from marina.core.items import STARTABLE, Item, Status
from marina.core.model import Specification
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseState, Items
from marina.protocol.messages import OpenCase
from marina_router.routing.fan_out import check_list_size, live_items, open_cases
from marina_router.routing.memory import part_of_request
from marina_router.services.cases import case_number
from marina_router.services.destinations import recipients_of, service_at
from marina_router.services.specifications import record_of
from marina_router.services.yawl_xml.markup import attributes, element
from marina_router.services.yawl_xml.work_items import work_item, work_items
from marina_router.yawl.calls import A, B, Call, Result, action, unless_gone

_AT_ONCE = 32
_ITEM_CHARACTERS = 500  # without its data
_CHUNK_CHARACTERS = 1 << 18

Reply = str | AsyncIterator[bytes]


async def running_cases(call: Call, specification_id: int = 0) -> list[OpenCase]:
    found = await open_cases(call.tenant, specification_id)
    return [case for case in found if case.state != CaseState.SCHEDULED]


def as_reply(pieces: list[str]) -> Reply:
    """Join the pieces of a complete list, or send a long one in chunks to spare copies."""
    if sum(map(len, pieces)) <= _CHUNK_CHARACTERS:
        return "".join(pieces)

    async def chunks() -> AsyncIterator[bytes]:
        chunk = "<response>"
        pieces.reverse()
        while pieces:
            chunk += pieces.pop()
            if len(chunk) >= _CHUNK_CHARACTERS:
                yield chunk.encode()
                chunk = ""
        yield f"{chunk}</response>".encode()

    return chunks()


async def for_each(
    call: Call, numbers: Iterable[int], work: Callable[[int], Awaitable[Result]]
) -> list[Result]:
    """Do `work` on each case, some at a time. Cases that have ended meanwhile are left out."""

    async def one(number: int) -> Result | None:
        with part_of_request(call.tenant.traffic.shares):
            return await unless_gone(work(number))

    results: list[Result | None] = []
    remaining = iter(numbers)
    while some := list(islice(remaining, _AT_ONCE)):
        working = [asyncio.create_task(one(number)) for number in some]
        try:
            results += await asyncio.gather(*working)
        finally:
            for task in working:  # after a refusal they would go on, outside the tenant's share
                task.cancel()
    return [result for result in results if result is not None]


async def _each_item(
    call: Call, cases: list[OpenCase]
) -> AsyncIterator[tuple[Specification, int, Item]]:
    """Yield the items of cases, and empty `cases` meanwhile so that no list is held twice."""
    cases.reverse()
    size = 0
    while cases:
        case = cases.pop()
        specification = await call.model(case.specification_id)
        for item in case.items:
            yield specification, case.number, item
            size += _ITEM_CHARACTERS + len(item.data or "")
            if size >= _CHUNK_CHARACTERS:  # other tenants' calls go in between
                size = 0
                await asyncio.sleep(0)


async def _describe(call: Call, specification_id: int = 0, task: str = "") -> list[str]:
    cases = await live_items(call.tenant, specification_id, task)
    return [work_item(*found) async for found in _each_item(call, cases)]


@action(B, "getLiveItems")
async def all_items(call: Call) -> Reply:
    return as_reply(await _describe(call))


@action(B, "")
async def available_item_ids(call: Call) -> str:
    ids = [
        element("workItemID", f"{number}{item.id}")
        async for _, number, item in _each_item(call, await live_items(call.tenant))
        if item.status in STARTABLE
    ]
    return f"<ids>{''.join(ids)}</ids>"


@action(B, "getWorkItemsWithIdentifier")
async def items_by_identifier(call: Call) -> Reply:
    kind, name = call.form["idType"].lower(), call.form["id"]
    if kind == "case":
        return await unless_gone(_items_of_case(call, name)) or ""
    if kind == "task":
        return as_reply(await _describe(call, task=name)) if name else ""
    if kind == "spec":
        versions = [one.id for one in call.tenant.specifications.values() if one.uri == name]
        pieces: list[str] = []
        for version in versions:
            pieces += await _describe(call, version)
            check_list_size(sum(map(getsizeof, pieces)))
        return as_reply(pieces)
    raise Refusal(Cause.INVALID, "The field idType must be case, spec or task.")


async def _items_of_case(call: Call, case_id: str) -> str:
    number = case_number(case_id)
    answer = await call.run(number, ReadItems(), Items)
    items = answer.reply.items
    if path := case_id.removeprefix(str(number)):
        items = [item for item in items if f"{item.path}.".startswith(f"{path}.")]
    return work_items(await call.model(answer.specification_id), number, items)


@action(B, "getWorkItemsForService")
async def items_of_service(call: Call) -> Reply:
    tenant = call.tenant
    if (service := service_at(tenant, call.form["serviceuri"])) is None:
        return ""
    found = []
    async for model, number, item in _each_item(call, await live_items(tenant)):
        if recipients_of(tenant).service_for(model, model.task(item.net, item.task)) is service:
            found.append(work_item(model, number, item))
    return as_reply(found)


def _case_ids(numbers: Iterable[int]) -> str:
    return "".join([f"<caseID>{number}</caseID>" for number in numbers])


@action(B, "getCasesForSpecification")
async def cases_of_specification(call: Call) -> str:
    async def listed() -> str:
        return _case_ids(one.number for one in await running_cases(call, call.specification().id))

    return await unless_gone(listed()) or ""


@action(B, "getAllRunningCases")
async def all_cases(call: Call) -> str:
    grouped = defaultdict(list)
    for case in await running_cases(call):
        grouped[case.specification_id].append(case.number)
    return await by_specification(call, grouped)


async def by_specification(call: Call, grouped: Mapping[int, Iterable[int]]) -> str:
    """Write the numbers of cases, which are grouped by the id of their specification."""
    groups = []
    for specification_id, numbers in grouped.items():
        record = await record_of(call.tenant, specification_id)
        names = {"identifier": record.identifier, "version": record.version, "uri": record.uri}
        named = attributes({name: value for name, value in names.items() if value})
        groups.append(f"<specificationID{named}>{_case_ids(sorted(numbers))}</specificationID>")
    return f"<AllRunningCases>{''.join(groups)}</AllRunningCases>"


REANNOUNCED = {
    "reannounceEnabledWorkItems": Status.ENABLED,
    "reannounceFiredWorkItems": Status.FIRED,
    "reannounceExecutingWorkItems": Status.EXECUTING,
}


@action(A, *REANNOUNCED)
async def reannounce(call: Call) -> str:
    status = REANNOUNCED[call.form["action"]]

    async def announce(number: int) -> int:
        return len((await call.run(number, Reannounce(status=status), Items)).reply.items)

    with part_of_request(call.tenant.traffic.shares):
        numbers = [
            case.number
            for case in await live_items(call.tenant)
            if any(item.status is status for item in case.items)
        ]
    count = sum(await for_each(call, numbers, announce))
    return element("success", f"{count} {status.lower()} work items reannounced")
