"""Reads what a task does, and gives it its decomposition."""

from dataclasses import fields as dataclass_fields

from marina.core.model import Decomposition, Gateway, Net, Specification, Task, Timer, Variable
from marina.core.notations.text import http, keys
from marina.core.notations.text.attributes import OF_TASKS, id_of, read_attributes
from marina.core.notations.text.durations import duration_in, moment_in
from marina.core.notations.text.instances import read_collection, read_instances
from marina.core.notations.text.mail import implied_reads
from marina.core.notations.text.nodes import Node, quoted, suggestion
from marina.core.notations.text.operands import NUMBERS, kind_of
from marina.core.notations.text.parameters import Parameters
from marina.core.notations.text.types import Types
from marina.core.notations.text.variables import read_log, typed, variable_named
from marina.core.reader.grammar import XML_NAME
from marina.core.times import has_zone

WORKER = "urn:marina:worker"  # no service has this URI, so the task waits for a lease
# The codelet behind a key, and the setting that takes the key's value.
CODELETS = {
    "receive": ("Receive", "message"),
    "send": ("Send", "message"),
    "throw": ("Throw", "error"),
    "mail": ("Mail", "to"),
    "letter": ("Letter", "template"),
}
_DOERS = {name: name for name in keys.DOERS}
_NEEDS = {
    "key": ("receive", "send"),
    "message": ("throw",),
    "headers": ("http",),
    "body": ("http",),
    "collect": ("for_each",),
    "instances": ("for_each",),
    "timer_from": ("timer",),
    "workdays": ("timer", "wait"),
}
_OF_GATEWAYS = ("by", "service", "decomposition", "log", "order")
_OF_WORK = ("reads", "writes", "outputs", "for_each", "service", "with", *OF_TASKS)


def usual_id(task: Task, taken: set[str]) -> str:
    """The id of a task's decomposition, if the text gives none."""
    name = task.id.replace(":", "_")
    if name in taken or not XML_NAME.fullmatch(name):
        name = f"{task.net}_{name}"
    while name in taken:
        name += "_"
    return name


def read_naming(node: Node | None, decomposition: Decomposition) -> None:
    if node is None:
        return
    fields = {"id": node}
    if isinstance(node.value, dict):
        fields = node.fields(keys.DECOMPOSITION, quoted(node.key))
    if "id" in fields:
        decomposition.id = fields["id"].name()
    if "name" in fields:
        decomposition.name = fields["name"].text()
    if "description" in fields:
        decomposition.documentation = fields["description"].text()


def set_attributes(owner: Decomposition, attributes: dict[str, str], line: int) -> None:
    for name, value in attributes.items():
        if name in ("id", "isRootNet") or owner.attributes.setdefault(name, value) != value:
            message = f"The attribute {quoted(name)} of {quoted(owner.id)} is already set."
            Node("", line, name).fail(f"{message} Give it one value, in one place.")


