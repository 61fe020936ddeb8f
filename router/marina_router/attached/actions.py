"""YAWL's interfaces, for a tenant with attached engines.

A call about a case that is open there is forwarded, with only the fields that are named here. A
list is merged with that of Marina's own engines. All else is answered as for any tenant.
"""

import contextlib
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable

from marina.core.commands import CancelCase, SkipItem
from marina.core.documents import Element, inner_xml, serialize
from marina.core.items import Status
from marina.core.refusals import Refusal, no_such_case
from marina_router.attached import client, ids
from marina_router.attached.announcements import announce_again
from marina_router.attached.calls import HasLeft, RemoteCase, find_remote
from marina_router.attached.lists import Entry, listed, moved_numbers, service_for
from marina_router.services.audit import correcting
from marina_router.services.destinations import outside_worklist, service_at
from marina_router.services.yawl_xml.markup import element, specification_id
from marina_router.yawl import exports, lists
from marina_router.yawl.calls import A, Call, E, Perform, X
from marina_router.yawl.lists import Reply, as_reply
from marina_router.yawl.specifications import definition

_ITEM_CHANGES = (
    *("checkout", "startOne", "checkin", "skip", "suspend", "unsuspend", "rollback"),
    "createInstance",
)
_ITEM_READS = (
    *("getWorkItem", "getChildren", "getWorkItemExpiryTime", "getStartingDataSnapshot"),
    *("checkAddInstanceEligible", "getParameterInstanceSummary", "rejectAnnouncedEnabledTask"),
)
_CASE_ACTIONS = (
    *("cancelCase", "getCaseData", "getCaseState", "getWorkItemInstanceSummary"),
    *("getSpecificationIDForCase", "getSpecificationForCase"),
)
# By action, the field that names its case or item.
_ID_FIELDS = {
    **dict.fromkeys((*_ITEM_CHANGES, *_ITEM_READS), "workItemID"),
    **dict.fromkeys(_CASE_ACTIONS, "caseID"),
    **dict.fromkeys(("reannounceWorkItem", "getWorkItemsWithIdentifier"), "id"),
}
_PASSED_ON = ("data", "logPredicate", "paramValueForMICreation")
_ID = re.compile(r"([1-9][0-9]{0,14})((?:\.[0-9]+)*(?::.+)?)", re.DOTALL)
_CASE_NUMBERS = re.compile(r'<(?:caseid|caseID|workItemID)>([0-9]+)|<identifier id="([0-9]+)"')


async def perform(call: Call, interface: str, own: Perform) -> Reply:
    """Answer an action. `own` answers it from Marina's own engines."""
    form, tenant = call.form, call.tenant
    action = form.get("action", "")
    if interface in (E, X):
        named = form.get("caseid") or form.get("caseID") or form.get("workitemID") or ""
        if (parts := _ID.fullmatch(named)) and (remote := await find_remote(tenant, int(parts[1]))):
            raise remote.refusal("Marina passes on only Interfaces A and B")
        return await own(call)
    is_list = action == "getWorkItemsWithIdentifier" and form["idType"].lower() != "case"
    if merge := _merge_items if is_list else _MERGES.get(action):
        return await merge(call, own)
    field = _ID_FIELDS.get(action, "")
    if field and (parts := _ID.fullmatch(form.get(field) or form.get("workitemID", ""))):
        while remote := await find_remote(tenant, int(parts[1])):
            with contextlib.suppress(HasLeft):
                return await _forward(call, remote, interface, action, parts[2])
    return await own(call)


async def _forward(call: Call, remote: RemoteCase, interface: str, action: str, rest: str) -> str:
    local_id = remote.case.local_id
    fields = {name: call.form[name] for name in _PASSED_ON if name in call.form}
    fields[_ID_FIELDS[action]] = local_id + rest
    if action == "skip" or (action == "cancelCase" and not rest):
        async with correcting(
            call.tenant, remote.case.number, SkipItem(rest) if action == "skip" else CancelCase()
        ):
            return await remote.change(action, **fields)
    if action in _ITEM_CHANGES:
        return await remote.change(action, **fields)
    if action == "cancelCase":
        raise no_such_case(call.form["caseID"])
    if interface == A or action == "rejectAnnouncedEnabledTask":
        return await _announce_item(remote, local_id + rest, rejected=interface != A)
    if action == "getWorkItemsWithIdentifier":
        fields["idType"] = "case"
    elif action == "getParameterInstanceSummary":
        fields["caseID"] = local_id
    elif action.startswith("getSpecification"):
        is_id = action == "getSpecificationIDForCase"
        return (
            specification_id(remote.record)
            if is_id
            else await definition(call.tenant, remote.record)
        )
    reply = await remote.read(action, **fields)
    if action != "getWorkItemsWithIdentifier":
        return reply
    number = str(remote.case.number)  # whatever else an engine finds by this id is not the tenant's
    items = await client.parsed(reply)
    return "".join(serialize(i) for i in items if ids.root_id(i.findtext("caseid", "")) == number)


