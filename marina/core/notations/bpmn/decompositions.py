"""Writes the data side of tasks and nets: parameters, mappings and instances."""

from collections.abc import Iterable

from marina.core.datatypes.library import XSD_NAMESPACE
from marina.core.limits import INSTANCES_PER_TASK
from marina.core.model import (
    Condition,
    Flow,
    Gateway,
    Instances,
    Mapping,
    Net,
    Query,
    Task,
    Variable,
)
from marina.core.notations.bpmn.context import Translation
from marina.core.notations.bpmn.graph import NET, Each, Field, Kind, Node, Scope, scopes_of
from marina.core.refusals import Cause, Refusal

WORKERS = "urn:marina:workers"  # no service is registered under it, so workers lease its items
_MOST_PARAMETERS = 30_000
_MOST_HINTS = 10


class Decompositions:
    def __init__(self, translation: Translation) -> None:
        self._translation, self._variables = translation, translation.variables
        self.gateways: dict[str, Gateway] = {}
        self.nets: dict[str, Net] = {}
        self._parameters = 0
        scopes = scopes_of(translation.top)
        self._written = {scope: set[str]() for scope in scopes}
        self._used = {scope: set[str]() for scope in scopes}
        for scope in scopes:
            for node in scope.nodes:
                written = [field.into or name for name, field in node.fields.items()]
                written += [*node.assigns, node.each.results if node.each else ""]
                self._written[scope].update(filter(None, written))
                self._used[scope].update(filter(None, written), node.needs, node.shows)
        self._pass_upward(scopes)

    def _pass_upward(self, scopes: list[Scope]) -> None:
        """A net needs all that its subnets do. Calls may be recursive."""
        calls = [(s, n.body) for s in reversed(scopes) for n in s.nodes if n.body]
        for sets in (self._used, self._written):
            waiting = list(calls)
            callers: dict[Scope, list[tuple[Scope, Scope]]] = {scope: [] for scope in scopes}
            for call in calls:
                callers[call[1]].append(call)
            for outer, inner in waiting:  # grows as it is read
                if not sets[inner] <= sets[outer]:
                    sets[outer] |= sets[inner]
                    waiting += callers[outer]

    def _declare(self, names: Iterable[str]) -> dict[str, Variable]:
        ordered = sorted(set(names), key=lambda name: self._variables[name].index)
        self._parameters += len(ordered)
        if self._parameters > _MOST_PARAMETERS:
            message = "The process passes too many variables between its tasks. Split it."
            raise Refusal(Cause.LIMIT, message)
        return {name: self._variables.variable(name) for name in ordered}

    def declare_net(self, net: Net, scope: Scope) -> None:
        variables = self._variables
        if scope is not self._translation.top:
            net.inputs = self._declare(self._used[scope])
            net.outputs = self._declare(self._written[scope])
            return
        public = [name for name, datum in variables.items() if not datum.private]
        net.inputs = self._declare(public)
        net.outputs = self._declare(set(public) - variables.reserved)
        net.locals = self._declare(self._used[scope].difference(public))
        for name, variable in net.inputs.items():
            if form := self._translation.launch_form.get(name):
                self._apply(form, variable)
            elif not variables[name].at_launch:
                variable.attributes["hide"] = "true"

    def _copy(self, root: str, name: str, line: int, target: str = "") -> Mapping:
        content = "*" if self._variables[name].is_structured else "text()"
        return _mapping(target or name, f"/{root}/{name}/{content}", "", line)

    def fill(self, task: Task, node: Node) -> None:
        if node.body:
            self._call(task, node, node.body)
        elif node.kind is Kind.ASSIGN:
            self.assign(task, node.assigns, node.scope)
        elif node.kind in (Kind.PERSON, Kind.WORKER, Kind.CODELET):
            self._work(task, node)

    def _call(self, task: Task, node: Node, body: Scope) -> None:
        task.decomposition = body.id
        own = node.each.parameter if node.each else ""
        if own:
            self._used[body].add(own)
        is_top = body is self._translation.top
        inputs = [n for n in self._declare(self._used[body]) if n != own]
        outputs = [n for n in self._declare(self._written[body]) if n != own]
        if is_top:  # which calls itself
            inputs = [name for name, datum in self._variables.items() if not datum.private]
            outputs = [n for n in outputs if n in inputs and n not in self._variables.reserved]
        task.input_mappings = tuple(self._copy(task.net, name, node.line) for name in inputs)
        task.output_mappings = tuple(self._copy(body.id, name, node.line) for name in outputs)
        if node.each:
            task.instances = self._instances(task, node.each, body)

    def _instances(self, task: Task, each: Each, body: Scope) -> Instances:
        def query(text: str) -> Query:
            return Query(text.replace(NET, task.net), task.line)

        name, source = each.parameter, each.source
        entries = (
            source if source.endswith("*") else f"for $n in {source} return <item>{{$n}}</item>"
        )
        instances = Instances(
            minimum=query("1"),
            maximum=query(str(INSTANCES_PER_TASK)),
            threshold=query(str(each.threshold or INSTANCES_PER_TASK)),
            dynamic=False,
            source=query(f"<list>{{{entries}}}</list>"),
            splitter=query(f"for $item in /list/* return <{name}>{{$item/node()}}</{name}>"),
            parameter=name,
        )
        if each.results:
            instances.output = query(f"<item>{{/{body.id}/{each.result}/node()}}</item>")
            instances.joiner = query(f"<{each.results}>{{/{body.id}/item}}</{each.results}>")
            instances.result_variable = each.results
        return instances

    def assign(self, task: Task, queries: dict[str, str], scope: Scope) -> None:
        """A subnet that does nothing sets variables at once, and without a work item."""
        name, step, start, end = (scope.names.part(task.id, r) for r in ("set", "do", "in", "out"))
        self.nets[name] = Net(
            id=name,
            line=task.line,
            inputs=self._declare(queries),
            outputs=self._declare(queries),
            start=start,
            end=end,
            tasks={step: Task(id=step, net=name, flows=(Flow(condition=end, target=end),))},
            conditions={start: Condition(id=start, consumers=(step,)), end: Condition(id=end)},
        )
        task.decomposition = name
        task.input_mappings = tuple(_mapping(n, q, task.net, task.line) for n, q in queries.items())
        task.output_mappings = tuple(self._copy(name, one, task.line) for one in queries)

    def _work(self, task: Task, node: Node) -> None:
        prefilled = (name for name, field in node.fields.items() if field.prefilled)
        gateway = self.gateways[node.id] = Gateway(
            id=node.id,
            name=node.name,
            documentation=node.documentation,
            line=node.line,
            attributes=dict(node.attributes),
            inputs=self._declare({*node.shows, *prefilled} - node.settings.keys()),
            outputs=self._declare(node.fields),
            codelet=node.codelet,
            service=WORKERS if node.kind is Kind.WORKER else "",
            automated=node.kind is not Kind.PERSON,
        )
        mappings = [self._copy(task.net, name, node.line) for name in gateway.inputs]
        for number, (name, query) in enumerate(node.settings.items(), len(self._variables)):
            gateway.inputs[name] = Variable(
                name=name, index=number, type="string", namespace=XSD_NAMESPACE
            )
            mappings.append(_mapping(name, query, task.net, node.line))
        for name, variable in gateway.outputs.items():
            self._apply(node.fields[name], variable)
        task.decomposition, task.input_mappings = node.id, tuple(mappings)
        task.output_mappings = tuple(
            self._copy(node.id, name, node.line, node.fields[name].into) for name in gateway.outputs
        )
        if node.kind is Kind.PERSON:
            task.resourcing = node.resourcing

    def _apply(self, field: Field, variable: Variable) -> None:
        datum = self._variables[variable.name]
        variable.optional, variable.default_value = not field.required, field.default
        variable.attributes |= field.limits | ({"label": field.label} if field.label else {})
        if field.required and variable.type == "string":
            variable.attributes["mandatory"] = "true"
        if datum.hints and not datum.options:
            values = ", ".join(f'"{value}"' for value in list(datum.hints)[:_MOST_HINTS])
            variable.documentation = f"The process looks for {values}"


def _mapping(target: str, query: str, net: str, line: int) -> Mapping:
    return Mapping(Query(f"<{target}>{{{query.replace(NET, net)}}}</{target}>", line), target)
