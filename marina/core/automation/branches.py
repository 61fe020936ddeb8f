"""The fixed order in which automated tasks on parallel branches commit.

Tasks are ranked branch by branch. A result waits while a task of lower rank is under way whose
branch has yet to touch the same variables, so the outcome never depends on which was quicker.
"""

from collections.abc import Callable, Iterable
from functools import cached_property, partial

from marina.core.automation.codelets import is_unattended
from marina.core.caching import cached
from marina.core.graphs import postorder, reachable
from marina.core.model import Gate, Gateway, Net, Query, Specification, Task
from marina.core.net_paths import subnets
from marina.core.task_variables import read_through, written_by

_REMEMBERED_PAIRS = 50_000


@cached
def branches_of(spec: Specification, net: str) -> "Branches":
    return Branches(spec, spec.nets[net])


class Branches:
    def __init__(self, spec: Specification, net: Net) -> None:
        self.spec, self.net = spec, net
        self.following = {
            task.id: self._consumers(flow.condition for flow in task.flows)
            for task in net.tasks.values()
        }
        self._reach: dict[str, frozenset[str]] = {}
        self._holds_up: dict[tuple[str, str], bool] = {}

    def _consumers(self, conditions: Iterable[str]) -> list[str]:
        return sorted({task for name in conditions for task in self.net.conditions[name].consumers})

    @cached_property
    def rank(self) -> dict[str, int]:
        """Numbers the tasks in reverse postorder, which keeps each branch together."""
        first = self._consumers([self.net.start])
        left = postorder(reversed(first), lambda task: reversed(self.following[task]))
        return {task: place for place, task in enumerate(reversed(left))}

    @cached_property
    def gateways(self) -> list[Gateway]:
        """The gateways of this net and its subnets if all are automatic, and otherwise none."""
        nets = reachable([self.net], partial(subnets, self.spec))
        called = dict.fromkeys(task.decomposition for net in nets for task in net.tasks.values())
        found = [self.spec.gateways[name] for name in called if name in self.spec.gateways]
        return found if all(map(is_unattended, found)) else []

    def gateways_of(self, task: str) -> list[Gateway]:
        called = self.spec.decomposition(self.net.tasks[task].decomposition)
        if isinstance(called, Gateway):
            return [called] if is_unattended(called) else []
        return branches_of(self.spec, called.id).gateways if called else []

    def walk(self, start: str, onward: Callable[[str], bool]) -> list[str]:
        return reachable([start], lambda task: filter(onward, self.following[task]))

    def reach(self, task: str) -> frozenset[str]:
        """The task and all that may come after it."""
        if task not in self._reach:
            self._reach[task] = frozenset(self.walk(task, lambda _: True))
        return self._reach[task]

    @cached_property
    def writes(self) -> dict[str, set[str]]:
        return {task.id: written_by(task) for task in self.net.tasks.values()}

    @cached_property
    def reads_at_start(self) -> dict[str, set[str]]:
        return {
            task.id: read_through(self.net, _queries_at_start(task))
            for task in self.net.tasks.values()
        }

    @cached_property
    def reads_at_end(self) -> dict[str, set[str]]:
        return {
            task.id: read_through(self.net, _queries_at_end(task))
            for task in self.net.tasks.values()
        }

    def holds_up(self, earlier: str, later: str) -> bool:
        """Whether a result of `later` must wait while `earlier` is under way."""
        if self.rank[earlier] >= self.rank[later]:
            return False
        if (earlier, later) not in self._holds_up:
            if len(self._holds_up) > _REMEMBERED_PAIRS:
                self._holds_up.clear()
            self._holds_up[earlier, later] = self._clashes(earlier, later)
        return self._holds_up[earlier, later]

    def _clashes(self, earlier: str, later: str) -> bool:
        rank, tasks = self.rank, self.net.tasks
        if any(earlier in tasks[one].cancels_tasks for one in self._triggered_by(later, earlier)):
            return False  # the model wants them to race
        branch = self.walk(
            earlier, lambda task: rank[task] < rank[later] and self._never_waits(task)
        )
        # A branch that goes round until another has set a variable must get to see it.
        polls = any(rank[to] <= rank[task] for task in branch for to in self.following[task])
        written, read = self.writes[later], self._read_by_commit(later, earlier)
        return any(
            self.writes[task] & (written | read)
            or (written and not polls and written & self._read_by_commit(task, later))
            for task in branch
        )

    def _never_waits(self, name: str) -> bool:
        """Whether a task waits for no person, service or timer."""
        task = self.net.tasks[name]
        return not task.timer and bool(not task.decomposition or self.gateways_of(name))

    def _triggered_by(self, task: str, rival: str) -> list[str]:
        """The task and what starts as it ends, short of joins that wait for the rival anyway."""
        tasks = self.net.tasks

        def starts(name: str) -> bool:
            joins = tasks[name].join is not Gate.XOR and len(tasks[name].inputs) > 1
            return not (joins and name in self.reach(rival))

        passed = self.walk(task, lambda name: not tasks[name].decomposition and starts(name))
        return passed + [to for one in passed for to in self.following[one] if starts(to)]

    def _read_by_commit(self, task: str, rival: str) -> set[str]:
        read = set(self.reads_at_end[task])
        for name in self._triggered_by(task, rival)[1:]:
            empty = not self.net.tasks[name].decomposition
            read |= (self.reads_at_end if empty else self.reads_at_start)[name]
        return read


def _queries_at_start(task: Task) -> list[Query]:
    many = task.instances
    bounds = [many.source, many.minimum, many.maximum] if many else []
    return [*(mapping.query for mapping in task.input_mappings), *bounds]


def _queries_at_end(task: Task) -> list[Query]:
    threshold = [task.instances.threshold] if task.instances else []
    return [*(flow.predicate for flow in task.flows if flow.predicate), *threshold]
