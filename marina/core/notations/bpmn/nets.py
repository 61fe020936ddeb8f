"""Builds the YAWL net of a scope whose nodes have each been reduced to one task."""

from collections import defaultdict
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from marina.core.expressions.atoms import string_literal
from marina.core.model import Condition, Flow, Gate, Gateway, Net, Point, Query, Task
from marina.core.notations.bpmn.concurrency import Concurrency
from marina.core.notations.bpmn.decompositions import Decompositions
from marina.core.notations.bpmn.errors import ANY
from marina.core.notations.bpmn.expressions import path_query
from marina.core.notations.bpmn.graph import NET, Kind, Node, Scope
from marina.core.notations.bpmn.layout import layout_of


@dataclass(slots=True)
class _Arc:
    target: str
    predicate: str = ""
    default: bool = False
    line: int = 0


class NetBuilder:
    def __init__(self, scope: Scope, concurrency: Concurrency | None, data: Decompositions) -> None:
        self._scope, self._concurrency, self._data = scope, concurrency or Concurrency(), data
        self._tasks: dict[str, Task] = {}
        self._conditions: dict[str, Condition] = {}
        self._arcs: dict[str, dict[str, _Arc]] = defaultdict(dict)
        self._cancels: dict[str, list[str]] = defaultdict(list)
        self._centres: dict[str, Point | None] = {}
        self._entries: dict[Node, str] = {}  # where flows to a node go, if not to its task
        self._exits: dict[Node, str] = {}  # where they leave from
        self._holds: dict[Node, str] = {}  # marked while a watched condition is true
        self._locks: list[str] = []  # marked while no token is in their race

    def build(self) -> Net:
        scope = self._scope
        assert scope.start
        for node in scope.nodes:
            self._add_node(node)
        for node in scope.nodes:
            if node.kind is Kind.RACE:
                self._race(node)
            elif node.boundaries:
                self._boundaries(node)
        for node in scope.nodes:
            for arrow in () if node.kind is Kind.RACE else node.outgoing:
                source, target = self._exit(node), self._entry(arrow.target)
                self._link(source, target, arrow.predicate, arrow.default, arrow.line)
            if node.updates:
                self._update(node, node.updates)
        start, end = self._start(scope.start), self._end()
        self._break_rings()
        net = Net(
            id=scope.id,
            name=scope.name,
            line=scope.line,
            attributes=scope.attributes,
            start=start,
            end=end,
            tasks=self._tasks,
            conditions=self._conditions,
        )
        net.layout = layout_of(scope, self._centres, self._arcs, self._exit, self._entry)
        self._wire()
        self._data.declare_net(net, scope)
        return net

    def _entry(self, node: Node) -> str:
        return self._entries.get(node, node.id)

    def _exit(self, node: Node) -> str:
        return self._exits.get(node, node.id)

    def _add_node(self, node: Node) -> None:
        task = self._tasks[node.id] = Task(
            id=node.id,
            net=self._scope.id,
            name=node.name,
            documentation=node.documentation,
            line=node.line,
            join=node.join,
            split=node.split,
            timer=node.timer,
        )
        self._centres[node.id] = node.centre
        self._data.fill(task, node)

    def _task(self, owner: Node, role: str, join: Gate = Gate.XOR, split: Gate = Gate.AND) -> str:
        name = self._scope.names.part(owner.id, role)
        self._tasks[name] = Task(
            id=name, net=self._scope.id, line=owner.line, join=join, split=split
        )
        self._centres[name] = owner.centre
        return name

    def _condition(self, owner: Node, role: str) -> str:
        name = self._scope.names.part(owner.id, role)
        self._conditions[name] = Condition(id=name, line=owner.line)
        self._centres[name] = owner.centre
        return name

    def _link(
        self, source: str, target: str, predicate: str = "", default: bool = False, line: int = 0
    ) -> None:
        if target in self._arcs[source]:  # YAWL would take two such flows for one
            between = self._scope.names.part(source, "flow")
            self._tasks[between] = Task(id=between, net=self._scope.id, line=line)
            self._centres[between] = self._centres[source]
            self._link(between, target)
            target = between
        self._arcs[source][target] = _Arc(target, predicate, default, line)

    def _race(self, gateway: Node) -> None:
        """A deferred choice. A timer takes its token at once, so it has one of its own."""
        rivals = [arrow.target for arrow in gateway.outgoing]
        if not any(rival.timer for rival in rivals):
            self._wait(gateway.id, gateway, rivals)
            return
        self._lock(gateway, gateway.id, [rival.id for rival in rivals])
        region = self._wait(gateway.id, gateway, rivals)
        for rival in rivals:
            self._cancels[rival.id] += [one for one in region if one != rival.id]

    def _wait(self, opener: str, owner: Node, events: list[Node]) -> list[str]:
        """Makes the events wait once `opener` has fired, and returns all that they consist of."""
        conditions: dict[object, str] = {}
        for event in events:
            key = event if event.timer else None if event.interrupts else event.twin or event
            if key not in conditions:
                conditions[key] = self._condition(owner, "waiting")
                if not event.deferred:
                    self._link(opener, conditions[key])
            self._link(conditions[key], event.id)
            self._entries[event] = conditions[key]
        return [*conditions.values(), *(event.id for event in events)]

    def _boundaries(self, host: Node) -> None:
        task = self._tasks[host.id]
        catching = [event for event in host.boundaries if event.catches]
        waiting = [event for event in host.boundaries if not event.catches]
        if catching:
            self._catch(host, catching)
        if not waiting:
            return
        opener = self._entries[host] = self._task(host, "enter", task.join)
        ready = self._condition(host, "ready")
        self._link(opener, ready)
        self._link(ready, host.id)
        region = self._wait(opener, host, waiting)
        self._cancels[host.id] += region
        for event in waiting:
            if event.interrupts:
                self._cancels[event.id] += [ready, host.id, *(n for n in region if n != event.id)]
        leaving = [self._exit(host), *(event.id for event in host.boundaries if event.interrupts)]
        self._lock(host, opener, leaving)

    def _catch(self, host: Node, events: list[Node]) -> None:
        self._tasks[host.id].split = Gate.XOR
        caught = path_query((host.attributes["errorVariable"],))
        for event in sorted(events, key=lambda event: ANY in event.catches):
            tests = (f"{caught} = {string_literal(name)}" for name in event.catches)
            predicate = f"{caught} != ''" if ANY in event.catches else " or ".join(tests)
            self._link(host.id, event.id, predicate, line=event.line)
        self._exits[host] = self._task(host, "well")
        self._link(host.id, self._exits[host], default=True)

    def _lock(self, node: Node, opener: str, leaving: list[str]) -> None:
        """Cancelling would take a second token with it, so that has to wait outside."""
        if node not in self._concurrency.twice:
            return
        self._entries[node] = self._task(node, "arrive", self._tasks[opener].join)
        self._tasks[opener].join = Gate.AND
        self._link(self._entries[node], opener)
        free = self._condition(node, "free")
        self._locks.append(free)
        self._link(free, opener)
        for name in leaving:
            self._link(name, free)

    def _update(self, check: Node, watcher: Node) -> None:
        if watcher not in self._holds:
            self._holds[watcher] = self._condition(watcher, "holds")
            self._link(self._holds[watcher], watcher.id)
            self._tasks[watcher.id].join = Gate.AND
        self._tasks[check.id].split = Gate.OR
        for arc in self._arcs[check.id].values():
            arc.predicate, arc.default = "true()", True
        self._link(check.id, self._holds[watcher], watcher.watches, line=watcher.line)
        self._cancels[check.id].append(self._holds[watcher])

    def _start(self, first: Node) -> str:
        start = self._condition(first, "in")
        opener = self._entry(first)
        if self._locks:
            opener = self._task(first, "open")
            for name in (self._entry(first), *self._locks):
                self._link(opener, name)
        self._link(start, opener)
        return start

    def _end(self) -> str:
        """A YAWL net ends with its first token, and a BPMN process with its last."""
        ends = [node for node in self._scope.nodes if not node.outgoing]
        last = max(ends, key=lambda node: node.centre or (0, 0))
        end = closer = self._condition(last, "out")
        terminating = [node for node in ends if node.terminates]
        concurrency = self._concurrency
        joins = concurrency.ends_early and len(terminating) < len(ends)
        untidy = concurrency.ends_twice or (concurrency.ends_early and terminating)
        if untidy or self._locks or self._holds:
            closer = self._task(last, "close")
            self._link(closer, end)
        target = closer
        if joins:
            target = self._task(last, "last", Gate.OR)
            self._link(target, closer)
        if joins and concurrency.ends_twice:
            # The join waits as long as any token could still take the flow that none ever does.
            join, target = target, self._task(last, "ended", split=Gate.XOR)
            never = self._condition(last, "never")
            self._link(target, never, "false()")
            self._link(never, join)
            self._link(target, join, default=True)
        for node in ends:
            self._link(self._exit(node), target)
        for node in terminating if joins else ():
            self._link(self._exit(node), closer)
        if closer != end:
            everything = [
                name for name in (*self._tasks, *self._conditions) if name not in (closer, end)
            ]
            self._cancels[closer] += everything + self._hidden_conditions()
        return end

    def _hidden_conditions(self) -> list[str]:
        hidden = []
        for source in self._tasks:
            for target in self._arcs[source]:
                if target in self._tasks:
                    hidden.append(f"{source} {target}")
                    self._conditions[hidden[-1]] = Condition(
                        id=hidden[-1], implicit=True, producers=(source,), consumers=(target,)
                    )
        return hidden

    def _break_rings(self) -> None:
        """YAWL refuses a ring of empty tasks, even with a delay. An automated task waits too."""
        timers = [task for task in self._tasks.values() if task.timer and not task.decomposition]
        if not timers:
            return
        empty = {n for n in self._arcs if n not in self._tasks or not self._tasks[n].decomposition}
        sorter = TopologicalSorter({name: empty.intersection(self._arcs[name]) for name in empty})
        try:
            sorter.prepare()
            return
        except CycleError:
            while ready := sorter.get_ready():
                empty.difference_update(ready)
                sorter.done(*ready)
        for task in timers:
            if task.id in empty:
                task.decomposition = task.id
                self._data.gateways[task.id] = Gateway(id=task.id, line=task.line, automated=True)

    def _wire(self) -> None:
        for name, condition in self._conditions.items():
            if not condition.implicit:
                condition.consumers = tuple(self._arcs[name])
        for name, task in self._tasks.items():
            arcs = list(self._arcs[name].values())
            if len(arcs) == 1:
                task.split = Gate.AND
            task.flows = tuple(self._flow(task, number, arc) for number, arc in enumerate(arcs))
            cancelled = dict.fromkeys(self._cancels[name])
            task.cancels_tasks = tuple(one for one in cancelled if one in self._tasks)
            task.cancels_conditions = tuple(one for one in cancelled if one in self._conditions)

    def _flow(self, task: Task, number: int, arc: _Arc) -> Flow:
        flow = Flow(condition=arc.target, target=arc.target)
        if task.split is not Gate.AND:
            flow.default = arc.default
            if task.split is Gate.OR or not arc.default:
                text = (arc.predicate or "false()").replace(NET, task.net)
                flow.predicate = Query(text, arc.line or task.line)
                flow.ordering = number if task.split is Gate.XOR else None
        return flow
