"""What is left of a net once its blocked ports are closed.

A choice that has another way is steered away from a closed one. Where there is no other way, a case
would be stuck, and that is refused: leaving out more than was asked would change the process.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NoReturn

from marina.analysis.configuring.options import Options, neighbours_before
from marina.analysis.soundness.reports import label, labels
from marina.analysis.soundness.token_game import within_reach
from marina.core.model import Gate, Net, Task
from marina.core.refusals import Cause, Refusal


def pruned(net: Net, options: Mapping[str, Options]) -> Net:
    """The net with only the elements that a token can reach, and the flows that it can take."""
    tasks = {
        name: _with_open_ports(net, task, options.get(name)) for name, task in net.tasks.items()
    }
    while True:
        left = _connected(net, tasks)
        reached = within_reach(left, [net.start], without="")
        left = _connected(net, {name: task for name, task in tasks.items() if name in reached})
        closed = {
            name
            for name, condition in left.conditions.items()
            if name in reached and not condition.consumers and name != net.end
        }
        if net.start in closed:
            _refuse(f'No case of "{net.id}" could begin: the way from its start is blocked.')
        for task in left.tasks.values():
            tasks[task.id] = _without_closed_flows(net, task, closed)
        if not closed:
            break
    if net.end not in reached:
        _refuse(f'No case of "{net.id}" could end: every way to its end is blocked.')
    for task in left.tasks.values():
        task.inputs = tuple(name for name in task.inputs if name in reached)
    left.conditions = {name: one for name, one in left.conditions.items() if name in reached}
    return left


def _with_open_ports(net: Net, task: Task, options: Options | None) -> Task:
    if options is None:
        return replace(task)
    ways_in = {end for port in options.join if port.setting != "blocked" for end in port.elements}
    ways_out = {end for port in options.split if port.setting != "blocked" for end in port.elements}
    sources = zip(task.inputs, neighbours_before(net, task), strict=True)
    return replace(
        task,
        inputs=tuple(condition for condition, source in sources if source in ways_in),
        flows=tuple(flow for flow in task.flows if flow.target in ways_out),
    )


def _connected(net: Net, tasks: dict[str, Task]) -> Net:
    conditions = {
        name: replace(
            condition,
            consumers=tuple(
                t for t in condition.consumers if t in tasks and name in tasks[t].inputs
            ),
        )
        for name, condition in net.conditions.items()
    }
    return replace(net, tasks=tasks, conditions=conditions)


def _without_closed_flows(net: Net, task: Task, closed: set[str]) -> Task:
    flows = tuple(flow for flow in task.flows if flow.condition not in closed)
    if not task.flows:
        _refuse(f"A case would be stuck in {label(net, task.id)}: every way out is blocked.")
    if not flows or (task.split is Gate.AND and len(flows) < len(task.flows)):
        shut = [flow.condition for flow in task.flows if flow.condition in closed]
        next_tasks = [name for one in shut for name in net.conditions[one].consumers]
        _refuse(
            f"A case would deadlock after {label(net, task.id)}, because"
            f" {labels(net, next_tasks)} could never start. To skip a task, hide it."
        )
    return replace(task, flows=flows)


def _refuse(reason: str) -> NoReturn:
    raise Refusal(Cause.INVALID, f"These choices make the model unsound. {reason}")