async def _announce_item(remote: RemoteCase, item_id: str, rejected: bool) -> str:
    (item,) = await client.parsed(await remote.read("getWorkItem", workItemID=item_id))
    worklist = outside_worklist(remote.tenant) if rejected else None
    await announce_again(remote.tenant, [Entry(remote.case, item)], worklist)
    done = (
        "workitem rejection successful" if rejected else f"Work item' {_id_of(item)}' reannounced"
    )
    return element("success", done)


def _id_of(item: Element) -> str:
    return f"{item.findtext('caseid')}:{item.findtext('taskid')}"


async def _own_list(call: Call, own: Perform, entries: list[Entry]) -> tuple[str, list[Entry]]:
    """Marina's own part of a list, and those of the entries whose cases are not in it.

    It is asked for last, so a case that moves meanwhile is in one part or in both.
    """
    reply = await own(call)
    if not isinstance(reply, str):
        whole = b"".join([chunk async for chunk in reply]).decode()
        reply = whole.removeprefix("<response>").removesuffix("</response>")
    moved = await moved_numbers(call.tenant, entries)
    if moved:
        moved &= {int(one or other) for one, other in _CASE_NUMBERS.findall(reply)}
    return reply, [entry for entry in entries if entry.case.number not in moved]


def _inside(reply: str, pieces: list[str]) -> Reply:
    """Add pieces at the end of a reply's one element."""
    end = reply.rindex("</")
    return as_reply([reply[:end], *pieces, reply[end:]])


async def _merge_items(call: Call, own: Perform) -> Reply:
    form, tenant = call.form, call.tenant
    entries = await listed(tenant, "getLiveItems")
    if form["action"] == "getWorkItemsWithIdentifier":
        field = "taskid" if form["idType"].lower() == "task" else "specuri"
        entries = [one for one in entries if one.element.findtext(field) == form["id"]]
    elif form["action"] == "getWorkItemsForService":
        service = service_at(tenant, form["serviceuri"])
        entries = [
            one
            for one in (entries if service else ())
            if service_for(tenant, await tenant.model(one.case.specification_id), one.element)
            is service
        ]
    reply, entries = await _own_list(call, own, entries)
    return as_reply([reply, *(serialize(one.element) for one in entries)])


async def _items_in(call: Call, *statuses: Status) -> list[Entry]:
    entries = await listed(call.tenant, "getLiveItems")
    return [one for one in entries if one.element.findtext("status") in statuses]


async def _merge_item_ids(call: Call, own: Perform) -> Reply:
    reply, entries = await _own_list(call, own, await _items_in(call, Status.ENABLED, Status.FIRED))
    return _inside(reply, [element("workItemID", _id_of(one.element)) for one in entries])


async def _reannounce(call: Call, own: Perform) -> Reply:
    entries = await _items_in(call, lists.REANNOUNCED[call.form["action"]])
    await announce_again(call.tenant, entries)
    reply, _ = await _own_list(call, own, [])
    return re.sub("[0-9]+", lambda count: str(int(count[0]) + len(entries)), reply, count=1)


async def _merge_cases_of_specification(call: Call, own: Perform) -> Reply:
    try:
        record = call.specification()
    except Refusal:
        return await own(call)
    entries = await listed(call.tenant, "getAllRunningCases", record.id)
    reply, entries = await _own_list(call, own, entries)
    return reply + "".join(serialize(one.element) for one in entries)


async def _merge_all_cases(call: Call, _: Perform) -> Reply:
    grouped: dict[int, set[int]] = defaultdict(set)
    for entry in await listed(call.tenant, "getAllRunningCases"):
        grouped[entry.case.specification_id].add(entry.case.number)
    for case in await lists.running_cases(call):
        grouped[case.specification_id].add(case.number)
    return await lists.by_specification(call, grouped)


async def _merge_summaries(call: Call, own: Perform) -> Reply:
    entries = await listed(call.tenant, "getCaseInstanceSummary")
    reply, entries = await _own_list(call, own, entries)
    return _inside(reply, [serialize(one.element) for one in entries])


async def _merge_exports(call: Call, _: Perform) -> Reply:
    async def exported(number: int) -> str:
        if remote := await find_remote(call.tenant, number):
            reply = await remote.read("exportCaseState", caseID=remote.case.local_id)
            return inner_xml((await client.parsed(reply))[0])
        return await exports.export_of(call, number)

    async def running() -> list[int]:
        numbers = {one.case.number for one in await listed(call.tenant, "getAllRunningCases")}
        return sorted(numbers.union(case.number for case in await lists.running_cases(call)))

    return await exports.export_cases(call, running, exported)


_MERGES: dict[str, Callable[[Call, Perform], Awaitable[Reply]]] = {
    **dict.fromkeys(("getLiveItems", "getWorkItemsForService"), _merge_items),
    **dict.fromkeys(lists.REANNOUNCED, _reannounce),
    **dict.fromkeys(("exportCaseState", "exportAllCaseStates"), _merge_exports),
    "": _merge_item_ids,
    "getCasesForSpecification": _merge_cases_of_specification,
    "getAllRunningCases": _merge_all_cases,
    "getCaseInstanceSummary": _merge_summaries,
}
