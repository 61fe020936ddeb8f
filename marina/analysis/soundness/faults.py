"""Looks for the faults of one net: in its reduced form, in full, and along narrow paths."""

import time
from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

from marina.analysis.soundness.reduction import Reduction, is_or_join
from marina.analysis.soundness.reports import Kind
from marina.analysis.soundness.search import NARROW_OPTIONS, Node, Search
from marina.analysis.soundness.token_game import TaskTiming, TokenGame
from marina.core.graphs import reachable
from marina.core.model import Gate, Net, Specification, Task
from marina.core.net_paths import following, preceding

# Each method gets a small try before any gets a large one.
BUDGETS = (2_000, 20_000, 150_000)
_MARKINGS_IN_A_TRAP = 500

Extra = Mapping[tuple[str, bool], int]


class Fault(NamedTuple):
    kind: Kind
    node: Node
    shortest: bool = True
    repeats_from: Node | None = None


class NetResult:
    """The analysis of one net. `decided`, with no `faults` and no `dead` tasks, means sound."""

    def __init__(
        self, spec: Specification, net: Net, timings: Mapping[str, TaskTiming], deadline: float
    ) -> None:
        self.game = TokenGame(spec, net, timings)
        self.decided = False
        self.faults: list[Fault] = []
        self.dead: list[str] = []
        self.endings: set[bool] = set()  # whether it can end without a wait, and after one
        self.markings = 0
        self._composite = {t.id for t in net.tasks.values() if t.decomposition in spec.nets}
        self._deadline = deadline
        self._reduction: Reduction | None = Reduction(spec, net, timings, deadline)
        if len(self._reduction.net.tasks) == len(net.tasks):
            self._reduction = None

    def prove(self, markings: int) -> bool:
        """Whether the reduced net shows that all runs end well."""
        reduction = self._reduction
        if reduction is None:
            return False
        search = self._run(Search(reduction.game()), markings)
        if not search.complete and not any(_faults_in(search)):
            return False
        self._reduction = None
        if not (search.complete and reduction.holds_in(search)):
            return False
        self.endings |= search.endings().keys()
        unused = set(reduction.net.tasks) - search.fired()
        dead = {member for name in unused for member in reduction.members[name]}
        self.dead = [name for name in self.game.net.tasks if name in dead]
        self.decided = search.ends_well() and (bool(dead) or reduction.all_live(search))
        return self.decided

    def refute(self, markings: int, extra: Extra) -> bool:
        """Searches the net itself. True if that settles it."""
        search = self._run(Search(self.game, extra=extra), markings)
        self.endings |= search.endings().keys()
        self.faults = list(_faults_in(search))
        if search.complete:
            self.dead = self._dead_in(search)
        elif not self.faults:
            search = self._run(
                Search(self.game, None, PartialOrderReduction(self.game.net), extra), markings
            )
            self.endings |= search.endings().keys()
            self.faults = list(self._certain(search))
            self.decided = bool(self.faults)
            return self.decided
        self.decided = True
        return True

    def _run(self, search: Search, markings: int) -> Search:
        self.markings += len(search.run(markings, self._deadline).nodes)
        return search

    def _dead_in(self, search: Search) -> list[str]:
        """The tasks that never start, and the composite tasks that are always cancelled at once."""
        ended = {task for task, _ in search.finished}
        timings = self.game.timings
        never_finishing = {
            t for t in self._composite - ended if timings[t].waits or timings[t].rushes
        }
        alive = search.fired() - never_finishing
        return [name for name in self.game.net.tasks if name not in alive]

    def _certain(self, narrow: Search) -> Iterator[Fault]:
        """The faults of a reduced search that are certain.

        Its runs are real, but what looks like a livelock may have an exit that it left out.
        """
        for fault in _faults_in(narrow):
            if fault.kind is not Kind.LIVELOCK:
                shortest = fault.kind is Kind.DEADLOCK and _order_is_irrelevant(self.game)
                yield fault._replace(shortest=shortest)
                continue
            trap = None
            for node in reversed(narrow.livelocked()[-1].trail()):
                onward = self._run(Search(self.game, node.marking), _MARKINGS_IN_A_TRAP)
                if onward.first not in onward.livelocked() or time.monotonic() > self._deadline:
                    break
                trap = node
            if trap:
                yield Fault(Kind.LIVELOCK, trap, shortest=False)


def _faults_in(search: Search) -> Iterator[Fault]:
    """The nearest fault of each kind. A task that never ends is blamed on its subnet instead."""
    dead_ends = sorted(search.dead_ends(), key=lambda node: bool(node.marking.busy))
    if dead_ends:
        yield Fault(Kind.DEADLOCK, dead_ends[0])
    if livelocked := search.livelocked():
        yield Fault(Kind.LIVELOCK, livelocked[0], search.complete)
    if improper := search.improper_completion():
        yield Fault(Kind.WORK_LEFT, improper)
    if search.pump:
        yield Fault(Kind.UNBOUNDED, search.pump[1], repeats_from=search.pump[0])


def _independent(net: Net) -> set[str]:
    """Tasks that compete for no token, and have no part in any cancellation."""
    cancelled = {n for t in net.tasks.values() for n in (*t.cancels_tasks, *t.cancels_conditions)}
    return {
        task.id
        for task in net.tasks.values()
        if not (task.cancels_tasks or task.cancels_conditions or is_or_join(task))
        and cancelled.isdisjoint((task.id, *task.inputs, *following(net, task.id)))
        and all(len(net.conditions[name].consumers) == 1 for name in task.inputs)
    }


def _options(task: Task) -> int:
    """The most moves that a task can have in one marking."""
    flows = len(task.flows)
    splits = {Gate.AND: 1, Gate.XOR: flows, Gate.OR: (1 << flows) - 1}[task.split]
    return 2 * splits * (len(task.inputs) if task.join is Gate.XOR else 1)


def _order_is_irrelevant(game: TokenGame) -> bool:
    """Whether a reduced search reaches every deadlock, by the same moves in another order."""
    independent = _independent(game.net)
    return all(
        (task.id in independent or not game.timings[task.id].silent)
        and _options(task) <= NARROW_OPTIONS
        for task in game.net.tasks.values()
    )


class PartialOrderReduction:
    """Of the independent tasks that can move, follows only the one that is nearest to the end."""

    def __init__(self, net: Net) -> None:
        order = reachable([net.end], partial(preceding, net))
        independent = _independent(net)
        self._rank = {name: rank for rank, name in enumerate(order) if name in independent}

    def __call__(self, tasks: list[Task]) -> list[Task]:
        free = [task for task in tasks if task.id in self._rank]
        return [min(free, key=lambda task: self._rank[task.id])] if free else tasks
