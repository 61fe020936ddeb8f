"""The soundness search from a running case's own marking. See docs/changing-cases.md.

Each net is searched by itself, subnets first. To its parent, an instance that cannot end is a task
that is stuck: it stays busy until another task cancels it.
"""

import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from marina.analysis.soundness.checking import SECONDS, nets_in_use
from marina.analysis.soundness.faults import BUDGETS, PartialOrderReduction
from marina.analysis.soundness.reports import labels
from marina.analysis.soundness.search import Search
from marina.analysis.soundness.thrown_errors import with_throws_as_cancellations
from marina.analysis.soundness.token_game import Marking, Moves, TaskTiming, TokenGame, timing_of
from marina.core.completion import CaseMarking, Completion, NetMarking, Subnets
from marina.core.deadlines import side_branches
from marina.core.kernel.tokens import waiting_tasks
from marina.core.model import Condition, Net, Specification, Task


class _SubnetSummary(NamedTuple):
    """What is known of a subnet that has yet to start."""

    completion: Completion = Completion(can_finish=False, can_get_stuck=False)
    endings: frozenset[bool] = frozenset()  # whether it can end without a wait, and after one


def check_completion(
    spec: Specification, marking: CaseMarking, seconds: float = SECONDS
) -> Completion:
    """Whether a case can finish, and whether it can get stuck. It belongs in the sandbox."""
    check = _Check(with_throws_as_cancellations(spec), time.monotonic() + seconds)
    check.examine_subnets()
    found: list[Completion] = []
    for net in marking:
        running = {one.task: _of_task(one, found) for one in net.subnets}
        found.append(check.examine(net, running).completion)
    return found[-1]


def _of_task(subnets: Subnets, found: list[Completion]) -> Completion:
    instances = [found[position] for position in subnets.instances]

    def enough(ending: list[bool | None]) -> bool | None:
        if ending.count(True) >= subnets.needed:
            return True
        return None if len(ending) - ending.count(False) >= subnets.needed else False

    certain = enough([_negated(one.can_get_stuck) for one in instances])
    return Completion(
        enough([one.can_finish for one in instances]),
        _negated(certain),
        next((one.stuck_at for one in instances if one.stuck_at), ""),
        any(one.leaves_work for one in instances),
    )


def _negated(fact: bool | None) -> bool | None:
    return None if fact is None else not fact


class _Check:
    def __init__(self, spec: Specification, deadline: float) -> None:
        self.spec, self.deadline = spec, deadline
        nets = nets_in_use(spec)
        called = {task.decomposition for net in nets for task in net.tasks.values()}
        self.fresh = {net.id: _SubnetSummary() for net in nets if net.id in called}
        order = {name: position for position, name in enumerate(self.fresh)}
        self.recursive = any(
            order.get(task.decomposition, -1) >= position
            for name, position in order.items()
            for task in spec.nets[name].tasks.values()
        )

    def examine_subnets(self) -> None:
        """Finds out how each subnet can end when it starts afresh.

        A recursion takes rounds: first for how its nets can end, then for how they get stuck.
        """
        self._examine_each()
        if self.recursive:
            while self._examine_each() and time.monotonic() < self.deadline:
                pass
            self.fresh = {
                name: one._replace(completion=one.completion._replace(can_get_stuck=False))
                for name, one in self.fresh.items()
            }
            while self._examine_each() and time.monotonic() < self.deadline:
                pass

    def _examine_each(self) -> bool:
        """Examines each subnet once, and returns whether anything new was learnt."""
        before = dict(self.fresh)
        for name in before:
            start = frozenset({(self.spec.nets[name].start, 1)})
            self.fresh[name] = self.examine(NetMarking(name, start, frozenset()), {})
        return any(
            (one.endings, one.completion[:2]) != (before[name].endings, before[name].completion[:2])
            for name, one in self.fresh.items()
        )

    def examine(self, marking: NetMarking, running: Mapping[str, Completion]) -> _SubnetSummary:
        net = self.spec.nets[marking.net]
        game = _Game(self.spec, net, self.fresh, marking.busy)
        lost = {task for task, one in running.items() if one.can_finish is False}
        at_risk = {task for task, one in running.items() if one.can_get_stuck} | lost
        search = self._search(game, marking, lost)
        worst = search if at_risk == lost else self._search(game, marking, at_risk)
        started = {node.move.task for node in search.nodes.values() if node.move}
        inner = {t: game.fresh[t].completion for t in started & game.fresh.keys()} | dict(running)
        can_finish = True if any(search.ends()) else False if _is_exact(search) else None
        if can_finish and any(one.can_finish is None for one in inner.values()):
            can_finish = None
        stuck = _stuck_marking(search) or _stuck_marking(worst)
        can_get_stuck: bool | None = stuck is not None or can_finish is False
        undecided = any(one.can_get_stuck is None for one in inner.values())
        if not can_get_stuck and (undecided or not (_is_exact(search) and _is_exact(worst))):
            can_get_stuck = None
        completion = Completion(
            can_finish,
            can_get_stuck,
            _in_words(game, stuck, inner) if stuck else "",
            bool(search.improper_completion()) or any(one.leaves_work for one in inner.values()),
        )
        endings = frozenset(search.endings()) | ({False} if can_finish is None else frozenset())
        return _SubnetSummary(completion, endings)

    def _search(self, game: "_Game", marking: NetMarking, stuck: Iterable[str]) -> Search:
        """Searches all runs if they are few, else one order of tasks, if that finds an end."""
        start = Marking(marking.tokens | {(_marker(task), 1) for task in stuck}, marking.busy)
        search = Search(game, start).run(BUDGETS[0], self.deadline)
        if search.complete or (search.pump and any(search.ends())):
            return search
        narrow = _ReducedSearch(game, start, PartialOrderReduction(game.net))
        if any(narrow.run(BUDGETS[1], self.deadline).ends()):
            return narrow
        search = Search(game, start).run(BUDGETS[-1], self.deadline)
        return search if search.complete or any(search.ends()) else narrow


