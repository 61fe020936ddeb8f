"""Writes how the elements of a net are connected."""

from typing import Any

from marina.core.model import Condition, Configuration, Gate, Net, Task
from marina.core.notations.text import keys
from marina.core.notations.text.attributes import id_of
from marina.core.notations.text.configuration import INSTANCE_KEYS, MOST_OR_FLOWS, all_ports
from marina.core.notations.text.flows import (
    ALWAYS,
    OR_OTHERWISE,
    OTHERWISE,
    after_parallel_splits,
    sources_in,
)
from marina.core.notations.text.operands import Scope
from marina.core.notations.text_writer.emitting import Block, Fields, filled, one_or_list
from marina.core.notations.text_writer.queries import write_predicate
from marina.core.notations.yawl_writer import inner_elements

_JOINS = {gate: word for word, gate in keys.JOINS.items()}


class FlowWriter:
    """The input and output condition become `start` and `end`, unless they say more than that."""

    def __init__(self, net: Net, scope: Scope) -> None:
        self._net, self._scope = net, scope
        self._before, self._parallel = sources_in(net), after_parallel_splits(net)
        self.elements = inner_elements(net)
        start, end = net.conditions[net.start], net.conditions[net.end]
        inner = {element.id for element in self.elements}
        if "start" in inner or _is_described(start) or self._is_named(start):
            self.elements.insert(0, start)
        if "end" in inner or net.start == "end" or _is_described(end):
            self.elements.append(end)
        self.keys = {net.start: "start", net.end: "end"}
        self.keys |= {e.id: e.name if id_of(e.name) == e.id else e.id for e in self.elements}

    def _is_named(self, start: Condition) -> bool:
        """By a port or a cancellation set."""
        return any(
            start.id in task.cancels_conditions
            or any(
                start.id in port.elements and start.id != "start"
                for one in (task.configuration, task.default_configuration)
                for port in (one.join if one else ())
            )
            for task in self._net.tasks.values()
        )

    def start(self) -> Fields:
        first, rivals = self.elements[0].id, self._net.conditions[self._net.start].consumers
        return (
            {} if first == self._net.start or rivals == (first,) else {"start": self._names(rivals)}
        )

    def _names(self, names: Any) -> Any:
        return one_or_list([self.keys[name] for name in names])

    def naming(self, element: Task | Condition) -> Fields:
        said = element.name in (self.keys[element.id], element.id)
        return filled(name=not said and element.name, description=element.documentation)

    def condition(self, condition: Condition) -> Fields:
        if condition.id == self._net.end:
            return {"end": "true"}
        return {"race": self._names(condition.consumers)}

    def join(self, task: Task) -> Fields:
        matters = task.join is not Gate.XOR or task.id in self._parallel
        return {"join": _JOINS[task.join]} if len(task.inputs) > 1 and matters else {}

    def next(self, task: Task, below: str) -> Fields:
        targets = [flow.target for flow in task.flows]
        if task.split is Gate.AND or len(targets) == 1:
            return {} if targets == [below] else {"next": self._names(targets)}
        choices = Block()
        for flow in task.flows:
            said = write_predicate(flow.predicate, self._scope) if flow.predicate else "false"
            said = ALWAYS if said == "true" else said
            if flow.default and said == "false":
                said = OTHERWISE
            elif flow.default and isinstance(said, dict):
                said = {"xquery": said["xquery"] + OR_OTHERWISE}
            elif flow.default and (said != ALWAYS or ALWAYS in choices.values()):
                said += OR_OTHERWISE
            choices[self.keys[flow.target]] = said
        return filled(choose=task.split is Gate.OR and "every", next=choices)

    def cancellation(self, task: Task) -> Fields:
        net, conditions, whole, rest = self._net, set(task.cancels_conditions), [], []
        for name in task.cancels_tasks:
            hidden = {one for one in net.tasks[name].inputs if net.conditions[one].implicit}
            if hidden <= conditions:
                conditions -= hidden
                whole.append(self.keys[name])
            else:
                rest.append(self.keys[name])
        for one in (net.conditions[name] for name in task.cancels_conditions if name in conditions):
            if one.implicit:
                rest.append(f"{self.keys[one.producers[0]]} -> {self.keys[one.consumers[0]]}")
            else:
                whole.append(self.keys[one.id])
        return filled(cancels=whole, removes=rest)

    def configurations(self, task: Task) -> Fields:
        return {
            key: self._configuration(task, one)
            for key, one in (
                ("configurable", task.configuration),
                ("default_configuration", task.default_configuration),
            )
            if one
        }

    def _configuration(self, task: Task, own: Configuration) -> Any:
        fields = self._ports(own) | filled(cancellation=own.cancellation)
        if own.instances:
            fields |= {key: str(getattr(own.instances, key)) for key in INSTANCE_KEYS}
            fields |= filled(static=own.instances.restrict_to_static)
        few = len(task.flows) <= MOST_OR_FLOWS
        return (
            "true"
            if few and fields == self._ports(all_ports(task, self._before[task.id]))
            else fields
        )

    def _ports(self, configuration: Configuration) -> Fields:
        join, split = (
            [
                " + ".join(self.keys[name] for name in port.elements if name in self.keys)
                + ("" if port.value == "activated" else f" = {port.value or 'open'}")
                for port in side
            ]
            for side in (configuration.join, configuration.split)
        )
        return filled(join=join, split=split)


def _is_described(condition: Condition) -> bool:
    usual = ("", "start", "end", condition.id.lower())
    return bool(condition.documentation) or condition.name.lower() not in usual
