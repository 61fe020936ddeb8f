"""Writes the variables of a net and the declarations of parameters."""

import re
from contextlib import suppress
from typing import Any

from marina.core.datatypes import shape_of
from marina.core.datatypes.shapes import Complex, Shape
from marina.core.documents import Element, parse
from marina.core.model import Decomposition, Net, Specification, Variable
from marina.core.notations.text.attributes import OF_VARIABLES
from marina.core.notations.text.nodes import Node, TextError
from marina.core.notations.text.variables import fragment
from marina.core.notations.text_writer.attributes import write_attributes
from marina.core.notations.text_writer.emitting import Block, Fields, entries, filled
from marina.core.notations.text_writer.types import TypeWriter

_SHORT_VALUE = re.compile(r"[\w.:+-]+(?: [\w.:+-]+)*")


def write_log(owner: Variable | Decomposition) -> Fields:
    return filled(log=filled(start=owner.log_start, completion=owner.log_completion))


def as_node(value: Any) -> Node:
    if isinstance(value, dict):
        return Node({key: as_node(one) for key, one in value.items()}, 0)
    return Node([as_node(one) for one in value] if isinstance(value, list) else value, 0)


class VariableWriter:
    def __init__(self, spec: Specification, types: TypeWriter) -> None:
        self._spec, self._types = spec, types

    def declaration(self, variable: Variable, base: Variable | None) -> Fields:
        """Only what it adds to `base`, if it has all of that."""
        fields: Fields = {}
        if (
            base is None
            or (base.type, base.element) != (variable.type, variable.element)
            or not base.attributes.keys() <= variable.attributes.keys()
        ):
            base = Variable(name=variable.name)
            fields = (
                {"element": "true"}
                if variable.element
                else {"type": self._types.name(variable.type)}
            )
        for key, value in ("initial", variable.initial_value), ("default", variable.default_value):
            if value:
                fields[key] = self._value(value, shape_of(self._spec, variable))
        if variable.documentation != base.documentation:
            fields["description"] = variable.documentation
        if variable.mandatory != base.mandatory:
            fields["required"] = str(variable.mandatory).lower()
        own = {k: v for k, v in variable.attributes.items() if base.attributes.get(k) != v}
        return fields | write_attributes(own, OF_VARIABLES) | write_log(variable)

    def _value(self, xml: str, shape: Shape) -> Any:
        element = parse(f"<value>{xml}</value>")
        plain = _plain(element, shape)
        with suppress(TextError):
            again = parse(f"<value>{fragment(as_node(plain), shape)}</value>")
            if _outline(again) == _outline(element):
                return plain
        return {"$xml": xml}

    def sections(self, net: Net) -> Fields:
        """Each variable in its own section, unless only one list keeps their order."""
        declared = {name: self._short(v) for name, v in net.variables.items()}
        results = {name: self._result(net, name) for name in net.outputs}
        homes = dict.fromkeys(net.variables, "variables")
        homes |= {name: "output" for name, own in results.items() if not own}
        homes |= dict.fromkeys(net.inputs, "input")
        order = list(dict.fromkeys(homes.values()))
        at_home = [name for name in net.outputs if homes[name] == "output"]
        grouped = [name for key in order for name in homes if homes[name] == key]
        if grouped != list(homes) or at_home != [name for name in homes if name in at_home]:
            homes = dict.fromkeys(homes, "variables")
            order = ["variables"]
        members = {
            "input": dict.fromkeys(net.inputs, ""),
            "output": results,
            "variables": {name: "" for name in homes if homes[name] == "variables"},
        }
        for name, key in homes.items():
            members[key][name] = declared[name]
        return {
            key: entries(members[key]) for key in dict.fromkeys([*order, *members]) if members[key]
        }

    def _result(self, net: Net, name: str) -> Any:
        """Nothing, if the output parameter is declared like its variable."""
        own, other = (self.declaration(v[name], None) for v in (net.outputs, net.variables))
        same = all(own.get(key) == other.get(key) for key in {*own, *other} - {"initial"})
        return "" if same else own

    def _short(self, variable: Variable) -> Any:
        fields = self.declaration(variable, None)
        value = fields.get("initial")
        if list(fields) == ["type"]:
            return fields["type"]
        if list(fields) == ["type", "initial"] and _SHORT_VALUE.fullmatch(str(value)):
            return f"{fields['type']} = {value}"
        return Block(fields) if "\n" in str(value) else fields


def _plain(element: Element, shape: Shape) -> Any:
    if not len(element) or not isinstance(shape, Complex):
        return element.text or ""
    record: Fields = {}
    for child in element:
        if member := shape.members.get(name := str(child.tag)):
            value = _plain(child, member.child.shape)
            record[name] = [*record.get(name, ()), value] if member.repeats else value
    return record


def _outline(top: Element) -> list[object]:
    """All that counts in a value: not the white space between elements."""
    return [
        (
            e.tag,
            len(e),
            e.items(),
            (e.text or "").strip() if len(e) else e.text,
            (e.tail or "").strip(),
        )
        for e in top.iter()
    ]
