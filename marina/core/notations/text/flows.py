"""Connects the tasks and conditions of a net: `next`, `join`, races and cancellation."""

from collections import defaultdict
from itertools import pairwise

from marina.core.graphs import reachable
from marina.core.model import Condition, Flow, Gate, Net, Query, Task
from marina.core.notations.text import keys, queries
from marina.core.notations.text.attributes import id_of
from marina.core.notations.text.nodes import Node, collecting, quoted, suggestion
from marina.core.notations.text.operands import Scope
from marina.core.reader.findings import Findings
from marina.core.reader.grammar import TOKEN

OTHERWISE, ALWAYS = "otherwise", "always"
OR_OTHERWISE = " or otherwise"
_LIKE_OTHERWISE = (OTHERWISE, "else", "default")


def is_condition(node: Node) -> bool:
    return isinstance(node.value, dict) and ("race" in node.value or "end" in node.value)


def _names_in(node: Node | None) -> list[str]:
    """Without complaint, which comes when the value is read properly."""
    if node is None or isinstance(node.value, dict):
        return list(node.mapping()) if node else []
    return [entry.value for entry in node.each() if isinstance(entry.value, str)]


def sources_in(net: Net) -> dict[str, list[str]]:
    """For each element, those that flow into it, without hidden conditions."""
    before: dict[str, list[str]] = defaultdict(list)
    for condition in net.conditions.values():
        for name in () if condition.implicit else condition.consumers:
            before[name].append(condition.id)
    for task in net.tasks.values():
        for flow in task.flows:
            before[flow.target].append(task.id)
    return before


def after_parallel_splits(net: Net) -> set[str]:
    """All that lies downstream of a split that can start more than one branch."""

    following = {c.id: list(c.consumers) for c in net.conditions.values()}
    following |= {t.id: [flow.target for flow in t.flows] for t in net.tasks.values()}
    splits = (t for t in net.tasks.values() if len(t.flows) > 1 and t.split is not Gate.XOR)
    following[""] = [flow.target for task in splits for flow in task.flows]
    return set(reachable([""], following.__getitem__))


