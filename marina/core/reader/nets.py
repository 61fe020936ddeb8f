"""Reads the tasks and conditions of a net and connects them, adding the hidden conditions."""

from collections import defaultdict

from marina.core.documents import Element, local_name
from marina.core.model import Condition, Flow, Task
from marina.core.reader.elements import attribute, child, children, line_of, raw_text, required
from marina.core.reader.findings import Findings
from marina.core.reader.tasks import query_in, read_task


class NetBuilder:
    """The elements of one `<processControlElements>`, connected."""

    def __init__(self, elements: Element, net: str, findings: Findings) -> None:
        self.start = attribute(child(elements, "inputCondition"), "id")
        self.end = attribute(child(elements, "outputCondition"), "id")
        self.tasks: dict[str, Task] = {}
        self.conditions: dict[str, Condition] = {}
        self._net = net
        self._findings = findings
        self._written: dict[str, Element] = {}
        self._hidden: dict[tuple[str, str], str] = {}
        self._before: dict[str, list[str]] = defaultdict(list)
        self._after: dict[str, list[str]] = defaultdict(list)
        for element in elements:
            self._declare(element)
        for source, element in self._written.items():
            self._connect(source, element)
        for task in self.tasks.values():
            task.inputs = tuple(self._before[task.id])
            self._read_cancellation(task)
        for condition in self.conditions.values():
            condition.producers = tuple(self._before[condition.id])
            condition.consumers = tuple(self._after[condition.id])

    def _fault(self, owner: str, element: Element, complaint: str) -> None:
        kind = "task" if owner in self.tasks else "condition"
        self._findings.fault(owner, line_of(element), f'The {kind} "{owner}" {complaint}.')

    def _declare(self, element: Element) -> None:
        name = attribute(element, "id")
        if name in self._written:
            first = line_of(self._written[name])
            self._fault(name, element, f"at line {first} already has this id")
            return
        self._written[name] = element
        if local_name(element) == "task":
            self.tasks[name] = read_task(element, self._net, self._findings)
        else:
            self.conditions[name] = Condition(
                id=name,
                name=raw_text(element, "name"),
                documentation=raw_text(element, "documentation"),
                line=line_of(element),
            )

    def _connect(self, source: str, element: Element) -> None:
        # A flow that is written twice is one flow.
        written = {
            attribute(required(flow, "nextElementRef"), "id"): flow
            for flow in children(element, "flowsInto")
        }
        if not written and source != self.end:
            self._fault(source, element, "flows nowhere: it needs a <flowsInto>")
        flows = []
        for target, flow in written.items():
            if complaint := self._illegal(source, target, flow):
                self._fault(source, flow, complaint)
            elif source in self.tasks:
                flows.append(self._flow(source, target, flow))
            else:
                self._link(source, target)
        if flows:
            flows.sort(key=lambda flow: (flow.ordering is None, flow.ordering or 0))
            self.tasks[source].flows = tuple(flows)

    def _illegal(self, source: str, target: str, flow: Element) -> str:
        if target not in self._written:
            return f'flows into "{target}", which is not in the net "{self._net}"'
        if target == self.start:
            return f'flows into the input condition "{target}", which nothing may'
        if source in self.tasks:
            return ""
        if target not in self.tasks:
            return f'flows into the condition "{target}", but there must be a task between them'
        chooses = any(child(flow, name) is not None for name in ("predicate", "isDefaultFlow"))
        if chooses and source != self.start:
            return "has a predicate or default flow, which only a task's split may have"
        return ""

    def _flow(self, source: str, target: str, element: Element) -> Flow:
        condition = self._hide_condition(source, target) if target in self.tasks else target
        self._link(source, condition)
        predicate = child(element, "predicate")
        ordering = attribute(predicate, "ordering")
        return Flow(
            condition=condition,
            target=target,
            predicate=None if predicate is None else query_in(predicate),
            ordering=int(ordering) if ordering else None,
            default=child(element, "isDefaultFlow") is not None,
            documentation=raw_text(element, "documentation"),
        )

    def _hide_condition(self, source: str, target: str) -> str:
        name = f"c{{{source}_{target}}}"
        if name in self.conditions:  # A_B to C, and A to B_C
            name += str(len(source))
        self.conditions[name] = Condition(id=name, implicit=True, line=self.tasks[source].line)
        self._hidden[source, target] = name
        self._link(name, target)
        return name

    def _link(self, source: str, target: str) -> None:
        self._after[source].append(target)
        self._before[target].append(source)

    def _read_cancellation(self, task: Task) -> None:
        element = self._written[task.id]
        removed = [self._cancelled(task, e) for e in children(element, "removesTokens")]
        for flow in children(element, "removesTokensFromFlow"):
            source = self._cancelled(task, required(flow, "flowSource"))
            target = self._cancelled(task, required(flow, "flowDestination"))
            if (source, target) in self._hidden:
                removed.append(self._hidden[source, target])
            else:
                message = f'"{task.id}" cancels a flow that does not join two tasks, to no effect.'
                self._findings.warn(line_of(flow), message)
        once = dict.fromkeys(removed)
        task.cancels_tasks = tuple(name for name in once if name in self.tasks)
        task.cancels_conditions = tuple(name for name in once if name in self.conditions)

    def _cancelled(self, task: Task, reference: Element) -> str:
        name = attribute(reference, "id")
        if name not in self._written:
            self._fault(task.id, reference, f'cancels "{name}", which is not in its net')
        return name
