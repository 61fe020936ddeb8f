"""Actions on all of a tenant's running cases or live work items."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from itertools import islice

from engine_api.messages import OpenCase
from router.operations.cases import case_number
from router.operations.lists import live_items, open_cases
from router.operations.specifications import record_of
from router.yawl.calls import A, B, Call, Result, action, unless_gone
from router.yawl.clients import service_at, service_named
from router.yawl.markup import attributes, element
from router.yawl.records import work_item, work_items
from store.destinations import DEFAULT_WORKLIST
from workflow.commands import ReadItems, Reannounce
from workflow.items import Item, Status
from workflow.model import Specification
from workflow.refusals import Cause, Refusal
from workflow.views import CaseState, Items

_AT_ONCE = 32
_BETWEEN_PAUSES = 500


async def running_cases(call: Call, specification_id: int = 0) -> list[OpenCase]:
    found = await open_cases(call.router, call.tenant, specification_id)
    return [case for case in found if case.state != CaseState.SCHEDULED]


async def for_each(
    numbers: Iterable[int], work: Callable[[int], Awaitable[Result]]
) -> list[Result]:
    """The results for those of the cases that have not ended meanwhile."""
    results: list[Result | None] = []
    remaining = iter(numbers)
    while some := list(islice(remaining, _AT_ONCE)):
        results += await asyncio.gather(*(unless_gone(work(number)) for number in some))
    return [result for result in results if result is not None]


async def _each_item(
    call: Call, cases: list[OpenCase]
) -> AsyncIterator[tuple[Specification, int, Item]]:
    for position, case in enumerate(cases, 1):
        specification = await call.model(case.specification_id)
        for item in case.items:
            yield specification, case.number, item
        if position % _BETWEEN_PAUSES == 0:  # other tenants' calls go in between
            await asyncio.sleep(0)


async def _describe(call: Call, specification_id: int = 0, task: str = "") -> str:
    cases = await live_items(call.router, call.tenant, specification_id, task)
    return "".join([work_item(*found) async for found in _each_item(call, cases)])


@action(B, "getLiveItems")
async def all_items(call: Call) -> str:
    return await _describe(call)


@action(B, "")
async def available_item_ids(call: Call) -> str:
    ids = [
        element("workItemID", f"{number}{item.id}")
        async for _, number, item in _each_item(call, await live_items(call.router, call.tenant))
        if item.status in (Status.ENABLED, Status.FIRED)
    ]
    return f"<ids>{''.join(ids)}</ids>"


@action(B, "getWorkItemsWithIdentifier")
async def items_by_identifier(call: Call) -> str:
    kind, name = call.form["idType"].lower(), call.form["id"]
    if kind == "case":
        return await unless_gone(_items_of_case(call, name)) or ""
    if kind == "task":
        return await _describe(call, task=name) if name else ""
    if kind == "spec":
        versions = [one.id for one in call.tenant.specifications.values() if one.uri == name]
        return "".join([await _describe(call, version) for version in versions])
    raise Refusal(Cause.INVALID, "The field idType must be case, spec or task.")


async def _items_of_case(call: Call, case_id: str) -> str:
    number = case_number(case_id)
    answer = await call.run(number, ReadItems(), Items)
    items = answer.reply.items
    if path := case_id.removeprefix(str(number)):
        items = [item for item in items if f"{item.path}.".startswith(f"{path}.")]
    return work_items(await call.model(answer.specification_id), number, items)


@action(B, "getWorkItemsForService")
async def items_of_service(call: Call) -> str:
    tenant = call.tenant
    if (service := service_at(tenant, call.form["serviceuri"])) is None:
        return ""
    default = service_named(tenant, DEFAULT_WORKLIST)
    found = []
    async for model, number, item in _each_item(call, await live_items(call.router, tenant)):
        gateway = model.gateways[model.task(item.net, item.task).decomposition]
        if (service_at(tenant, gateway.service) or default) is service:
            found.append(work_item(model, number, item))
    return "".join(found)


def _case_ids(cases: list[OpenCase]) -> str:
    return "".join([f"<caseID>{case.number}</caseID>" for case in cases])


@action(B, "getCasesForSpecification")
async def cases_of_specification(call: Call) -> str:
    async def listed() -> str:
        return _case_ids(await running_cases(call, call.specification().id))

    return await unless_gone(listed()) or ""


@action(B, "getAllRunningCases")
async def all_cases(call: Call) -> str:
    grouped = defaultdict(list)
    for case in await running_cases(call):
        grouped[case.specification_id].append(case)
    groups = []
    for specification_id, cases in grouped.items():
        record = await record_of(call.router, call.tenant, specification_id)
        names = {"identifier": record.identifier, "version": record.version, "uri": record.uri}
        named = attributes({name: value for name, value in names.items() if value})
        groups.append(f"<specificationID{named}>{_case_ids(cases)}</specificationID>")
    return f"<AllRunningCases>{''.join(groups)}</AllRunningCases>"


_REANNOUNCED = {
    "reannounceEnabledWorkItems": Status.ENABLED,
    "reannounceFiredWorkItems": Status.FIRED,
    "reannounceExecutingWorkItems": Status.EXECUTING,
}


@action(A, *_REANNOUNCED)
async def reannounce(call: Call) -> str:
    status = _REANNOUNCED[call.form["action"]]
    cases = await live_items(call.router, call.tenant)
    answers = await for_each(
        (case.number for case in cases if any(item.status is status for item in case.items)),
        lambda number: call.run(number, Reannounce(status=status), Items),
    )
    count = sum(len(answer.reply.items) for answer in answers)
    return element("success", f"{count} {status.lower()} work items reannounced")
