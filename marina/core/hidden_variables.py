"""The variables whose values a model keeps from the people who work on its cases."""

from collections import defaultdict
from collections.abc import Iterator

from marina.core.caching import cached
from marina.core.expressions.variable_usage import variables_read
from marina.core.graphs import reachable
from marina.core.model import Decomposition, Net, Query, Specification, Task, Variable

Name = tuple[str, str]  # a net or a task's decomposition, and one of its variables


@cached
def hidden_variables(spec: Specification) -> frozenset[Name]:
    """Returns what any form hides or blacks out, and the variables that hold the same value.

    A variable that only the launch form leaves out is not hidden if a task's form shows it.
    """
    marked = {
        (owner.id, variable.name): variable
        for owner, variable in spec.declared_variables()
        if is_set(variable, "hide") or _is_secret(variable)
    }
    if not marked:
        return frozenset()
    linked: defaultdict[Name, set[Name]] = defaultdict(set)
    for net in spec.nets.values():
        for task in net.tasks.values():
            for outer, inner in _mapped(spec, net, task):
                linked[outer].add(inner)
                linked[inner].add(outer)
    hidden = set()
    for name, variable in marked.items():
        if name[0] != spec.root.id or _is_secret(variable) or not _on_a_form(spec, name, linked):
            hidden.update(_connected(spec, name, linked))
    # A task's own variables are hidden for what they hold, and pass that on to nothing else.
    return frozenset(hidden.union(*(linked[name] for name in hidden if name[0] in spec.nets)))


@cached
def searched_variables(spec: Specification) -> list[str]:
    """Returns the root net's variables by which a case can be found."""
    hidden = hidden_variables(spec)
    return [name for name in spec.root.variables if (spec.root.id, name) not in hidden]


def _connected(spec: Specification, start: Name, linked: dict[Name, set[Name]]) -> list[Name]:
    """`start`, and the net variables that mappings connect with it, through any subnets."""
    return reachable([start], lambda name: (one for one in linked[name] if one[0] in spec.nets))


def _on_a_form(spec: Specification, name: Name, linked: dict[Name, set[Name]]) -> bool:
    near = (one for held in _connected(spec, name, linked) for one in linked[held])
    return any(one in spec.gateways and not spec.gateways[one].automated for one, _ in near)


def _mapped(spec: Specification, net: Net, task: Task) -> Iterator[tuple[Name, Name]]:
    """Yields each net variable with a parameter that a mapping of the task connects it with."""
    if not (inner := spec.decomposition(task.decomposition)):
        return
    inputs = [(one.query, one.target) for one in task.input_mappings]
    outputs = [(one.query, one.target) for one in task.output_mappings]
    if instances := task.instances:
        inputs.append((instances.source, instances.parameter))
        if instances.output:
            outputs.append((instances.output, instances.result_variable))
    for query, target in inputs:
        yield from (((net.id, name), (inner.id, target)) for name in _read(query, net))
    for query, target in outputs:
        yield from (((net.id, target), (inner.id, name)) for name in _read(query, inner))


def _read(query: Query, owner: Decomposition) -> frozenset[str]:
    read = variables_read(query.text, owner.id)
    return frozenset(one.name for one in _variables(owner)) if read is None else read


def _variables(owner: Decomposition) -> list[Variable]:
    own = owner.locals.values() if isinstance(owner, Net) else ()
    return [*owner.inputs.values(), *owner.outputs.values(), *own]


def _is_secret(variable: Variable) -> bool:
    return is_set(variable, "blackout") or bool(variable.attributes.get("hideIf"))


def is_set(variable: Variable, attribute: str) -> bool:
    return variable.attributes.get(attribute, "").lower() == "true"
