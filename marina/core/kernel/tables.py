"""Lookup tables that the kernel builds once per specification, a net at a time."""

from dataclasses import dataclass, field
from functools import cached_property

from marina.core.automation.codelets import RECEIVE, is_automatic
from marina.core.automation.errors import error_variables
from marina.core.caching import cached
from marina.core.deadlines import DeadlineRule, rule_of, side_branches
from marina.core.documents import quote
from marina.core.kernel.cycles import repeating_tasks
from marina.core.kernel.tokens import is_silent
from marina.core.model import (
    Decomposition,
    Gate,
    Gateway,
    Net,
    Query,
    Specification,
    Task,
    Values,
    Variable,
)


@dataclass(eq=False, slots=True)
class Slot:
    """A variable, with what checking its values needs.

    Those of one name and type share a `kind`.
    """

    variable: Variable
    kind: object
    openings: tuple[str, ...]  # how its element may begin
    empty: str
    default: str | None
    required: bool  # even when empty, it is checked and passed on
    attributes: str  # as they stand in a start tag


@dataclass(eq=False, slots=True)
class TaskTable:
    task: Task
    silent: bool
    decomposition: Decomposition | None
    automated: bool = False
    receives: bool = False  # it waits for a message
    error_slots: dict[str, Slot] = field(default_factory=dict)  # by the attribute that names it
    parameters: dict[str, Slot] = field(default_factory=dict)  # inputs
    inputs: list[tuple[Slot, Query | None]] = field(default_factory=list)  # None: per instance
    results: dict[str, Slot] = field(default_factory=dict)  # output parameters
    outputs: list[tuple[Slot, Query]] = field(default_factory=list)  # to net variables
    checks_inputs: bool = True
    start_tag: str = ""
    end_tag: str = ""
    all_outputs: tuple[str, ...] | None = None  # where the split leaves no choice
    contested: tuple[str, ...] = ()  # inputs that other tasks take from too
    has_deadline: bool = False
    beside: bool = False  # it is in a side branch, whose end does not end the net


@dataclass(eq=False, slots=True)
class NetTable:
    net: Net
    parameters: dict[str, Slot]  # inputs
    variables: dict[str, Slot]
    initial: Values
    tasks: dict[str, TaskTable]
    consumers: dict[str, list[TaskTable]]
    or_joins: dict[str, TaskTable]
    or_joins_by_input: dict[str, list[str]]
    deadlines: dict[str, DeadlineRule]  # by task, and under "" the case's
    side_branches: frozenset[str]  # their tasks and conditions


class Tables(dict[str, NetTable]):
    """A specification's `NetTable`s by net id, each built on first use."""

    def __init__(self, spec: Specification) -> None:
        self.spec = spec
        self.kinds: dict[object, object] = {}
        self.automated = any(map(is_automatic, spec.gateways.values()))

    @cached_property
    def repeating(self) -> frozenset[tuple[str, str]]:
        return repeating_tasks(self.spec)

    def __missing__(self, name: str) -> NetTable:
        net = self.spec.nets[name]
        variables = self._slots(net.variables)
        tasks = {task.id: self._task(net, task, variables) for task in net.tasks.values()}
        # A composite task gets a contested token before an empty one does.
        consumers = {
            name: sorted((tasks[t] for t in condition.consumers), key=_is_empty)
            for name, condition in net.conditions.items()
        }
        or_joins = {
            name: table
            for name, table in sorted(tasks.items())
            if table.task.join is Gate.OR and len(table.task.inputs) > 1
        }
        by_input: dict[str, list[str]] = {}
        for join, table in or_joins.items():
            for condition in table.task.inputs:
                by_input.setdefault(condition, []).append(join)
        initial = {
            name: _element(name, net.locals.get(name, variable).initial_value)
            for name, variable in net.variables.items()
        }
        parameters = self._slots(net.inputs)
        rules = {task.id: rule_of(self.spec, net, task) for task in net.tasks.values()}
        if net is self.spec.root:
            rules[""] = rule_of(self.spec, net, None)
        deadlines = {task: rule for task, rule in rules.items() if rule}
        beside = side_branches(self.spec, net) if deadlines else frozenset()
        for task, table in tasks.items():
            table.has_deadline, table.beside = task in deadlines, task in beside
        self[name] = NetTable(
            *(net, parameters, variables, initial, tasks, consumers, or_joins, by_input),
            *(deadlines, beside),
        )
        return self[name]

    def _slots(self, variables: dict[str, Variable]) -> dict[str, Slot]:
        return {name: self._slot(variable) for name, variable in variables.items()}

    def _slot(self, variable: Variable) -> Slot:
        name, attributes = variable.name, variable.attributes
        declaration = (name, variable.type, variable.namespace, variable.element)
        mandatory = variable.mandatory or attributes.get("mandatory") == "true"
        return Slot(
            variable,
            kind=self.kinds.setdefault(declaration, object()),
            openings=(f"<{name}>", f"<{name}/", f"<{name} "),
            empty=_element(name, None),
            default=_element(name, variable.default_value) if variable.default_value else None,
            required=mandatory and not variable.optional,
            attributes=_in_start_tag(attributes),
        )

    def _task(self, net: Net, task: Task, variables: dict[str, Slot]) -> TaskTable:
        name = task.decomposition
        decomposition = self.spec.decomposition(name)
        table = TaskTable(task, is_silent(self.spec, task), decomposition)
        table.contested = tuple(c for c in task.inputs if len(net.conditions[c].consumers) > 1)
        if task.split is Gate.AND or len(task.flows) == 1:
            table.all_outputs = tuple(flow.condition for flow in task.flows)
        if decomposition is None:
            return table
        table.parameters = self._slots(decomposition.inputs)
        table.results = self._slots(decomposition.outputs)
        queries: dict[str, Query | None] = {m.target: m.query for m in task.input_mappings}
        joined = ""
        if task.instances:
            queries[task.instances.parameter] = None
            joined = task.instances.result_variable
        table.inputs = [(s, queries[n]) for n, s in table.parameters.items() if n in queries]
        table.outputs = [
            (variables[mapping.target], mapping.query)
            for mapping in task.output_mappings
            if mapping.target in variables and mapping.target != joined
        ]
        attributes = decomposition.attributes
        table.checks_inputs = attributes.get("skipOutboundSchemaValidation") != "true"
        if isinstance(decomposition, Gateway) and decomposition.automated:
            table.automated, table.receives = True, decomposition.codelet == RECEIVE
        named = error_variables(decomposition).items()
        table.error_slots = {role: variables[one] for role, one in named if one in variables}
        table.start_tag, table.end_tag = f"<{name}{_in_start_tag(attributes)}>", f"</{name}>"
        return table


@cached
def tables_of(spec: Specification) -> Tables:
    return Tables(spec)


def _is_empty(table: TaskTable) -> bool:
    return table.decomposition is None


def _element(name: str, content: str | None) -> str:
    return f"<{name}>{content}</{name}>" if content else f"<{name}/>"


def _in_start_tag(attributes: dict[str, str]) -> str:
    return "".join(f' {key}="{quote(value)}"' for key, value in attributes.items())
