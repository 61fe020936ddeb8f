"""Turns moves within one net into the steps of a whole case, with those of its subnets."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from marina.analysis.soundness.faults import BUDGETS, PartialOrderReduction
from marina.analysis.soundness.reports import Step
from marina.analysis.soundness.search import Node, Search
from marina.analysis.soundness.token_game import Move, TaskTiming, TokenGame, timing_of
from marina.core.model import Net, Specification, Task

_NEVER_ENDS = TaskTiming(silent=True, waits=False)


class Run(NamedTuple):
    opening: list[Step]  # what the kernel does by itself when the net starts
    rest: list[Step]

    def steps(self) -> list[Step]:
        return self.opening + self.rest

    def below(self, task: str) -> "Run":
        return Run(*([replace(s, within=(task, *s.within)) for s in part] for part in self))


class CounterexampleBuilder:
    """Builds whole-case runs for findings.

    `nets` has each net after those that it calls, as far as recursion allows.
    """

    def __init__(self, spec: Specification, nets: list[Net], deadline: float) -> None:
        self._spec, self._deadline = spec, deadline
        self._through: dict[str, dict[bool, Run]] = {net.id: {} for net in nets}
        self._callers: dict[str, list[Task]] = {net.id: [] for net in nets}
        for task in (task for net in nets[::-1] for task in net.tasks.values()):
            self._callers.get(task.decomposition, []).append(task)
        known = -1
        while known < (known := sum(map(len, self._through.values()))):
            for net in (net for net in nets if self._callers[net.id]):
                self._find_ways_through(net)

    def extra(self, net: Net) -> dict[tuple[str, bool], int]:
        return {
            (task.id, rushed): len(run.steps())
            for task in net.tasks.values()
            for rushed, run in self._through.get(task.decomposition, {}).items()
        }

    def _searches(self, net: Net, timings: Mapping[str, TaskTiming] = {}) -> Iterator[Search]:
        own = {name: timing_of(self._spec, task, self._through) for name, task in net.tasks.items()}
        game = TokenGame(self._spec, net, own | dict(timings))
        for narrowing in (None, PartialOrderReduction(net)):
            search = Search(game, None, narrowing, self.extra(net))
            yield search.run(BUDGETS[0] + 4 * len(net.tasks), self._deadline)
            if search.complete:
                return

    def _find_ways_through(self, net: Net) -> None:
        for search in self._searches(net):
            for rushed, trail in search.endings().items():
                if rushed not in self._through[net.id] and (run := self.along(search.game, trail)):
                    self._through[net.id][rushed] = run

    def along(
        self, game: TokenGame, trail: list[Node], into: tuple[str, Run] | None = None
    ) -> Run | None:
        """Turns a trail of moves into a run.

        `into` is the run within the composite task that is busy at the end.

        None if there was no time to find a way through a subnet that the trail passes.
        """
        run = Run([], [])
        steps = run.opening
        pending: dict[str, list[Step]] = {}
        unknown = set()
        for node, following in pairwise(trail):
            steps = run.rest if node.at_rest else steps
            move = _move_between(game, node, following)
            action = "start" if move.action == "rush" else move.action
            step = Step(action, game.net.id, move.task, (), move.takes, move.gives)
            if action != "start":
                if move.task in unknown:
                    return None
                steps += [*pending.pop(move.task, []), step]
                continue
            ways = self._through.get(game.net.tasks[move.task].decomposition)
            if ways is not None and (move.action == "rush") not in ways:
                unknown.add(move.task)
            inner = (ways or {}).get(move.action == "rush", Run([], []))
            inner = (into[1] if into and into[0] == move.task else inner).below(move.task)
            if move.action == "rush":
                inner = Run([], inner.opening)
            steps += [step, *inner.opening]
            pending[move.task] = inner.rest
        run.rest.extend(pending[into[0]] if into else [])
        return run

    def from_launch(self, net: Net, run: Run, passed: tuple[Net, ...] = ()) -> Run | None:
        """The run within `net`, after a run of the nets above that gets there."""
        if net is self._spec.root:
            return run
        for task in self._callers[net.id]:
            parent = self._spec.nets[task.net]
            outer = None if parent in (net, *passed) else self._into(parent, task, run)
            if whole := outer and self.from_launch(parent, outer, (net, *passed)):
                return whole
        return None

    def _into(self, net: Net, task: Task, run: Run) -> Run | None:
        for search in self._searches(net, {task.id: _NEVER_ENDS}):
            for node in search.settled:
                going = not search.game.has_ended(node.marking)
                if task.id in node.marking.busy and going and (node.at_rest or not run.rest):
                    return self.along(search.game, node.trail(), (task.id, run))
        return None


def _move_between(game: TokenGame, node: Node, following: Node) -> Move:
    if following.parent is node and following.move:
        return following.move
    return next(
        move
        for task in game.movable_tasks(node.marking)[0]
        for move, marking in game.moves_of(task, node.marking)
        if marking == following.marking
    )
