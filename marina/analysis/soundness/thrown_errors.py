"""Shows the checker that a Throw task ends its subnet, with all the work that is left in it."""

from dataclasses import replace

from marina.core.automation.codelets import THROW
from marina.core.automation.errors import caught_errors
from marina.core.model import Flow, Gate, Net, Specification, Task


def with_throws_as_cancellations(spec: Specification) -> Specification:
    """Returns a copy for the checker, or `spec` itself if no subnet has such a task."""
    nets = dict(spec.nets)
    for net in spec.nets.values():
        for task in net.tasks.values() if net is not spec.root else ():
            gateway = spec.gateways.get(task.decomposition)
            if gateway and gateway.codelet == THROW and not caught_errors(gateway):
                nets[net.id] = _ended_by(nets[net.id], task)
    return spec if nets == spec.nets else replace(spec, nets=nets, cache={})


def _ended_by(net: Net, task: Task) -> Net:
    conditions = dict(net.conditions)
    task = replace(
        task,
        cancels_tasks=tuple(name for name in net.tasks if name != task.id),
        cancels_conditions=tuple(name for name in conditions if name not in (net.start, net.end)),
    )
    # It goes straight to the end, unless that would cut off what the file draws after it.
    after = [conditions[flow.condition] for flow in task.flows if flow.condition != net.end]
    if after and all(len(one.producers) > 1 for one in after):
        for one in after:
            others = tuple(name for name in one.producers if name != task.id)
            conditions[one.id] = replace(one, producers=others)
        end = conditions[net.end]
        conditions[net.end] = replace(end, producers=tuple(sorted({*end.producers, task.id})))
        task = replace(task, split=Gate.AND, flows=(Flow(condition=net.end, target=net.end),))
    return replace(net, tasks=net.tasks | {task.id: task}, conditions=conditions)
