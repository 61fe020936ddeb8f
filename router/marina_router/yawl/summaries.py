"""The summaries of running cases that YAWL's monitor service shows."""

import re
from sys import getsizeof
from time import time

from marina.core.events import CaseStarted
from marina.core.history import HistoryEvent
from marina.core.items import FINISHED, Item, Status
from marina.core.model import Mapping, Specification
from marina.protocol.messages import OpenCase
from marina_router.routing.fan_out import check_list_size
from marina_router.routing.memory import part_of_request, reply_hold
from marina_router.services.case_statistics import first_events
from marina_router.services.cases import split_item_id, whole_case
from marina_router.services.process_log import OUTPUT, Instance, text_of, variables_in
from marina_router.services.yawl_xml.markup import elements
from marina_router.services.yawl_xml.work_items import case_parameters
from marina_router.yawl.calls import B, Call, action, unless_gone
from marina_router.yawl.lists import Reply, as_reply, running_cases
from marina_router.yawl.logs import records_of

_CASES_PER_READ = 50
_STATUS_NAMES = {Status.PARENT: "IsParent", Status.CANCELLED: "Deleted"}
_OUTER_TAGS = re.compile(r"^\s*<[^>]*>|</[^>]*>\s*$")


@action(B, "getCaseInstanceSummary")
async def cases(call: Call) -> Reply:
    running, size, tenant = await running_cases(call), 0, call.tenant
    each: list[str] = []
    hold = reply_hold(tenant.traffic.shares)
    while some := running[len(each) : len(each) + _CASES_PER_READ]:
        numbers = [case.number for case in some]
        with part_of_request(tenant.traffic.shares):
            starts = await first_events(tenant, numbers)
            for case, start in zip(some, starts, strict=False):
                each.append(_case(await call.model(case.specification_id), case, start or []))
                check_list_size(size := size + getsizeof(each[-1]))
                await hold.take(len(each[-1]))
    since = tenant.record.created_at
    return as_reply([f'<caseInstances startuptime="{since}">', *each, "</caseInstances>"])


def _case(model: Specification, case: OpenCase, history_events: list[HistoryEvent]) -> str:
    starts = (one.event.data for one in history_events if type(one.event) is CaseStarted)
    fields = elements(
        caseid=case.number,
        caseparams=next((case_parameters(model, data) for data in starts), ""),
        specidentifier=model.identifier,
        specversion=model.version,
        specuri=model.uri,
        starttime=case.started_at,
    )
    return f"<caseInstance>{fields}<logdataitemlist/></caseInstance>"


async def _items(
    call: Call, number: int, with_data: bool = False
) -> dict[str, tuple[Item, Specification, Instance | None]]:
    """By id, the latest item that a running case has had, its version, and what is logged of it."""
    case = await call.running_case(number)
    log = (await records_of(call, number, with_data)).log
    logged = {one.item.serial: one for one in log.instances if one.item}
    present = await call.model(case.specification_id)
    items = {one.item.serial: (one.item, one.model) for one in logged.values() if one.item}
    items |= {item.serial: (item, present) for item in case.reply.items}
    return {item.id: (item, model, logged.get(item.serial)) for item, model in items.values()}


@action(B, "getWorkItemInstanceSummary")
async def work_items(call: Call) -> str:
    case_id = call.form["caseID"]
    return await unless_gone(_work_items(call, case_id)) or "<workitems/>"


async def _work_items(call: Call, case_id: str) -> str:
    items = await _items(call, whole_case(case_id))
    each = []
    for item, model, logged in items.values():
        ends = [one for one in logged.entries if one.descriptor in FINISHED] if logged else []
        status = Status(ends[-1].descriptor) if ends else item.status
        task = model.task(item.net, item.task)
        fields = elements(
            id=f"{case_id}{item.id}",
            taskid=task.id,
            taskname=task.name,
            caseid=f"{case_id}{item.path}",
            status=f"status{_STATUS_NAMES.get(status, status)}",
            resource=item.started_by,
            timerStatus=_timer_status(item, bool(ends)) if task.timer else "Nil",
            enabledtime=item.enabled_at,
            starttime=item.started_at,
            completiontime=ends[-1].at if ends else 0,
            timerexpiry=item.timer_expiry,
        )
        each.append(f"<workitemInstance>{fields}</workitemInstance>")
    return f"<workitemInstances>{''.join(each)}</workitemInstances>"


def _timer_status(item: Item, ended: bool) -> str:
    if ended:
        return "Closed"
    if not item.timer_expiry:
        return "Dormant"
    return "Active" if time() * 1000 < item.timer_expiry else "Expired"


@action(B, "getParameterInstanceSummary")
async def parameters(call: Call) -> str:
    item_id = call.form["workItemID"]
    return await unless_gone(_parameters(call, item_id)) or "<parameters/>"


async def _parameters(call: Call, item_id: str) -> str:
    number, name = split_item_id(item_id)
    items = await _items(call, number, with_data=True)
    if name not in items:
        return ""
    item, model, logged = items[name]
    task = model.task(item.net, item.task)
    gateway = model.gateways[task.decomposition]
    given = {str(one.tag): text_of(one) for one in variables_in(item.data)} if item.data else {}
    entries = logged.entries if logged else []
    results = {d.name: d.value for entry in entries for d in entry.data if d.descriptor == OUTPUT}
    each = []
    for variable in (gateway.inputs | gateway.outputs).values() if item.data else ():
        name = variable.name
        usage = "inputOutput" if name in gateway.outputs else "inputOnly"
        source = re.compile(rf"/{re.escape(gateway.id)}/{re.escape(name)}(?![\w.-])")
        fields = elements(
            name=name,
            dataType=variable.type,
            dataSchema=variable.type,
            usage=usage if name in gateway.inputs else "outputOnly",
            inputPredicate=_binding([one for one in task.input_mappings if one.target == name]),
            outputPredicate=_binding(
                [m for m in task.output_mappings if source.search(m.query.text)]
            ),
            originalValue=given.get(name, ""),
            defaultValue=variable.default_value or "",
            value=(given | results).get(name, ""),
        )
        each.append(f"<parameterInstance>{fields}</parameterInstance>")
    return f"<parameterInstances>{''.join(each)}</parameterInstances>"


def _binding(mappings: list[Mapping]) -> str:
    return _OUTER_TAGS.sub("", mappings[0].query.text) if mappings else ""