class TaskReader:
    def __init__(self, spec: Specification, types: Types) -> None:
        self._spec, self._types = spec, types
        self._taken = set(spec.nets)

    def read(self, task: Task, net: Net, fields: dict[str, Node]) -> None:
        actions = [key for key in fields if key in keys.ACTIONS]
        if len(actions) > 1:
            both = f'"{actions[0]}" and "{actions[1]}"'
            fields[actions[1]].fail(f"A task cannot have both {both}. Make two tasks of it.")
        for key, node in fields.items():
            if key in _NEEDS and fields.keys().isdisjoint(_NEEDS[key]):
                node.fail(f'"{key}" belongs to a task with "{_NEEDS[key][0]}". Add that.')
        action = actions[0] if actions else ""
        task.timer = _timer(fields, net)
        task.custom_form = fields["form"].text() if "form" in fields else ""
        doer = "engine" if action else "person"
        if "by" in fields:
            doer = fields["by"].choice(_DOERS)
            if action not in ("", "codelet") and doer != "engine":
                fields["by"].fail(f'A task with "{action}" needs no "by". Remove it.')
        if doer == "nobody":
            _refuse_any(fields, (*_OF_WORK, "codelet"), "A task that nobody does")
        elif action == "subnet":
            self._call_subnet(task, net, fields)
        else:
            self._make_gateway(task, net, fields, action, doer)

    def _call_subnet(self, task: Task, net: Net, fields: dict[str, Node]) -> None:
        _refuse_any(fields, _OF_GATEWAYS, "A task with a subnet")
        node, nets = fields["subnet"], self._spec.nets
        if (name := id_of(node.filled())) not in nets:
            node.fail(f'There is no net {quoted(name)} under "subnets".{suggestion(name, nets)}')
        set_attributes(nets[name], read_attributes(fields, OF_TASKS), task.line)
        self._map(Parameters(task, net, nets[name], self._types), fields)

    def _make_gateway(
        self, task: Task, net: Net, fields: dict[str, Node], action: str, doer: str
    ) -> None:
        gateway = Gateway(
            id=usual_id(task, self._taken), automated=doer != "person", line=task.line
        )
        read_naming(fields.get("decomposition"), gateway)
        self._taken.add(gateway.id)
        read_log(fields, gateway)
        gateway.service = fields["service"].filled() if "service" in fields else ""
        if doer == "worker":
            gateway.service = gateway.service or WORKER
        if action in CODELETS:
            gateway.codelet, setting = CODELETS[action]
            gateway.attributes[setting] = fields[action].filled()
        elif action in ("http", "codelet"):
            gateway.codelet = "Http" if action == "http" else fields[action].filled()
        self._map(Parameters(task, net, gateway, self._types), fields)
        set_attributes(gateway, read_attributes(fields, OF_TASKS), task.line)
        first = self._spec.gateways.setdefault(gateway.id, gateway)
        if gateway.id in self._spec.nets or (first is not gateway and not _same(first, gateway)):
            fields["decomposition"].fail(
                f"Another task or net has the decomposition {quoted(gateway.id)}, and differs"
                " from this one. Give this one another id."
            )

    def _map(self, data: Parameters, fields: dict[str, Node]) -> None:
        task = data.task
        task.decomposition = data.called.id
        reads, writes, outputs, computed = (
            dict(fields[key].entries()) if key in fields else {}
            for key in ("reads", "writes", "outputs", "set")
        )
        if "for_each" in fields:
            task.instances = read_instances(fields, reads, data)
        for name, node in computed.items():
            # Without a codelet, each output takes the input of its name.
            shape = self._types.shape(variable_named(name, node, data.net), node)
            data.read(node)
            # An empty number or boolean would otherwise come out as 0 or false.
            data.called.inputs[name].mandatory = kind_of(shape) in (*NUMBERS, "boolean")
            writes[name] = node.holding("")
        if isinstance(data.called, Gateway):
            for name, node in implied_reads(data.called, fields, task.line).items():
                if name not in data.called.inputs:
                    reads.setdefault(name, node)
        for node in reads.values():
            data.read(node)
        if "key" in fields:
            if fields["key"].value == "":
                fields["key"].expected("an expression")
            data.read(fields["key"], typed("key", "string"))
        if "message" in fields:
            http.set_text("message", fields["message"], data)
        if data.is_subnet:
            data.read_rest_of_subnet()
            if "writes" not in fields and not task.instances:
                shared = (name for name in data.called.outputs if name in data.net.variables)
                writes = {name: Node("", task.line, name) for name in shared}
        data.add_outputs(outputs)
        if "http" in fields:
            http.read_call(fields, data)
            writes = http.write_response(writes, data)
        data.write(writes)
        if task.instances and "collect" in fields:
            read_collection(fields, task.instances, data)
        data.finish(fields.get("order"))


def _refuse_any(fields: dict[str, Node], unwanted: tuple[str, ...], owner: str) -> None:
    for key in unwanted:
        if key in fields:
            fields[key].fail(f'{owner} cannot have "{key}". Remove it, or add another task.')


def _timer(fields: dict[str, Node], net: Net) -> Timer | None:
    if "wait" in fields:
        _refuse_any(fields, ("timer",), "A task that waits")
    node = fields.get("wait") or fields.get("timer")
    if node is None:
        return None
    timer, text = Timer(), node.filled()
    if text.startswith("$"):
        timer.variable = variable_named(text[1:], node, net).name
    elif duration := duration_in(text):
        timer.duration, timer.workdays = duration
    else:
        timer.expiry, timer.local = moment_in(node), not has_zone(text)
    if "workdays" in fields:
        timer.workdays = fields["workdays"].flag()
    if "timer_from" in fields and fields["timer_from"].choice({"offer": False, "start": True}):
        timer.trigger = "OnExecuting"
    return timer


def _same(one: Gateway | Variable, other: Gateway | Variable) -> bool:
    """Tasks that share a decomposition each spell it out."""
    for field in dataclass_fields(one):
        own, theirs = getattr(one, field.name), getattr(other, field.name)
        if field.name in ("inputs", "outputs"):
            if own.keys() != theirs.keys() or not all(_same(own[n], theirs[n]) for n in own):
                return False
        elif field.name != "line" and own != theirs:
            return False
    return True
