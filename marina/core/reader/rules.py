"""The rules of the language that concern a task or a net as a whole."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from graphlib import CycleError, TopologicalSorter

from marina.core.automation.errors import error_variables
from marina.core.automation.mail import template_faults
from marina.core.graphs import Key, reachable
from marina.core.model import Decomposition, Gate, Instances, Net, Query, Specification, Task
from marina.core.net_paths import downstream, preceding
from marina.core.reader.findings import Findings
from marina.core.retention import KEEP_DAYS, KEEP_DAYS_RULE, keep_days


def check_rules(spec: Specification, findings: Findings) -> None:
    used = set(reachable([spec.root.id], partial(_called_by, spec)))
    for net in spec.nets.values():
        for task in net.tasks.values():
            for line, complaint in (*_split_faults(task), *_data_faults(spec, net, task)):
                findings.fault(task.id, line, f'The task "{task.id}" {complaint}.')
            for complaint in _warnings(spec, net, task):
                findings.warn(task.line, f'The task "{task.id}" {complaint}.')
        _check_paths(net, findings)
    for decomposition in (*spec.nets.values(), *spec.gateways.values()):
        if decomposition.id not in used:
            findings.warn(decomposition.line, f'Nothing uses "{decomposition.id}".')
    if spec.root.attributes.get(KEEP_DAYS, "").strip() and not keep_days(spec):
        findings.fault(spec.root.id, spec.root.line, f"The attribute {KEEP_DAYS_RULE}.")
    for owner, fault in template_faults(spec):
        findings.fault(owner.id, owner.line, f'"{owner.id}" cannot be used. {fault}')
    _check_endless_loops(spec, used, findings)


def _called_by(spec: Specification, name: str) -> Iterable[str]:
    net = spec.nets.get(name)
    return [task.decomposition for task in net.tasks.values()] if net else ()


def _split_faults(task: Task) -> Iterator[tuple[int, str]]:
    split = f"an {task.split.upper()}-split"
    for flow in task.flows:
        line = flow.predicate.line if flow.predicate else task.line
        its = f'has {split}, so its flow to "{flow.target}"'
        if task.split is Gate.AND:
            if flow.predicate or flow.default:
                yield line, f"{its} may not have a predicate or be the default"
        elif task.split is Gate.OR:
            if not flow.predicate:
                yield line, f"{its} needs a predicate"
            elif flow.ordering is not None:
                yield line, f"{its} may not have an ordering"
        elif bool(flow.predicate) == flow.default:
            yield line, f"{its} needs either a predicate or <isDefaultFlow/>, but not both"
        elif flow.predicate and flow.ordering is None:
            yield line, f"{its} needs an ordering on its predicate"
    defaults = sum(flow.default for flow in task.flows)
    if task.split is not Gate.AND and defaults != 1:
        yield task.line, f"has {split}, which needs exactly one default flow, but has {defaults}"
    for ordering in _repeated(f.ordering for f in task.flows if f.ordering is not None):
        yield task.line, f"has more than one predicate with the ordering {ordering}"


def _repeated(values: Iterable[Key]) -> list[Key]:
    return [value for value, count in Counter(values).items() if count > 1]


def _data_faults(spec: Specification, net: Net, task: Task) -> Iterator[tuple[int, str]]:
    called = spec.decomposition(task.decomposition)
    if called:
        yield from _input_faults(task, called)
        yield from _output_faults(task, net)
        for role, name in error_variables(called).items():
            if name not in net.variables:
                yield called.line, f'has the {role} "{name}", which is no variable of "{net.id}"'
        if task.instances:
            yield from _bound_faults(task.instances)
    elif task.decomposition:
        yield task.line, f'decomposes to "{task.decomposition}", which is not in the file'
    elif task.instances:
        yield task.line, "has multiple instances, so it needs a decomposition"
    elif task.input_mappings or task.output_mappings:
        yield task.line, "has mappings, so it needs a decomposition"


def _input_faults(task: Task, called: Decomposition) -> Iterator[tuple[int, str]]:
    targets = [mapping.target for mapping in task.input_mappings]
    for name in _repeated(targets):
        yield task.line, f'has more than one mapping to the input parameter "{name}"'
    mapped = {*targets, task.instances and task.instances.parameter}
    for name in called.inputs:
        if name not in mapped:
            yield task.line, f'has no mapping for the input parameter "{name}" of "{called.id}"'


def _output_faults(task: Task, net: Net) -> Iterator[tuple[int, str]]:
    targets = [(mapping.target, mapping.query) for mapping in task.output_mappings]
    if task.instances and task.instances.output:
        targets.append((task.instances.result_variable, task.instances.output))
    for name, query in targets:
        if name not in net.variables:
            yield query.line, f'maps its output to "{name}", which is no variable of "{net.id}"'
    for name in _repeated(name for name, _ in targets):
        yield task.line, f'has more than one mapping to the net variable "{name}"'


def _constant(query: Query) -> int | None:
    digits = query.text.removeprefix("-")
    return int(query.text) if digits.isdecimal() and len(digits) < 20 else None


def _bound_faults(instances: Instances) -> Iterator[tuple[int, str]]:
    for name in ("minimum", "maximum", "threshold"):
        query: Query = getattr(instances, name)
        if (number := _constant(query)) is not None and number < 1:
            yield query.line, f"has the {name} {number}, but it must be at least 1"
    least, most = _constant(instances.minimum), _constant(instances.maximum)
    if least and most and least > most:
        yield instances.minimum.line, f"has the minimum {least}, above its maximum {most}"


def _warnings(spec: Specification, net: Net, task: Task) -> Iterator[str]:
    called = spec.decomposition(task.decomposition)
    for mapping in task.input_mappings:
        if called and mapping.target not in called.inputs:
            yield f'maps to "{mapping.target}", which is no input parameter; the mapping is ignored'
    if task.timer and task.decomposition in spec.nets:
        yield "has a timer but no work item to time"
    if task.timer and task.timer.variable and task.timer.variable not in net.variables:
        yield f'takes its timer from "{task.timer.variable}", which is no variable of "{net.id}"'


def _check_paths(net: Net, findings: Findings) -> None:
    from_start = downstream(net, [net.start])
    to_end = set(reachable([net.end], partial(preceding, net)))
    drawn = [("task", task.id, task.line) for task in net.tasks.values()]
    drawn += [("condition", c.id, c.line) for c in net.conditions.values() if not c.implicit]
    for kind, name, line in drawn:
        if name not in from_start:
            findings.fault(name, line, f'No path leads from "{net.start}" to the {kind} "{name}".')
        elif name not in to_end:
            findings.fault(name, line, f'No path leads from the {kind} "{name}" to "{net.end}".')


def _check_endless_loops(spec: Specification, used: set[str], findings: Findings) -> None:
    """Reports rings of empty tasks, and nets that start by calling each other.

    Neither ever waits.
    """
    for in_use in (True, False):
        nets = [net for net in spec.nets.values() if (net.id in used) == in_use]
        ring = _find_ring(spec, nets)
        if not ring:
            continue
        first = min(ring, key=lambda task: task.line)
        names = ", ".join(f'"{task.id}"' for task in ring[:10])
        message = f'The task "{first.id}" is in a loop that never creates a work item: {names}.'
        if in_use:
            findings.fault(first.id, first.line, message)
        else:
            findings.warn(first.line, message)


def _find_ring(spec: Specification, nets: list[Net]) -> list[Task]:
    graph: dict[object, list[object]] = {}
    for net in nets:
        opening = net.conditions[net.start].consumers
        graph[net] = [net.tasks[name] for name in opening]
        for condition in net.conditions.values():
            following = (net.tasks[name] for name in condition.consumers)
            graph[condition] = [task for task in following if not task.decomposition]
        for task in net.tasks.values():
            if not task.decomposition:
                graph[task] = [net.conditions[flow.condition] for flow in task.flows]
            elif task.decomposition in spec.nets:
                graph[task] = [spec.nets[task.decomposition]]
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as cycle:
        return [node for node in reversed(cycle.args[1][1:]) if isinstance(node, Task)]
    return []
