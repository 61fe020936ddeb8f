"""Makes a task's parameters and mappings from what it `reads` and `writes`."""

from marina.core.model import Decomposition, Mapping, Net, Query, Task, Variable
from marina.core.notations.text import keys, queries
from marina.core.notations.text.nodes import Node, quoted, suggestion
from marina.core.notations.text.operands import Operand, Scope, inside
from marina.core.notations.text.types import Types
from marina.core.notations.text.variables import (
    declare,
    inherited,
    read_values,
    typed,
    variable_named,
)


class Parameters:
    """Those of one task. A subnet has declared its own, which the task only maps."""

    def __init__(self, task: Task, net: Net, called: Decomposition, types: Types) -> None:
        self.task, self.net, self.called, self.types = task, net, called, types
        self.is_subnet = isinstance(called, Net)
        self.before = Scope(net.id, lambda name, node: variable_named(name, node, net), types.shape)
        self.after = Scope(called.id, self._output_named, types.shape)
        self._inputs: dict[str, Mapping] = {}
        self._outputs: dict[str, Mapping] = {}

    def read(self, node: Node, base: Variable | None = None) -> None:
        """One entry of `reads`."""
        name, fields = node.checked_name(node.key), self.fields_of(node)
        value = None
        if source := queries.source_in(node, fields):
            query, value = queries.mapping(name, *source, self.before)
        else:
            query = self._copy(variable_named(name, node, self.net), self.net.id, name, node)
        if name in self._inputs:
            node.fail(f"The task already reads {quoted(name)}. Remove one.")
        self._inputs[name] = Mapping(query, name)
        self.declare_input(node, fields, base or input_base(name, value, self.net))

    def give(self, name: str, query: Query) -> None:
        """An input of text that the notation makes up, such as a call's URL."""
        self.read(
            Node({"xquery": Node(query.text, query.line)}, query.line, name), typed(name, "string")
        )

    def fields_of(self, node: Node) -> dict[str, Node]:
        if not isinstance(node.value, dict):
            return {}
        if self.is_subnet:
            return node.fields(keys.SOURCE, "a value for a subnet, which declares its own types")
        return node.fields(keys.PARAMETER, "a parameter")

    def declare_input(self, node: Node, fields: dict[str, Node], base: Variable | None) -> None:
        if not self.is_subnet:
            self.called.inputs[node.key] = self._declared(node, fields, base)
        elif node.key not in self.called.inputs:
            cure = suggestion(node.key, self.called.inputs)
            node.fail(f"The subnet {quoted(self.called.id)} has no input {quoted(node.key)}.{cure}")

    def declare_output(
        self, node: Node, fields: dict[str, Node], base: Variable | None = None
    ) -> Variable:
        name = node.key
        if self.is_subnet:
            return self._output_named(name, node)
        if fields or name not in self.called.outputs:
            base = base or output_base(name, self.called.inputs, self.net)
            self.called.outputs[name] = self._declared(node, fields, base)
        return self.called.outputs[name]

    def _declared(self, node: Node, fields: dict[str, Node], base: Variable | None) -> Variable:
        variable = declare(node, fields, base, self.types)
        read_values(fields, variable, self.types)
        return variable

    def add_outputs(self, entries: dict[str, Node]) -> None:
        for node in entries.values():
            if self.is_subnet:
                node.fail('A subnet declares its outputs itself, under its "output".')
            if isinstance(node.value, dict):
                self.declare_output(node, node.fields(keys.VARIABLE, "an output"))
            else:
                self.declare_output(node, {} if node.is_empty else {"type": node})

    def write(self, entries: dict[str, Node]) -> None:
        """Plain entries come first, as the expressions of others may name their outputs."""
        sourced = []
        for name, node in entries.items():
            variable_named(name, node, self.net)
            fields = self.fields_of(node)
            if source := queries.source_in(node, fields):
                if extra := [key for key in fields if key not in keys.SOURCE]:
                    node.fail(f'Declare the output with its "{extra[0]}" under "outputs".')
                sourced.append((name, *source))
            else:
                output = self.declare_output(node, fields)
                self.map_output(name, self._copy(output, self.called.id, name, node))
        for name, kind, node in sourced:
            if kind == "from":
                self.name_output(node, node.filled(), self.net.variables[name].type)
            self.map_output(name, queries.mapping(name, kind, node, self.after)[0])

    def name_output(self, node: Node, name: str, kind: str) -> None:
        """An output that is only named takes the type of what it is written to."""
        known = name in self.called.outputs or name in self.called.inputs
        if name.isidentifier() and name not in ("true", "false") and not known:
            self.declare_output(Node("", node.line, name), {}, typed(name, kind))

    def map_output(self, name: str, query: Query) -> None:
        self._outputs[name] = Mapping(query, name)

    def _copy(self, source: Variable, root: str, name: str, node: Node) -> Query:
        step = inside(self.types.shape(source, node))
        return queries.element(name, f"/{root}/{source.name}/{step}", node.line)

    def _output_named(self, name: str, node: Node) -> Variable:
        if name in self.called.outputs:
            return self.called.outputs[name]
        if name in self.called.inputs and not self.is_subnet:
            return self.declare_output(Node("", node.line, name), {})
        cure = suggestion(name, self.called.outputs)
        if not self.is_subnet:
            cure += ' Add it to "reads" or "outputs". For fixed text, write {text: ...}.'
        node.fail(f"{quoted(self.called.id)} has no output {quoted(name)}.{cure}")

    def read_rest_of_subnet(self) -> None:
        """An input that the task does not mention gets the variable of its name."""
        own = self.task.instances.parameter if self.task.instances else ""
        for name in self.called.inputs:
            if name not in self._inputs and name != own:
                node = Node("", self.task.line, name)
                if name not in self.net.variables:
                    node.fail(f'The subnet needs its input {quoted(name)}. Add it to "reads".')
                self.read(node)

    def finish(self, order: Node | None) -> None:
        self.task.input_mappings = tuple(self._inputs.values())
        self.task.output_mappings = tuple(self._outputs.values())
        if self.is_subnet:
            return
        names = dict.fromkeys([*self.called.inputs, *self.called.outputs])
        first = order.entries() if order else {}
        for name, node in first.items():
            if name not in names:
                node.fail(f"The task has no parameter {quoted(name)}.{suggestion(name, names)}")
        for index, name in enumerate(dict.fromkeys([*first, *names])):
            for side in (self.called.inputs, self.called.outputs):
                if name in side:
                    side[name].index = index


def input_base(name: str, value: Operand | None, net: Net) -> Variable | None:
    """An input is like the net's variable of its name, or else has the type of its value."""
    if name in net.variables:
        return inherited(net.variables[name], False)
    return typed(name, value.type_name) if value and value.type_name else None


def output_base(name: str, inputs: dict[str, Variable], net: Net) -> Variable | None:
    """An output is like the input of its name, or else like the net's variable."""
    variable = net.variables.get(name)
    like = inputs.get(name) or variable
    base = inherited(like, True) if like else None
    if base and variable and variable.mandatory:
        base.mandatory = True
    return base
