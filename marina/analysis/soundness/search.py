"""Explores a game, nearest markings first, and reads faults off the part that it has seen."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import islice

from marina.analysis.soundness.token_game import BudgetExceeded, Marking, Move, TokenGame
from marina.core.graphs import reachable
from marina.core.model import Task

_MANY = 10**6
_MOVES_PER_MARKING = 12  # bounds the memory that a wide split can take
_PLACES = 1_200_000  # in all markings together: about 150 MB
_MARKINGS_PAST_A_PUMP = 300  # there is no end to them, but other faults may be near
NARROW_OPTIONS = 64

# Given the tasks that can move, those to follow. A search that leaves some out proves no absence.
Narrowing = Callable[[list[Task]], list[Task]]


@dataclass(slots=True, eq=False)
class Node:
    marking: Marking
    distance: int
    parent: "Node | None" = None
    move: Move | None = None
    successors: list["Node"] = field(default_factory=list)
    movable_tasks: tuple[str, ...] = ()
    expanded: bool = False
    at_rest: bool = False  # the kernel would now wait for a command

    def trail(self) -> list["Node"]:
        nodes = [self]
        while nodes[-1].parent:
            nodes.append(nodes[-1].parent)
        return nodes[::-1]

    def run(self) -> list[Move]:
        return [node.move for node in self.trail() if node.move]


class Search:
    """Explores the reachable markings of a net, nearest first.

    `extra` is what it costs, beyond one step, to finish a task after waiting or rushing.
    """

    def __init__(
        self,
        game: TokenGame,
        start: Marking | None = None,
        narrowing: Narrowing | None = None,
        extra: Mapping[tuple[str, bool], int] | None = None,
    ) -> None:
        self.game = game
        self.first = Node(start or game.start, 0)
        self.nodes = {self.first.marking: self.first}
        self.settled: list[Node] = []  # by distance
        self.finished: set[tuple[str, bool]] = set()  # tasks, and whether they had rushed
        self.pump: tuple[Node, Node] | None = None  # the run between them piles up tokens
        self.complete = False
        self._narrowing = narrowing
        self._extra = extra or {}
        self._queue = [(0, 0, self.first)]
        self._moves = self._places = 0

    def run(self, markings: int, deadline: float = float("inf")) -> "Search":
        with suppress(BudgetExceeded):
            self.complete = self._exhausts(markings, deadline)
        return self

    def _exhausts(self, markings: int, deadline: float) -> bool:
        while self._queue:
            distance, _, node = heappop(self._queue)
            if distance > node.distance:
                continue
            self.settled.append(node)
            if not self.pump and (earlier := self._pumped_from(node)):
                self.pump = earlier, node
                markings = min(markings, len(self.nodes) + _MARKINGS_PAST_A_PUMP)
            if not self._expand(node, markings, deadline):
                return False
        return True

    def _expand(self, node: Node, markings: int, deadline: float) -> bool:
        tasks, urgent = self.game.movable_tasks(node.marking)
        node.at_rest, node.movable_tasks = not urgent, tuple(task.id for task in tasks)
        for task in self._narrowing(tasks) if self._narrowing else tasks:
            rushed = task.id in node.marking.rushing
            options = self.game.moves_of(task, node.marking)
            for move, marking in islice(options, NARROW_OPTIONS if self._narrowing else None):
                self._moves += 1
                spent = len(self.nodes) > markings or self._moves > markings * _MOVES_PER_MARKING
                if spent or self._places > _PLACES or time.monotonic() > deadline:
                    return False
                distance = node.distance + 1
                if move.action in ("finish", "pass"):
                    self.finished.add((task.id, rushed))
                    distance += self._extra.get((task.id, rushed), 0)
                self._reach(node, move, marking, distance)
        node.expanded = True
        return True

    def _reach(self, node: Node, move: Move, marking: Marking, distance: int) -> None:
        known = self.nodes.get(marking)
        if known is None:
            known = self.nodes[marking] = Node(marking, distance + 1)
            self._places += len(marking.tokens) + len(marking.busy)
        if distance < known.distance:
            known.distance, known.parent, known.move = distance, node, move
            heappush(self._queue, (distance, self._moves, known))
        node.successors.append(known)

    def _pumped_from(self, node: Node) -> Node | None:
        marking = node.marking
        if all(count < 2 for _, count in marking.tokens):
            return None
        tokens = dict(marking.tokens)
        moves: list[Move] = []
        while node.parent and node.move:
            moves.append(node.move)
            node = node.parent
            before = node.marking
            covers = before[1:] == marking[1:] and all(
                tokens.get(condition, 0) >= count for condition, count in before.tokens
            )
            if covers and self._repeats(before, marking, moves[::-1]):
                return node
        return None

    def _repeats(self, before: Marking, after: Marking, moves: list[Move]) -> bool:
        """Whether these moves can repeat for ever, adding tokens each time.

        More tokens can hold up an OR-join, or set off a silent task, so this must be tried.
        """
        base = dict(before.tokens)
        growth = {condition: count - base.get(condition, 0) for condition, count in after.tokens}

        def grown(rounds: int) -> Marking:
            tokens = ((name, base.get(name, 0) + rounds * more) for name, more in growth.items())
            return before._replace(tokens=frozenset(tokens))

        for rounds in (1, 2, _MANY):
            marking: Marking | None = grown(rounds)
            for move in moves:
                marking = marking and self.game.after(marking, move)
            if marking != grown(rounds + 1):
                return False
        return True

    def ends(self) -> Iterator[Node]:
        return (node for node in self.settled if self.game.has_ended(node.marking))

    def improper_completion(self) -> Node | None:
        return next((node for node in self.ends() if node.marking != self.game.clean_end), None)

    def dead_ends(self) -> Iterator[Node]:
        for node in self.settled:
            if node.expanded and not node.successors and not self.game.has_ended(node.marking):
                yield node

    def livelocked(self) -> list[Node]:
        """Nearest first, the markings from which every run goes on for ever."""
        earlier: dict[Node, list[Node]] = {node: [] for node in self.nodes.values()}
        for node in self.settled:
            for successor in node.successors:
                earlier[successor].append(node)
        free = [node for node in earlier if not node.expanded or not node.successors]
        seen = set(reachable(free, earlier.__getitem__))
        return [node for node in self.settled if node not in seen]

    def fired(self) -> set[str]:
        """The tasks that start in some run."""
        busy = {task for marking in self.nodes for task in marking.busy}
        return busy | {task for task, _ in self.finished}

    def ends_well(self) -> bool:
        """Whether it is proved that every run can end, and leaves nothing behind."""
        if not self.complete or self.improper_completion() or any(self.dead_ends()):
            return False
        return not self.livelocked()

    def endings(self) -> dict[bool, list[Node]]:
        """The shortest runs to the end, keyed by whether they get there without a wait."""
        found: dict[bool, list[Node]] = {}
        came_from: dict[tuple[Node, bool], tuple[Node, bool] | None] = {(self.first, True): None}
        queue = list(came_from)
        for node, rushed in queue:  # grows as it is read
            if self.game.has_ended(node.marking) and rushed not in found:
                trail = [(node, rushed)]
                while earlier := came_from[trail[-1]]:
                    trail.append(earlier)
                found[rushed] = [passed for passed, _ in reversed(trail)]
            for successor in node.successors:
                then = (successor, rushed and not node.at_rest)
                if then not in came_from:
                    came_from[then] = (node, rushed)
                    queue.append(then)
        return found
