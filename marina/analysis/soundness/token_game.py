"""One net's markings and the moves between them, by the kernel's rules with free choices."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from math import inf
from typing import Literal, NamedTuple

from marina.core.kernel import tokens as rules
from marina.core.model import Net, Specification, Task
from marina.core.step_context import Arguments, Result, StepContext

_FEW_TASKS = 20


class BudgetExceeded(Exception):
    """The OR-joins of a game have used up the effort that it was given."""


class TaskTiming(NamedTuple):
    """How a task behaves in time. A composite task may be able both to wait and to rush."""

    silent: bool  # it starts before any work item can
    waits: bool  # it can stay busy while others are worked on
    rushes: bool = False  # it can end within the step in which it started
    passes: bool = False  # it is never busy


WORK = TaskTiming(silent=False, waits=True)
DELAY = TaskTiming(silent=True, waits=True)
EMPTY = TaskTiming(silent=True, waits=False, passes=True)


def timing_of(
    spec: Specification, task: Task, endings: Mapping[str, Collection[bool]]
) -> TaskTiming:
    """Works out a task's timing.

    `endings` tells for each subnet whether it can end without a wait, and after one.
    """
    if not rules.is_silent(spec, task):
        return WORK
    if task.decomposition:
        ways = endings[task.decomposition]
        return TaskTiming(silent=True, waits=False in ways, rushes=True in ways)
    return DELAY if task.timer else EMPTY


class Marking(NamedTuple):
    tokens: frozenset[tuple[str, int]]
    busy: frozenset[str] = frozenset()
    rushing: frozenset[str] = frozenset()  # busy tasks that end before anyone can act

    def places(self) -> list[str]:
        return [*(condition for condition, _ in self.tokens), *self.busy]


class Move(NamedTuple):
    action: Literal["start", "rush", "finish", "pass"]
    task: str
    takes: tuple[str, ...] = ()
    gives: tuple[str, ...] = ()


Moves = Iterator[tuple[Move, Marking]]


class TokenGame:
    """The moves between a net's markings. `net` may be a reduced net, or part of one.

    Each time that an OR-join has to search, it spends as much `effort` as the net has tasks.
    """

    def __init__(
        self, spec: Specification, net: Net, timings: Mapping[str, TaskTiming], effort: float = inf
    ) -> None:
        self._effort = effort
        self._context = (
            StepContext(0) if effort == inf else StepContext(0, self._search_long, self._spend)
        )
        self.spec = replace(spec, nets={net.id: net}, cache={})
        self.net = net
        self.timings = timings
        self.start = Marking(frozenset({(net.start, 1)}))
        self.clean_end = Marking(frozenset({(net.end, 1)}))

    def _spend(self) -> None:
        self._effort -= len(self.net.tasks)
        if self._effort < 0:
            raise BudgetExceeded

    def _search_long(self, function: Callable[[*Arguments], Result], *args: *Arguments) -> Result:
        if len(self.net.tasks) > _FEW_TASKS:
            raise BudgetExceeded
        return function(*args)

    def has_ended(self, marking: Marking) -> bool:
        return (self.net.end, 1) in marking.tokens

    def movable_tasks(self, marking: Marking) -> tuple[list[Task], bool]:
        """The tasks that can start or finish now, and whether the kernel moves them by itself."""
        if self.has_ended(marking):
            return [], False
        tokens, tasks = dict(marking.tokens), self.net.tasks
        enabled = [
            task
            for task in rules.waiting_tasks(self.net, tokens)
            if rules.is_enabled(self.spec, task, tokens, marking.busy, self._context)
        ]
        urgent = [task for task in enabled if self.timings[task.id].silent]
        if urgent or marking.rushing:
            return urgent + [tasks[name] for name in sorted(marking.rushing)], True
        finishing = [tasks[name] for name in sorted(marking.busy) if self.timings[name].waits]
        return finishing + enabled, False

    def moves_of(self, task: Task, marking: Marking) -> Moves:
        tokens = dict(marking.tokens)
        if task.id in marking.busy:
            for gives in rules.split_options(task):
                yield Move("finish", task.id, (), gives), _leave(task, marking, tokens, gives)
            return
        timing = self.timings[task.id]
        for takes in rules.join_options(task, tokens):
            left = rules.changed(tokens, rules.consume(tokens, takes))
            if timing.passes:
                for gives in rules.split_options(task):
                    yield Move("pass", task.id, takes, gives), _leave(task, marking, left, gives)
                continue
            started = Marking(frozenset(left.items()), marking.busy | {task.id}, marking.rushing)
            if timing.waits or not timing.rushes:
                yield Move("start", task.id, takes), started
            if timing.rushes:
                rushing = marking.rushing | {task.id}
                yield Move("rush", task.id, takes), started._replace(rushing=rushing)

    def after(self, marking: Marking, move: Move) -> Marking | None:
        """The marking after a move, or None if the move is not possible there."""
        task = self.net.tasks[move.task]
        if task not in self.movable_tasks(marking)[0]:
            return None
        return next((then for made, then in self.moves_of(task, marking) if made == move), None)


def _leave(task: Task, marking: Marking, tokens: rules.Tokens, gives: tuple[str, ...]) -> Marking:
    stopped = {task.id, *task.cancels_tasks}
    then = rules.changed(tokens, rules.produce(task, tokens, gives))
    return Marking(frozenset(then.items()), marking.busy - stopped, marking.rushing - stopped)


def within_reach(net: Net, places: list[str], without: str) -> set[str]:
    """The places that could get a token if none were used up, and `without` never started."""
    reached, queue = set(places), list(places)
    for place in queue:  # grows as it is read
        if place in net.tasks:
            following = [flow.condition for flow in net.tasks[place].flows]
        else:
            following = [
                name
                for name in net.conditions[place].consumers
                if name != without
                and (net.tasks[name].join != "and" or reached.issuperset(net.tasks[name].inputs))
            ]
        queue += [name for name in following if name not in reached]
        reached.update(following)
    return reached
