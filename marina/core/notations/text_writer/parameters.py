"""Writes what a task reads and writes, and its instances."""

from contextlib import suppress
from typing import Any

from marina.core.datatypes import shape_of
from marina.core.model import Instances, Net, Query, Specification, Task, Variable
from marina.core.notations.text.instances import BOUNDS, splitting
from marina.core.notations.text.nodes import Node, TextError
from marina.core.notations.text.operands import Scope
from marina.core.notations.text.parameters import input_base, output_base
from marina.core.notations.text.queries import element, is_xquery
from marina.core.notations.text.variables import typed
from marina.core.notations.text_writer import queries
from marina.core.notations.text_writer.emitting import Fields, entries, filled
from marina.core.notations.text_writer.variables import VariableWriter


def scope_of(spec: Specification, root: str, variables: dict[str, Variable]) -> Scope:
    def find(name: str, node: Node) -> Variable:
        return variables.get(name) or node.fail(f"There is no variable {name}.")

    return Scope(root, find, lambda variable, _: shape_of(spec, variable))


def _entry(name: str, kind: str, text: str, declared: Fields) -> Any:
    if (kind, text) == ("from", name):
        return declared or ""
    short = not declared and (kind == "from" or (kind == "xquery" and is_xquery(text)))
    return text if short else {kind: text} | declared


class ParameterWriter:
    def __init__(self, spec: Specification, task: Task, variables: VariableWriter) -> None:
        self._task, self._variables = task, variables
        self._net, self._called = spec.nets[task.net], spec.parameters_of(task)
        self._is_subnet = isinstance(self._called, Net)
        self._before = scope_of(spec, task.net, self._net.variables)
        self._after = scope_of(spec, self._called.id, self._called.outputs)
        self._reads: Fields = {}
        self._writes: Fields = {}
        self._outputs: Fields = {}
        # The parameters in the order in which the reader will meet them.
        self._met: list[str] = []

    def fields(self) -> Fields:
        task, called = self._task, self._called
        repeating = self._instances(task.instances) if task.instances else {}
        for mapping in task.input_mappings:
            self._read(mapping.target, mapping.query)
        copied = self._write()
        for name, output in called.outputs.items():
            if name not in copied and not self._is_subnet:
                declared = self._declared(output, output_base(name, called.inputs, self._net))
                self._outputs[name] = (
                    declared["type"] if list(declared) == ["type"] else declared or ""
                )
        sections = {"reads": self._reads, "writes": self._writes, "outputs": self._outputs}
        fields = repeating | {key: entries(named) for key, named in sections.items() if named}
        if self._is_subnet:
            shared = [name for name in called.outputs if name in self._net.variables]
            if self._writes == dict.fromkeys(() if task.instances else shared, ""):
                fields.pop("writes", None)
            else:
                fields.setdefault("writes", [])
            return fields
        form = sorted({**called.inputs, **called.outputs}.values(), key=lambda one: one.index)
        order = [variable.name for variable in form]
        if order != list(dict.fromkeys([*self._met, *self._outputs, *copied])):
            fields["order"] = order
        return fields

    def _declared(self, variable: Variable, base: Variable | None) -> Fields:
        return {} if self._is_subnet else self._variables.declaration(variable, base)

    def _read(self, name: str, query: Query) -> None:
        kind, text, value = queries.write_mapping(name, query, self._before)
        declared = self._declared(self._called.inputs[name], input_base(name, value, self._net))
        entry = _entry(name, kind, text, declared)
        self._met.append(name)
        if entry or not self._is_subnet:
            self._reads[name] = entry

    def _write(self) -> list[str]:
        """Gives the outputs that go to the variable of their name."""
        called, copied = self._called, []
        places = {name: place for place, name in enumerate(called.outputs)}
        for mapping in sorted(self._task.output_mappings, key=lambda m: places.get(m.target, 0)):
            name = mapping.target
            kind, text, _ = queries.write_mapping(name, mapping.query, self._after)
            declared = {}
            if (kind, text) == ("from", name):
                copied.append(name)
                base = output_base(name, called.inputs, self._net)
                declared = self._declared(called.outputs[name], base)
            self._writes[name] = _entry(name, kind, text, declared)
        return copied

    def _instances(self, instances: Instances) -> Fields:
        name, details, base = instances.parameter, {}, None
        for key, usual in BOUNDS.items():
            if (bound := getattr(instances, key)).text != usual:
                details[key] = queries.write_number(bound, self._before)
        details |= filled(dynamic=instances.dynamic)
        fields, source, splitter = {"for_each": name}, "", ""
        parameter = self._called.inputs.get(name)
        with suppress(TextError):
            listed = queries.guess(instances.source.text, self._net.id)
            found = self._before.path(listed, Node("", 0))
            if parameter and found.entries.repeats:
                fields["for_each"] = f"{name} in {listed}"
                source, splitter = splitting(found, name)
                base = typed(name, found.entries.type) if found.entries.type else None
        if parameter:
            self._met.append(name)
            if (declared := self._declared(parameter, base)) or not (source or self._is_subnet):
                self._reads[name] = declared
        implied = {"source": source, "splitter": splitter}
        if instances.output:
            fields["collect"], implied["output"], implied["joiner"] = self._collection(instances)
        for key, text in implied.items():
            if not queries.same_query(text, given := getattr(instances, key).text):
                details[key] = given
        return fields | filled(instances=details)

    def _collection(self, instances: Instances) -> tuple[str, str, str]:
        """What `collect` says, and the output and joiner that this stands for."""
        assert instances.output
        name = instances.result_variable
        with suppress(TextError):
            found = self._before.path(name, Node("", 0)).entries
            entry = found.query.rpartition("/")[2]
            kind, text, _ = queries.write_mapping(entry, instances.output, self._after)
            if found.repeats and kind == "from":
                joiner = element(name, f"/{self._called.id}/{entry}", 0).text
                return f"{text} into {name}", instances.output.text, joiner
        return name, "", ""