class _ReducedSearch(Search):
    """A search with partial-order reduction. Its runs are real, but it leaves some out."""


def _is_exact(search: Search) -> bool:
    return search.complete and not isinstance(search, _ReducedSearch)


def _stuck_marking(search: Search) -> Marking | None:
    """The nearest deadlock, or else a marking from which every run goes on for ever."""
    endless = [] if isinstance(search, _ReducedSearch) else search.livelocked()
    return next((node.marking for node in (*search.dead_ends(), *endless)), None)


def _in_words(game: "_Game", marking: Marking, inner: Mapping[str, Completion]) -> str:
    tokens = dict(marking.tokens)
    for task in sorted(marking.busy):
        if _marker(task) in tokens and task in inner and inner[task].stuck_at:
            return inner[task].stuck_at
    waiting = [task.id for task in waiting_tasks(game.net, tokens)]
    return labels(game.net, list(dict.fromkeys(sorted(marking.busy) + waiting)))


def _marker(task: str) -> str:
    """The condition that is marked while a composite task is stuck. No real id has brackets."""
    return f"(stuck) {task}"


class _Game(TokenGame):
    """The token game, in which a composite task can also get stuck."""

    def __init__(
        self,
        spec: Specification,
        net: Net,
        fresh: Mapping[str, _SubnetSummary],
        busy: Collection[str],
    ) -> None:
        self.fresh = {
            task.id: fresh[task.decomposition]
            for task in net.tasks.values()
            if task.decomposition in fresh
        }
        endings = {name: one.endings for name, one in fresh.items()}
        timings: dict[str, TaskTiming] = {}
        tasks, beside = {}, side_branches(spec, net)
        for name, task in net.tasks.items():
            timing = timing_of(spec, task, endings)
            timings[name] = timing._replace(
                waits=timing.waits or name in busy or name in self.fresh
            )
            markers = tuple(_marker(one) for one in task.cancels_tasks if one in self.fresh)
            # The flow into a side branch is never taken, so it is no way to finish.
            flows = tuple(flow for flow in task.flows if flow.condition not in beside)
            cancels = task.cancels_conditions + markers
            tasks[name] = replace(task, flows=flows or task.flows, cancels_conditions=cancels)
        conditions = {_marker(name): Condition(id=_marker(name)) for name in self.fresh}
        marked = replace(net, tasks=tasks, conditions=net.conditions | conditions)
        super().__init__(spec, marked, timings)

    def moves_of(self, task: Task, marking: Marking) -> Moves:
        subnet = self.fresh.get(task.id)
        marker = (_marker(task.id), 1)
        if subnet and marker in marking.tokens:
            return
        for move, then in super().moves_of(task, marking):
            if subnet is None or move.action != "start":
                yield move, then
                continue
            if False in subnet.endings:
                yield move, then
            if subnet.completion.can_get_stuck or not subnet.endings:
                yield move, then._replace(tokens=then.tokens | {marker})
