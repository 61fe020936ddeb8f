"""Running cases in the form in which YAWL exports them."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from functools import partial
from sys import getsizeof

from marina.core.items import Item, Status
from marina.core.kernel.case import above
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseState, NetView
from marina_router.routing.fan_out import check_list_size
from marina_router.routing.memory import reply_hold
from marina_router.services.yawl_xml.markup import (
    attributes,
    boolean,
    element,
    elements,
    given,
    specification_id,
)
from marina_router.services.yawl_xml.work_items import choice_group, unique_id
from marina_router.yawl.calls import B, Call, action
from marina_router.yawl.lists import Reply, as_reply, for_each, running_cases
from marina_router.yawl.states import Marking, condition_name, marking_of

_CASES_OR_RANGE = re.compile(r"\s*([0-9]{1,15})\s*(?:-\s*([0-9]{1,15})\s*)?")
_MOST_IDENTIFIERS = 200_000
_QUICK_IDENTIFIERS = 2000


@action(B, "exportCaseState", "exportAllCaseStates")
async def export(call: Call) -> Reply:
    async def running() -> list[int]:
        return [case.number for case in await running_cases(call)]

    return await export_cases(call, running, partial(export_of, call))


async def export_cases(
    call: Call,
    running: Callable[[], Awaitable[list[int]]],
    export_one: Callable[[int], Awaitable[str]],
) -> Reply:
    """Export the cases that a call names, out of those that are `running`."""
    size, hold = 0, reply_hold(call.tenant.traffic.shares)

    async def exported(number: int) -> str:
        nonlocal size
        text = await export_one(number)
        check_list_size(size := size + getsizeof(text))
        await hold.take(len(text))
        return text

    everything = call.form["action"] == "exportAllCaseStates"
    ranges = [] if everything else _ranges(call.form["caseID"])
    if everything or any(len(one) > 1 for one in ranges):
        numbers = [n for n in await running() if everything or any(n in one for one in ranges)]
    else:
        numbers = [one.start for one in ranges]
    return as_reply(["<cases>", *await for_each(call, numbers, exported), "</cases>"])


async def export_of(call: Call, number: int) -> str:
    marking = await marking_of(call, number)
    if _count_identifiers(marking) > _QUICK_IDENTIFIERS:
        return await asyncio.to_thread(lambda: _Export(marking).case())
    return _Export(marking).case()


def _count_identifiers(marking: Marking) -> int:
    """Count the identifiers that an export would list.

    Every child that a net has ever had is listed, in that net and in each one above it.
    """
    count = sum(net.children * (1 + net.path.count(".")) for net in marking.case.nets)
    if count > _MOST_IDENTIFIERS:
        raise Refusal(
            Cause.LIMIT,
            f"The export of case {marking.number} would list {count:,} instances;"
            f" the limit is {_MOST_IDENTIFIERS:,}.",
        )
    return count


def _ranges(listed: str) -> list[range]:
    found = [_CASES_OR_RANGE.fullmatch(part) for part in listed.split(",") if part.strip()]
    if None in found or len(found) > 1000:
        raise Refusal(
            Cause.INVALID, "The field caseID must list up to 1000 cases or ranges, as in 3,7-12."
        )
    ends = [sorted((int(one[1]), int(one[2] or one[1]))) for one in found if one]
    return [range(first, last + 1) for first, last in ends]


class _Export:
    def __init__(self, marking: Marking) -> None:
        self._marking, self._number, self._model = marking, marking.number, marking.model
        self._items = {item.serial: item for item in marking.case.items}
        self._identifiers: dict[str, str] = {}
        for net in sorted(marking.case.nets, key=lambda net: -len(net.path)):
            self._identifiers[net.path] = self._identifier(net.path)

    def case(self) -> str:
        runners = "".join(map(self._runner, self._marking.case.nets))
        items = "".join(map(self._item, self._items.values()))
        return f"<case><runners>{runners}</runners><workitems>{items}</workitems></case>"

    def _identifier(self, path: str) -> str:
        if path in self._identifiers:
            return self._identifiers[path]
        places, children = self._marking.inner_places(path), ""
        if view := self._marking.nets.get(path):
            net = self._model.nets[view.net]
            for condition, tokens in view.tokens.items():
                places += [condition_name(net, condition, "")] * tokens
            places += view.busy
            children = "".join(self._identifier(f"{path}.{n + 1}") for n in range(view.children))
        locations = "".join(element("location", place) for place in places)
        return (
            f'<identifier id="{self._number}{path}"><locations>{locations}</locations>'
            f"<children>{children}</children></identifier>"
        )

    def _runner(self, net: NetView) -> str:
        case, path = self._marking.case, net.path
        enabled = "".join(
            element("task", item.task)
            for item in self._items.values()
            if item.path == path and item.parent is None and item.status is not Status.PARENT
        )
        timed = (task for task in self._model.nets[net.net].tasks.values() if task.timer)
        states = (
            elements(taskname=task.name or task.id, state=net.timers.get(task.id, "dormant"))
            for task in timed
        )
        timers = "".join(f"<timerstate>{state}</timerstate>" for state in states)
        return (
            f"<runner>{element('parent', f'{self._number}{above(path)}' if path else '')}"
            f"{self._identifier(path)}<netdata>{net.data}</netdata>{specification_id(self._model)}"
            + elements(
                containingtask=self._marking.tasks[path].id if path else "",
                starttime=net.started_at,
                observer="" if path else case.observer,
                executionstatus="Suspended" if case.state is CaseState.SUSPENDED else "Normal",
            )
            + f"<enabledtasks>{enabled}</enabledtasks>"
            + f"<busytasks>{''.join(self._busy(net, task) for task in net.busy)}</busytasks>"
            + f"<timerstates>{timers}</timerstates></runner>"
        )

    def _busy(self, net: NetView, name: str) -> str:
        task, results = self._model.task(net.net, name), ""
        if task.instances and (root := task.decomposition):
            uid = attributes({"uid": f"{self._number}{net.path}:{name}"})
            results = f"<midata{uid}><{root}>{''.join(net.results.get(name, []))}</{root}></midata>"
            if root in self._model.nets:
                results += element("finished", len(net.results.get(name, [])))
        return f"<task>{given(name=name, timerexpiry=net.delays.get(name))}{results}</task>"

    def _id(self, item: Item) -> str:
        return f"{self._number}{item.id}!{unique_id(self._number, item.serial)}"

    def _item(self, item: Item) -> str:
        task = self._model.task(item.net, item.task)
        gateway = self._model.gateways[task.decomposition]
        before = Status.FIRED if item.parent is not None else Status.ENABLED
        before = Status.EXECUTING if item.started_at else before
        return (
            f"<item>{element('id', self._id(item))}{specification_id(self._model)}"
            + elements(
                enablement=item.enabled_at,
                firing=item.fired_at,
                start=item.started_at,
                status=item.status,
                prevstatus=before if item.status is Status.SUSPENDED else "",
                client=item.started_by,
                allowsdynamic=boolean(task.instances and task.instances.dynamic),
                manualresourcing=boolean(not gateway.automated),
            )
            + f"<data>{item.data or ''}</data>"
            + elements(
                timerstarted=boolean(item.timer_expiry),
                timerexpiry=item.timer_expiry,
                deferredgroupid=choice_group(self._number, item),
                codelet=gateway.codelet,
                parent="" if item.parent is None else self._id(self._items[item.parent]),
            )
            + "</item>"
        )
