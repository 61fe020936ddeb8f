"""Makes a model run without the values that people will type.

A variable is *deciding* if a split, a number of instances or a `hideIf` depends on it. It keeps its
real values. Any other variable that typed values can reach loses its type, and holds a marker in
place of such a value. The kernel then copies markers as it would the values.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from marina.core.datatypes import shape_of
from marina.core.datatypes.shapes import Simple
from marina.core.expressions import reads
from marina.core.graphs import reachable
from marina.core.hidden_variables import is_set
from marina.core.model import Decomposition, Gateway, Net, Query, Specification, Task, Variable
from marina.core.refusals import Cause, Refusal
from marina.core.task_variables import predicates

_COPY = re.compile(
    r"<([^\s<>]+)>\{(?P<call>(?:number|string|data)\()?"
    r"/(?P<root>[\w.-]+)/(?P<name>[\w.-]+)(?P<content>/text\(\)|/node\(\)|/\*)?(?(call)\))\}</\1>"
)


class Declared(NamedTuple):
    """A variable. A gateway's input and its output of the same name are two."""

    owner: str
    name: str
    is_input: bool = False


_CLOCK = Declared("", "")


@dataclass
class _Assignment:
    query: Query
    source: Decomposition
    target: Declared
    whole: bool = True  # False where the query gives only a part of the target


def may_be_passed_on(gateway: Gateway, output: Variable) -> bool:
    """Whether a form may leave an output as it came in, without asking."""
    unasked = any(is_set(output, name) for name in ("hide", "blackout", "readOnly"))
    return unasked or "hideIf" in output.attributes or gateway.attributes.get("readOnly") == "true"


class TracedModel:
    """Rewrites `spec`. A value that is computed from typed ones becomes the text `computed`."""

    def __init__(self, spec: Specification, computed: str) -> None:
        self.spec = spec
        assignments = list(self._assignments())
        sources: dict[Declared, list[Declared]] = defaultdict(list)
        for one in assignments:
            sources[one.target] += _read(one.query, one.source)
        outputs = []
        for gateway in spec.gateways.values():
            for name, output in gateway.outputs.items():
                outputs.append(Declared(gateway.id, name))
                if may_be_passed_on(gateway, output):
                    sources[outputs[-1]].append(Declared(gateway.id, name, is_input=True))
        self.deciding = _reachable(self._decisions(), sources)
        if _CLOCK in self.deciding:
            raise Refusal(Cause.CONFLICT, "A choice in it depends on the time of the return.")

        targets: dict[Declared, list[Declared]] = defaultdict(list)
        for target, read in sources.items():
            for source in read:
                targets[source].append(target)
        unknown = _reachable([_CLOCK, *(o for o in outputs if o not in self.deciding)], targets)
        for one in assignments:
            if not unknown.isdisjoint(_read(one.query, one.source)):
                content = self._copied(one) or computed
                one.query.text = f"<{one.target.name}>{content}</{one.target.name}>"
                one.query.compiled = None
        for owner, variable in spec.declared_variables():
            is_input = isinstance(owner, Gateway) and owner.inputs.get(variable.name) is variable
            if Declared(owner.id, variable.name, is_input) in unknown:
                variable.type, variable.namespace, variable.element = "", "", False
        spec.cache.clear()

    def _tasks(self) -> Iterator[tuple[Net, Task]]:
        return ((net, task) for net in self.spec.nets.values() for task in net.tasks.values())

    def _assignments(self) -> Iterator[_Assignment]:
        for net, task in self._tasks():
            called = self.spec.parameters_of(task)
            for mapping in task.input_mappings:
                target = Declared(called.id, mapping.target, isinstance(called, Gateway))
                yield _Assignment(mapping.query, net, target)
            for mapping in task.output_mappings:
                yield _Assignment(mapping.query, called, Declared(net.id, mapping.target))
            if (many := task.instances) and many.output and many.joiner:
                for query in (many.output, many.joiner):
                    yield _Assignment(query, called, Declared(net.id, many.result_variable), False)

    def _decisions(self) -> Iterator[Declared]:
        for net, task in self._tasks():
            queries = predicates(task)
            if many := task.instances:
                queries += [many.source, many.minimum, many.maximum, many.threshold]
            for query in queries:
                yield from _read(query, net)
        for gateway in self.spec.gateways.values():
            for variable in (*gateway.inputs.values(), *gateway.outputs.values()):
                if condition := variable.attributes.get("hideIf"):
                    names = reads(Query(condition), gateway.id)
                    for name in gateway.inputs if names is None else names:
                        yield Declared(gateway.id, name, is_input=True)

    def _variable(self, declared: Declared) -> Variable | None:
        owner = self.spec.decomposition(declared.owner)
        if owner is None:
            return None
        return (owner.inputs if declared.is_input else _readable(owner)).get(declared.name)

    def _copied(self, one: _Assignment) -> str:
        """The expression for the copied content, if the query copies one variable whole."""
        found = _COPY.fullmatch("".join(one.query.text.split()))
        if not one.whole or not found or found["root"] != one.source.id:
            return ""
        source, target = _readable(one.source).get(found["name"]), self._variable(one.target)
        if source is None or target is None:
            return ""
        if all(isinstance(shape_of(self.spec, v), Simple) for v in (source, target)):
            copies = bool(found["call"]) or found["content"] in ("/text()", "/node()")
        else:
            alike = source.type == target.type and not found["call"]
            copies = alike and found["content"] in ("/*", "/node()")
        return f"{{/{one.source.id}/{source.name}/node()}}" if copies else ""


def _readable(owner: Decomposition) -> dict[str, Variable]:
    return owner.variables if isinstance(owner, Net) else owner.outputs


def _read(query: Query, owner: Decomposition) -> list[Declared]:
    names = reads(query, owner.id)
    read = [Declared(owner.id, name) for name in (_readable(owner) if names is None else names)]
    return read + [_CLOCK] * bool(re.search(r"current-(date|time|dateTime)\s*\(", query.text))


def _reachable(starts: Iterable[Declared], edges: dict[Declared, list[Declared]]) -> set[Declared]:
    return set(reachable(starts, lambda one: edges.get(one, ())))