class Wiring:
    """Puts the entries of `tasks` into the net, and then connects them."""

    def __init__(self, net: Net, fields: dict[str, Node], findings: Findings) -> None:
        self._net, self._own, self._findings = net, fields, findings
        self._order: list[str] = []
        self.fields: dict[str, dict[str, Node]] = {}  # by id
        self.before: dict[str, list[str]] = {}
        tasks = fields["tasks"]
        if not tasks.mapping():
            tasks.expected("a mapping with at least one task")
        for name, node in tasks.mapping().items():
            with collecting(findings):
                self._declare(name, node)
        findings.refuse_if_faulty()
        if not net.end:
            if "end" in self.fields:
                tasks.mapping()["end"].fail('"end" is the end of the net. Rename this task.')
            net.end = "end"
            net.conditions["end"] = Condition(id="end", line=tasks.last_line)

    def _declare(self, name: str, node: Node) -> None:
        net, own = self._net, id_of(name)
        if not TOKEN.fullmatch(own):
            cure = 'Use letters, digits and spaces here, and put the full wording under "name".'
            node.fail(f"{quoted(name)} cannot be the name of a task. {cure}")
        if own in self.fields:
            node.fail(f"Another task has the id {quoted(own)}. Rename one.")
        if is_condition(node):
            fields = node.fields(keys.CONDITION, "a race or an end")
            net.conditions[own] = Condition(id=own, name=name * (name != own), line=node.line)
            if "end" in fields:
                if net.end or "race" in fields or not fields["end"].flag():
                    node.fail('A net has one end, with "end: true". Lead there with "next".')
                net.end = own
        else:
            fields = node.fields(keys.TASK, "a task")
            net.tasks[own] = Task(id=own, net=net.id, name=name, line=node.line)
        element = net.tasks.get(own) or net.conditions[own]
        if "name" in fields:
            element.name = fields["name"].text()
        if "description" in fields:
            element.documentation = fields["description"].text()
        self.fields[own] = fields
        self._order.append(own)

    def connect(self, scope: Scope) -> None:
        net = self._net
        side_tasks, aside = self._side_branches()
        sequence = [*(own for own in self._order if own not in aside), net.end]
        below = dict(pairwise(sequence))
        for own, fields in self.fields.items():
            with collecting(self._findings):
                if own in net.tasks:
                    self._read_next(net.tasks[own], fields, below.get(own, net.end), scope)
                elif "race" in fields:
                    net.conditions[own].consumers = self._rivals(fields["race"])
        self._findings.refuse_if_faulty()
        self._connect_start(sequence[0], side_tasks)
        before = self.before = sources_in(net)
        parallel = after_parallel_splits(net)
        for own, fields in self.fields.items():
            with collecting(self._findings):
                if task := net.tasks.get(own):
                    self._read_join(task, fields, before[own], own in parallel)
                    self._read_cancellation(task, fields, before)

    def element(self, node: Node, name: str | None = None) -> str:
        net = self._net
        own = id_of(node.filled() if name is None else name)
        if own in net.tasks or own in net.conditions:
            return own
        if own == "end":
            return net.end
        cure = suggestion(own, [*self._order, "end"])
        if "," in own:
            cure = " Put a list in brackets, as in [A, B]."
        node.fail(f"There is no task {quoted(name or node.filled())} in this net.{cure}")

    def _rivals(self, node: Node) -> tuple[str, ...]:
        rivals = tuple(self.element(entry) for entry in node.each())
        if not rivals or not all(name in self._net.tasks for name in rivals):
            node.fail(f"{quoted(node.key)} must name tasks, and no other race or end.")
        return rivals

    def _unused(self, name: str) -> str:
        while name in self._net.tasks or name in self._net.conditions:
            name += "_"
        return name

    def _side_branches(self) -> tuple[list[str], set[str]]:
        """The tasks that only `on_overdue` leads to, and all the tasks of their branches."""
        leads = {
            own: [id_of(name) for key in ("next", "race") for name in _names_in(fields.get(key))]
            for own, fields in self.fields.items()
        }
        entered = {name for names in leads.values() for name in names}
        entered |= set(map(id_of, _names_in(self._own.get("start"))))
        owners = (self._own, *self.fields.values())
        named = (id_of(name) for fields in owners for name in _names_in(fields.get("on_overdue")))
        leads[""] = [n for n in dict.fromkeys(named) if n in self._net.tasks and n not in entered]
        return leads[""], set(reachable([""], lambda name: leads.get(name, ()))) - {self._net.end}

    def _connect_start(self, first: str, side_tasks: list[str]) -> None:
        net = self._net
        node = self._own.get("start") or Node(first, net.line, "start")
        named = [self.element(entry) for entry in node.each()]
        if len(named) == 1 and named[0] in net.conditions and named[0] != net.end:
            first = named[0]
            targets = {flow.target for task in net.tasks.values() for flow in task.flows}
            if first not in targets and not side_tasks:
                net.start = first
                return
            rivals = self._entry(first, side_tasks, node.line)
        else:
            rivals = self._rivals(node)
            if side_tasks:
                first = rivals[0] if len(rivals) == 1 else self._add_condition("race", rivals, node)
                rivals = self._entry(first, side_tasks, node.line)
        net.start = self._add_condition("start", rivals, node)

    def _add_condition(self, name: str, consumers: tuple[str, ...], node: Node) -> str:
        name = self._unused(name)
        self._net.conditions[name] = Condition(id=name, consumers=consumers, line=node.line)
        return name

    def _entry(self, first: str, side_tasks: list[str], line: int) -> tuple[str, ...]:
        """An empty task before `first`, with a flow that is never taken to each side branch.

        YAWL wants a path from the input condition to every task, and no flow back into it.
        """
        flows = [
            Flow(condition="", target=name, predicate=Query("false()", line), ordering=position)
            for position, name in enumerate(side_tasks)
        ]
        flows.append(Flow(condition="", target=first, default=True))
        own, net = self._unused("Begin"), self._net
        net.tasks[own] = Task(id=own, net=net.id, line=line, split=Gate.XOR, flows=tuple(flows))
        return (own,)

    def _read_next(self, task: Task, fields: dict[str, Node], below: str, scope: Scope) -> None:
        node = fields.get("next") or Node(below, task.line, "next")
        if isinstance(node.value, dict):
            task.split = fields["choose"].choice(keys.SPLITS) if "choose" in fields else Gate.XOR
            task.flows = self._choices(task, node, scope)
        elif "choose" in fields:
            fields["choose"].fail('"choose" needs conditions under "next", as in "Pay: cost > 0".')
        else:
            if any(isinstance(entry.value, dict) for entry in node.each()):
                node.fail('Write the conditions of "next" without dashes, as in "Pay: cost > 0".')
            task.flows = tuple(Flow(condition="", target=self.element(e)) for e in node.each())
        targets = {flow.target for flow in task.flows}
        if not targets or len(targets) < len(task.flows):
            node.fail('"next" must name a task or "end", and each only once.')

    def _choices(self, task: Task, node: Node, scope: Scope) -> tuple[Flow, ...]:
        flows = []
        for position, (name, test) in enumerate(node.mapping().items()):
            flow = Flow(condition="", target=self.element(test, name))
            kind, source = queries.source_in(test) or test.expected('a condition, or "otherwise"')
            said = source.filled()
            if task.split is Gate.OR and said.endswith(OR_OTHERWISE):
                said, flow.default = said.removesuffix(OR_OTHERWISE), True
            if said != OTHERWISE and said.lower() in _LIKE_OTHERWISE and not scope.has(said, test):
                test.fail(f'Write "otherwise" in place of {quoted(said)}.')
            if said == OTHERWISE:
                flow.default = True
                flow.predicate = Query("false()", test.line) if task.split is Gate.OR else None
            else:
                flow.predicate = queries.predicate(
                    test.holding({kind: source.holding("true" if said == ALWAYS else said)}), scope
                )
                flow.ordering = position if task.split is Gate.XOR else None
            flows.append(flow)
        if task.split is Gate.OR and not any(flow.default for flow in flows):
            for flow in [f for f in flows if f.predicate and f.predicate.text == "true()"][:1]:
                flow.default = True
        if sum(flow.default for flow in flows) != 1:
            cure = 'for when no condition holds, such as "end: otherwise"'
            node.fail(f'"next" needs exactly one line with "otherwise", {cure}.')
        return tuple(flows)

    def _read_join(
        self, task: Task, fields: dict[str, Node], before: list[str], parallel: bool
    ) -> None:
        if "join" in fields:
            task.join = fields["join"].choice(keys.JOINS)
        elif len(before) > 1 and parallel:
            Node("", task.line, task.id).fail(
                f"{quoted(before[0])} and {quoted(before[1])} both lead to {quoted(task.id)}, after"
                ' parallel work. Add "join: all" to wait for all, "join: any" to go on after each,'
                ' or "join: started" to wait for those that were started.'
            )

    def _read_cancellation(
        self, task: Task, fields: dict[str, Node], before: dict[str, list[str]]
    ) -> None:
        net, removed = self._net, []
        for node in fields["cancels"].each() if "cancels" in fields else ():
            removed.append(name := self.element(node))
            if name in net.tasks:
                removed += [self._hidden(one, name) for one in before[name] if one in net.tasks]
        for node in fields["removes"].each() if "removes" in fields else ():
            source, arrow, target = node.filled().partition("->")
            name = self.element(node, source)
            removed.append(self._hidden(name, self.element(node, target)) if arrow else name)
        once = dict.fromkeys(removed)
        task.cancels_tasks = tuple(name for name in once if name in net.tasks)
        task.cancels_conditions = tuple(name for name in once if name in net.conditions)

    def _hidden(self, source: str, target: str) -> str:
        name = f"{source} -> {target}"
        self._net.conditions[name] = Condition(
            id=name, implicit=True, producers=(source,), consumers=(target,)
        )
        return name
