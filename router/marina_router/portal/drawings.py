"""Nets on the portal's pages, and what is shown on top of them."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping

from markupsafe import Markup

from marina.analysis.drawing import Overlay, State, draw_net
from marina.core import events
from marina.core.history import HistoryEvent, is_skipped_or_timed_out
from marina.core.items import COMPLETED, Status
from marina.core.model import Gate, Net, Specification
from marina.core.report_facts import task_key
from marina.core.views import CaseChange, CaseState, CaseView
from marina.web.pages.formats import duration
from marina_router.portal.request_context import RequestContext

HEAT = ("#fffbe6", "#fde9a9", "#fcc97a", "#f8a064", "#ee7a62")  # portal.css has them too
_QUICK_ARCS = 200
_LIVE = {
    Status.ENABLED: State.ENABLED,
    Status.FIRED: State.BUSY,
    Status.EXECUTING: State.BUSY,
    Status.SUSPENDED: State.BUSY,
}


def chosen_net(context: RequestContext, spec: Specification) -> Net:
    return spec.nets.get(context.request.query_params.get("net", ""), spec.root)


async def drawing(
    context: RequestContext, spec: Specification, net: Net, overlay: Overlay
) -> Markup:
    arcs = sum(len(one.producers) + len(one.consumers) for one in net.conditions.values())
    if arcs <= _QUICK_ARCS:
        return Markup(draw_net(spec, net.id, overlay))
    sandbox, tenant = context.tenant.router.sandbox, context.tenant.id
    return Markup(await sandbox.run(draw_net, spec, net.id, overlay, tenant=tenant, seconds=20.0))


def progress(
    net: Net,
    case: CaseView | CaseChange | None,
    history: list[HistoryEvent],
    renamed: Mapping[str, str] | None = None,
) -> Overlay:
    """The overlay that shows how far a case is.

    All running instances of the net are shown together. What was done before a move counts.

    `renamed` has the mapping of a move that is only previewed.
    """
    steps: dict[str, list[int]] = defaultdict(list)
    ended: list[tuple[str, events.AnyEvent]] = []
    for event in (one.event for one in history):
        if isinstance(event, events.CaseMigrated):
            ended = [(event.tasks.get(task, task), earlier) for task, earlier in ended]
        elif task := _finished_task(net, event):
            ended.append((task, event))
    ended = [((renamed or {}).get(task, task), event) for task, event in ended]
    ended = [(task, event) for task, event in ended if task in net.tasks]
    # Nobody does an empty task, which is also what a task hidden by configuration has become.
    done = (
        t for t, event in ended if net.tasks[t].decomposition and not is_skipped_or_timed_out(event)
    )
    for step, task in enumerate(done, 1):
        steps[task].append(step)
    states = {task: State.DONE if task in steps else State.SKIPPED for task, _ in ended}
    tokens: Counter[str] = Counter()
    if case:
        states |= {
            i.task: _LIVE[i.status] for i in case.items if i.net == net.id and i.status in _LIVE
        }
        for instance in (one for one in case.nets if one.net == net.id):
            tokens.update(instance.tokens)
            states |= dict.fromkeys(instance.busy, State.BUSY)
        tokens.update([net.end] if case.state is CaseState.COMPLETED and states else [])
    if isinstance(case, CaseView):
        states |= {one.task: State.FAILED for one in case.incidents if one.task in states}
    bypasses = _not_chosen(net, [task for task, _ in ended], states, tokens)
    return Overlay(tokens=tokens, states=states, steps=steps, flows=dict.fromkeys(bypasses))


def _not_chosen(
    net: Net, ended: list[str], states: Mapping[str, State], tokens: Counter[str]
) -> set[tuple[str, str]]:
    """The flows of XOR-splits that were not taken, to places that the case can reach another way.

    History has no choices, so a split counts as having chosen the place that was reached first.
    """
    reached: dict[str, float] = dict.fromkeys(+tokens, len(ended))  # by condition: when next
    for name, state in states.items():
        if state not in (State.DONE, State.SKIPPED, State.ENABLED) and name in net.tasks:
            reached |= dict.fromkeys(net.tasks[name].inputs, len(ended))
    offered, chosen = set(), set()
    for when, name in reversed(list(enumerate(ended))):
        task = net.tasks[name]
        if task.split is Gate.XOR:
            first = min(reached.get(flow.condition, math.inf) for flow in task.flows)
            for flow in task.flows:
                condition = net.conditions[flow.condition]
                joins = (len(net.tasks[one].inputs) > 1 for one in condition.consumers)
                if len(condition.producers) > 1 or any(joins):
                    offered.add((name, flow.target))
                if reached.get(flow.condition) == first:
                    chosen.add((name, flow.target))
        reached |= dict.fromkeys(task.inputs, when)
    return offered - chosen


def _finished_task(net: Net, event: events.AnyEvent) -> str:
    if isinstance(event, events.ItemChanged) and event.item.status in COMPLETED:
        return event.item.task if event.item.net == net.id else ""
    return event.task if isinstance(event, events.TaskPassed) and event.net == net.id else ""


def heat(net: Net, means: Mapping[str, float]) -> Overlay:
    """The overlay of mean waits by `task_key`, coloured relative to the model's slowest task."""
    slowest = max(means.values(), default=0) or 1
    here = {task: means[key] for task in net.tasks if (key := task_key(net.id, task)) in means}
    return Overlay(
        colours={
            task: HEAT[round(mean / slowest * (len(HEAT) - 1))] for task, mean in here.items()
        },
        captions={task: duration(mean) for task, mean in here.items()},
    )
