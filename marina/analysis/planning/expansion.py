"""A specification as jobs: subnets are put in place of their tasks, and instances side by side."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from marina.analysis.planning.acyclic_net import DEEPEST_CHOICE, Guard, Node, guards, outline
from marina.analysis.planning.costs import Cost, CostTable
from marina.analysis.planning.dataflow import dataflow
from marina.analysis.planning.task_graph import PlannedTask, drop_junctions
from marina.core.graphs import postorder
from marina.core.limits import INSTANCES_PER_TASK
from marina.core.model import Net, Specification, Task
from marina.core.spreadsheets import refusal_at

# Nets that call nets twice, or instances of instances, multiply without bound.
_MOST_COPIED_JOBS = 6_000
_NAMES_IN_A_REMARK = 8

_LOOPS = "Loops are counted once"
_UNIT_COST = "No cost was given, so 1 is assumed"
_RECURSION = "Recursive calls are counted as one task"
_FEWEST_INSTANCES = "The fewest instances that the model allows are assumed"
_LUMPED = "To keep the plan small, all the work of each of these is one bar"


@dataclass(slots=True)
class _Shape:
    """What every call of one net has in common."""

    nodes: list[Node]
    guards: dict[Node, Guard]
    edges: list[tuple[Node, Node, float]]


@dataclass(slots=True)
class _Call:
    net: Net
    prefix: str = ""
    guard: Guard = field(default_factory=dict)
    callers: frozenset[str] = frozenset()
    entry: PlannedTask = field(default_factory=PlannedTask)
    exit: PlannedTask = field(default_factory=PlannedTask)


class Expansion:
    def __init__(self, spec: Specification, cost_table: CostTable) -> None:
        self.warnings: list[str] = []
        self._spec = spec
        self._cost_table = cost_table
        self._remarks: dict[str, dict[str, None]] = {}
        self._shapes: dict[str, _Shape] = {}
        self._room = _MOST_COPIED_JOBS + sum(len(net.tasks) for net in spec.nets.values())
        self._net_work: dict[str, float] = {}
        for net in called_nets(spec):
            self._net_work[net.id] = sum(
                self._work(task) * self._instances(task) for task in net.tasks.values()
            )
        root = _Call(spec.root)
        self._jobs = [root.entry, root.exit]
        self._calls = deque([root])
        while self._calls:
            self._expand(self._calls.popleft())
        self.jobs = drop_junctions(self._jobs)

    @property
    def notes(self) -> list[str]:
        return [f"{remark}: {_listed(list(names))}." for remark, names in self._remarks.items()]

    def _remark(self, remark: str, tasks: Iterable[Task]) -> None:
        for task in tasks:
            self._remarks.setdefault(remark, {})[task.name or task.id] = None

    def _expand(self, call: _Call) -> None:
        shape = self._shapes.get(call.net.id) or self._shape(call.net)
        ends = {}
        for node in shape.nodes:
            if node.task and (node.task.decomposition or node.task in self._cost_table.tasks):
                own: Guard = {(call.prefix, c): taken for c, taken in shape.guards[node].items()}
                guard = {**call.guard, **own} if len(call.guard) < DEEPEST_CHOICE else call.guard
                ends[node] = self._place(node.task, call, guard)
            else:
                ends[node] = (self._add(PlannedTask()),) * 2
            if not node.successors:
                ends[node][1].precede(call.exit)
        call.entry.precede(ends[shape.nodes[0]][0])
        for earlier, later, cost in shape.edges:
            ends[earlier][1].precede(ends[later][0], cost)

    def _shape(self, net: Net) -> _Shape:
        drawn = outline(net)
        self._remark(_LOOPS, drawn.looping)
        conditions = guards(drawn.nodes)
        data = dataflow(net, drawn.nodes, conditions)
        for name, tasks in data.races.items():
            self.warnings.append(
                f"{_listed([task.name or task.id for task in tasks])} can run in parallel, and all "
                f"write the variable {name} of {net.name or net.id}. Only the last value is kept."
            )
        edges = [(node, target, 0.0) for node in drawn.nodes for target in node.successors]
        edges += [(earlier, later, 0.0) for earlier, later in data.dependences]
        edges += self._rearrangements(drawn.nodes, edges)
        shape = self._shapes[net.id] = _Shape(drawn.nodes, conditions, edges)
        return shape

    def _rearrangements(
        self, nodes: list[Node], edges: list[tuple[Node, Node, float]]
    ) -> list[tuple[Node, Node, float]]:
        of_task = {node.task: node for node in nodes}
        following: dict[Node, list[Node]] = {node: [] for node in nodes}
        for earlier, later, _ in edges:
            following[earlier].append(later)
        priced = []
        for (source, target), cost in self._cost_table.rearrangements.items():
            if source in of_task and target in of_task:
                earlier, later = of_task[source], of_task[target]
                near = any(later in node.successors for node in earlier.successors)
                if not near and later not in postorder(following[earlier], following.__getitem__):
                    problem = f'"{target.id}" does not come after "{source.id}"'
                    raise refusal_at(cost.line, f"{problem}, so there is nothing to re-arrange.")
                priced.append((earlier, later, cost.cost or 0.0))
        return priced

    def _place(self, task: Task, call: _Call, guard: Guard) -> tuple[PlannedTask, PlannedTask]:
        """The first and the last job of a task."""
        name, count = call.prefix + task.id, self._instances(task)
        subnet = (
            self._spec.nets.get(task.decomposition) if self._cost_table.work(task) is None else None
        )
        callers = call.callers | {call.net.id} if subnet else call.callers
        if subnet and subnet.id in callers:
            self._remark(_RECURSION, [task])
            return (self._add(PlannedTask(name, task, 1.0, guard=guard)),) * 2
        if count == 1 and not subnet:
            return (self._job(name, task, guard),) * 2
        size = count * (len(subnet.tasks) if subnet else 1)
        if size > self._room:
            self._remark(_LUMPED, [task])
            lump = PlannedTask(name, task, count * self._work(task), most_cores=count, guard=guard)
            return (self._add(lump),) * 2
        self._room -= size
        first, last = self._add(PlannedTask()), self._add(PlannedTask())
        for number in range(1, count + 1):
            label = f"{name}#{number}" if count > 1 else name
            if subnet:
                self._calls.append(_Call(subnet, f"{label}/", guard, callers, first, last))
            else:
                job = self._job(label, task, guard)
                first.precede(job)
                job.precede(last)
        return first, last

    def _job(self, name: str, task: Task, guard: Guard) -> PlannedTask:
        cost = self._cost_table.tasks.get(task) or Cost(task.id)
        if cost.cost is None:
            self._remark(_UNIT_COST, [task])
        job = PlannedTask(
            name, task, self._work(task), cost.overhead, cost.admin, 0.0, cost.cores, guard
        )
        return self._add(job)

    def _add(self, job: PlannedTask) -> PlannedTask:
        self._jobs.append(job)
        return job

    def _work(self, task: Task) -> float:
        if (work := self._cost_table.work(task)) is not None:
            return work
        return min(self._net_work.get(task.decomposition, 1.0), 1e30) if task.decomposition else 0.0

    def _instances(self, task: Task) -> int:
        if task.instances is None:
            return 1
        if (cost := self._cost_table.tasks.get(task)) and cost.instances:
            return cost.instances
        self._remark(_FEWEST_INSTANCES, [task])
        fewest = task.instances.minimum.text.strip()
        constant = fewest.isdecimal() and len(fewest) < 10
        return min(max(int(fewest), 1), INSTANCES_PER_TASK) if constant else 1


def called_nets(spec: Specification) -> list[Net]:
    """The root and the nets that it can call. Callees come first, recursion aside."""

    def callees(net: Net) -> list[Net]:
        names = (task.decomposition for task in net.tasks.values())
        return [spec.nets[name] for name in names if name in spec.nets]

    return postorder([spec.root], callees)


def _listed(names: list[str]) -> str:
    if len(names) > _NAMES_IN_A_REMARK:
        names = [*names[:_NAMES_IN_A_REMARK], f"{len(names) - _NAMES_IN_A_REMARK} more"]
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]
