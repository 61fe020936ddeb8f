"""Reads the declarations of variables and parameters, with their values."""

from dataclasses import replace

from marina.core.datatypes.library import XSD_NAMESPACE
from marina.core.datatypes.shapes import Complex, Member, Shape, Simple
from marina.core.documents import escape
from marina.core.limits import TEXT_DEPTH
from marina.core.model import Decomposition, Net, Variable
from marina.core.notations.text import keys
from marina.core.notations.text.attributes import OF_VARIABLES, read_attributes
from marina.core.notations.text.nodes import Node, collecting, quoted, suggestion
from marina.core.notations.text.types import Types
from marina.core.reader.findings import Findings

_SECTIONS = ("input", "output", "variables")


def typed(name: str, kind: str, line: int = 0) -> Variable:
    return Variable(name=name, type=kind, namespace=XSD_NAMESPACE if kind else "", line=line)


def inherited(variable: Variable, is_output: bool) -> Variable:
    """What a task's parameter takes over from the variable of its name."""
    return Variable(
        name=variable.name,
        type=variable.type,
        namespace=variable.namespace,
        element=variable.element,
        mandatory=variable.mandatory and is_output,
        attributes={k: v for k, v in variable.attributes.items() if k != "previous"},
        documentation=variable.documentation,
    )


def declare(node: Node, fields: dict[str, Node], base: Variable | None, types: Types) -> Variable:
    """A declaration with a type stands alone. One without adds to `base`, which it changes."""
    name = node.checked_name(node.key)
    if "type" in fields:
        kind, optional = fields["type"], False
        if isinstance(kind.value, str) and (optional := kind.value.startswith("optional ")):
            kind = kind.holding(kind.value.removeprefix("optional "))
        base = typed(name, "" if kind.value == "untyped" else types.name_for(kind, name))
        base.attributes = {"optional": "true"} if optional else {}
    elif "element" in fields and fields["element"].flag():
        base = Variable(name=name, element=True)
    elif base is None:
        node.fail(f'{quoted(name)} needs a type, as in "{name[:60]}: {{type: text}}".')
    base.line = node.line
    if fields:
        base.attributes |= read_attributes(fields, OF_VARIABLES)
        if "description" in fields:
            base.documentation = fields["description"].text()
        if "required" in fields:
            base.mandatory = fields["required"].flag()
        read_log(fields, base)
    return base


def read_log(fields: dict[str, Node], owner: Variable | Decomposition) -> None:
    if "log" in fields:
        log = {key: one.text() for key, one in fields["log"].fields(keys.LOG, "a log").items()}
        owner.log_start, owner.log_completion = log.get("start", ""), log.get("completion", "")


def read_values(fields: dict[str, Node], variable: Variable, types: Types) -> None:
    if node := fields.get("initial"):
        variable.initial_value = fragment(node, types.shape(variable, node))
    if node := fields.get("default"):
        variable.default_value = fragment(node, types.shape(variable, node))


def only_list(shape: Shape) -> Member | None:
    """The repeating field of a type that has nothing else."""
    members = list(shape.members.values()) if isinstance(shape, Complex) else []
    return members[0] if len(members) == 1 and members[0].repeats else None


def fragment(node: Node, shape: Shape, depth: int = 0) -> str:
    """A value as the XML inside its element. The YAWL reader checks that it fits."""
    if isinstance(node.value, dict) and "$xml" in node.value:
        return node.fields(("$xml",), "a value in XML")["$xml"].text()
    if isinstance(shape, Simple) and shape.kind == "boolean" and node.value not in ("", "0", "1"):
        return "true" if node.flag() else "false"
    if isinstance(shape, Simple) or isinstance(node.value, str):
        return escape(node.text())
    if depth > TEXT_DEPTH:
        node.fail("This value is nested too deeply.")
    if isinstance(node.value, list) and (member := only_list(shape)):
        node = node.holding({member.child.name: node})
    given = node.fields(shape.members, "this record")
    return "".join(
        f"<{name}>{fragment(one, member.child.shape, depth + 1)}</{name}>"
        for name, member in shape.members.items()
        if name in given
        for one in (given[name].each() if member.repeats else [given[name]])
    )


class NetVariables:
    """Declared first, as they may add types. `fill` then reads their values into the net."""

    def __init__(self, fields: dict[str, Node], types: Types, findings: Findings) -> None:
        self._types = types
        self._sections = {key: node.entries() for key, node in fields.items() if key in _SECTIONS}
        self._declared: dict[str, Variable] = {}
        self._results: dict[str, Variable] = {}  # outputs that differ from their variable
        self._valued: list[tuple[dict[str, Node], Variable]] = []
        own = {*self._sections.get("input", ()), *self._sections.get("variables", ())}
        for section, entries in self._sections.items():
            for name, node in entries.items():
                with collecting(findings):
                    if not node.is_empty:
                        self._declare(node, section, section == "output" and name in own)
        if not findings.faults:
            self._check_names(findings)

    def _declare(self, node: Node, section: str, is_result: bool) -> None:
        if isinstance(node.value, dict):
            fields = node.fields(keys.VARIABLE, 'a variable (a record belongs under "types")')
        elif isinstance(node.value, str) and "=" in node.value.partition(" matching ")[0]:
            kind, _, value = (part.strip() for part in node.value.partition("="))
            if len(value) > 1 and value[0] == value[-1] in "'\"":
                value = value[1:-1]
            fields = {"type": node.holding(kind), "initial": node.holding(value)}
        else:
            fields = {"type": node}
        if section == "variables" and "default" in fields and not self._is_parameter(node.key):
            fields["default"].fail('A variable starts with its "initial" value. Use that key.')
        variable = declare(node, fields, None, self._types)
        table = self._results if is_result else self._declared
        if (first := table.setdefault(node.key, variable)) is not variable:
            node.fail(f"{quoted(node.key)} is already declared at line {first.line}. Keep one.")
        self._valued.append((fields, variable))

    def _is_parameter(self, name: str) -> bool:
        return any(name in self._sections.get(section, ()) for section in ("input", "output"))

    def _check_names(self, findings: Findings) -> None:
        for entries in self._sections.values():
            for name, node in entries.items():
                if name not in self._declared:
                    cure = f' Write "{name[:60]}: text", or another type.'
                    findings.fault(name, node.line, f"{quoted(name)} has no type.{cure}")

    def fill(self, net: Net, findings: Findings) -> None:
        for fields, variable in self._valued:
            with collecting(findings):
                read_values(fields, variable, self._types)
        inputs = self._sections.get("input", {})
        for index, (name, variable) in enumerate(self._declared.items()):
            variable.index = index
            net.variables[name] = variable
            if name in inputs:
                net.inputs[name] = variable
            else:
                net.locals[name] = as_local(variable)
        outputs = self._sections.get("output", {})
        places = sorted(self._declared[name].index for name in outputs)
        for index, name in zip(places, outputs, strict=True):
            result = self._results.get(name) or replace(self._declared[name], initial_value=None)
            net.outputs[name] = replace(result, index=index)


def as_local(variable: Variable) -> Variable:
    """Without what YAWL allows only on parameters."""
    return replace(variable, default_value=None, mandatory=False, log_start="", log_completion="")


def variable_named(name: str, node: Node, net: Net) -> Variable:
    if name not in net.variables:
        cure = suggestion(name, net.variables)
        node.fail(
            f'There is no variable {quoted(name)}.{cure} Declare a new one under "variables".'
        )
    return net.variables[name]
