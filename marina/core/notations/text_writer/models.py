"""Writes a specification's nets and tasks."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any

from marina.core.model import Decomposition, Gateway, Net, Specification, Task, Timer
from marina.core.notations.text.attributes import OF_MODELS, OF_TASKS, OF_WORK, Attribute
from marina.core.notations.text.durations import in_words
from marina.core.notations.text.models import usual_root_id
from marina.core.notations.text.tasks import CODELETS, WORKER, usual_id
from marina.core.notations.text_writer.attributes import write_attributes
from marina.core.notations.text_writer.emitting import Block, Fields, emit, filled, one_or_list
from marina.core.notations.text_writer.flows import FlowWriter
from marina.core.notations.text_writer.parameters import ParameterWriter, scope_of
from marina.core.notations.text_writer.people import write_people
from marina.core.notations.text_writer.types import TypeWriter
from marina.core.notations.text_writer.variables import VariableWriter, write_log


def write_text(*specs: Specification) -> str:
    """The specifications must come from the YAWL reader. Their layout is left out."""
    return "---\n".join(emit(_Writer(spec).model()) for spec in specs)


def _naming(decomposition: Decomposition, usual: str) -> Any:
    fields = filled(
        id=decomposition.id != usual and decomposition.id,
        name=decomposition.name != decomposition.id and decomposition.name,
        description=decomposition.documentation,
    )
    return decomposition.id if list(fields) == ["id"] else fields


class _Writer:
    def __init__(self, spec: Specification) -> None:
        self._spec, self._types = spec, TypeWriter(spec)
        self._variables = VariableWriter(spec, self._types)
        self._taken = set(spec.nets)
        self._task_ids = {name for net in spec.nets.values() for name in net.tasks}

    def model(self) -> Fields:
        spec = self._spec
        fields = filled(
            model=spec.uri,
            version=spec.version != "1.0" and spec.version,
            title=spec.name,
            description=spec.documentation,
            authors=one_or_list([name for name in spec.authors if name]),
            identifier=spec.identifier,
            net=_naming(spec.root, usual_root_id(spec.uri)),
        )
        fields |= self._net(spec.root, OF_MODELS, self._types.sections())
        subnets = Block(
            (
                net.id,
                Block(
                    filled(name=net.name != net.id and net.name, description=net.documentation)
                    | self._net(net, OF_WORK, {})
                ),
            )
            for net in spec.nets.values()
            if net is not spec.root
        )
        return fields | filled(subnets=subnets)

    def _net(self, net: Net, plain: dict[str, Attribute], types: Fields) -> Fields:
        timed = {task.id for task in net.tasks.values() if task.timer}
        flows = FlowWriter(net, replace(scope_of(self._spec, net.id, net.variables), timed=timed))
        tasks = Block()
        # The reader takes a task for a side branch unless a flow names it.
        owners = (net, *map(self._spec.parameters_of, net.tasks.values()))
        side_tasks = {owner.attributes.get("onOverdue") for owner in owners}
        for element, below in pairwise([*flows.elements, net.conditions[net.end]]):
            fields = flows.naming(element)
            if isinstance(element, Task):
                fields |= flows.join(element) | self._task(element, net)
                fields |= flows.cancellation(element) | flows.configurations(element)
                fields |= flows.next(element, "" if below.id in side_tasks else below.id)
            else:
                fields |= flows.condition(element)
            tasks[flows.keys[element.id]] = Block(fields) if fields else ""
        own = write_attributes(net.attributes, plain) | write_log(net)
        return own | types | self._variables.sections(net) | flows.start() | {"tasks": tasks}

    def _task(self, task: Task, net: Net) -> Fields:
        fields: Fields = {}
        if gateway := self._spec.gateways.get(task.decomposition):
            fields = self._gateway(task, gateway)
        elif task.decomposition:
            fields = {"subnet": task.decomposition}
        # A timer that names no variable is never set.
        if task.timer and task.timer.variable in ("", *net.variables):
            waits = fields.get("by") == "engine" and task.timer.trigger == "OnEnabled"
            if waits:
                del fields["by"]
            fields |= _timer(task.timer, "wait" if waits else "timer")
        if not task.decomposition:
            return {"by": "nobody"} | fields
        if task.resourcing:
            fields |= write_people(task.resourcing, self._task_ids)
        fields |= ParameterWriter(self._spec, task, self._variables).fields()
        return fields | filled(form=task.custom_form)

    def _gateway(self, task: Task, gateway: Gateway) -> Fields:
        attributes, fields = dict(gateway.attributes), filled(codelet=gateway.codelet)
        doer = "worker" if gateway.service and not gateway.codelet else "engine"
        doer = doer if gateway.automated else "person"
        for key, (codelet, setting) in CODELETS.items():
            if (gateway.codelet, doer) == (codelet, "engine") and attributes.get(setting):
                fields = {key: attributes.pop(setting)}
        fields |= filled(
            by=doer != ("engine" if gateway.codelet else "person") and doer,
            service=(gateway.service, doer) != (WORKER, "worker") and gateway.service,
            decomposition=_naming(gateway, usual_id(task, self._taken)),
        )
        self._taken.add(gateway.id)
        return fields | write_attributes(attributes, OF_TASKS) | write_log(gateway)


def _timer(timer: Timer, key: str) -> Fields:
    if timer.variable:
        said = f"${timer.variable}"
    elif timer.expiry is not None:
        moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=timer.expiry)
        said = moment.isoformat().replace("+00:00", "" if timer.local else "Z")
    else:
        said = in_words(timer.duration, timer.workdays)
    return {key: said} | filled(
        workdays=timer.workdays and " working " not in said,
        timer_from=timer.trigger == "OnExecuting" and "start",
    )
