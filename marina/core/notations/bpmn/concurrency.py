"""Finds where a scope can hold several tokens at once, without visiting its states.

This is Kovalyov and Esparza's concurrency relation: the outputs of a fork are concurrent, and what
is concurrent with all inputs of a step is concurrent with its outputs. It errs towards "may".
"""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from marina.core.graphs import reachable
from marina.core.model import Gate
from marina.core.notations.bpmn.graph import Arrow, Kind, Node, Scope
from marina.core.refusals import Cause, Refusal

_MOST_STEPS = 3_000_000

Place = Hashable


@dataclass(slots=True)
class Concurrency:
    twice: set[Node] = field(default_factory=set)  # a second token can come while one is there
    beside: set[Node] = field(default_factory=set)  # another token can be somewhere meanwhile
    ends_early: bool = False  # a token can end while another lives
    ends_twice: bool = False  # two tokens can take the same end


@dataclass(eq=False, slots=True)
class _Step:
    takes: list[int]
    gives: list[int]
    inclusive: bool
    awaited: list[int] = field(default_factory=list)  # by an OR-join, beside each of its inputs


def is_fork(node: Node) -> bool:
    return len(node.outgoing) > 1 and node.split is not Gate.XOR and node.kind is not Kind.RACE


def find_concurrency(scope: Scope) -> Concurrency:
    if not any(is_fork(node) or not node.interrupts for node in scope.nodes):
        return Concurrency()
    numbers, steps = _numbered([step for node in scope.nodes for step in _steps(node)])
    beside = _Relation(len(set(numbers.values())), steps).solve()

    def doubled(place: Place) -> bool:
        return bool(beside[numbers[place]] >> numbers[place] & 1)

    ends = [("ended", node) for node in scope.nodes if not node.outgoing]
    return Concurrency(
        twice={node for node in scope.nodes if doubled(node)},
        beside={
            n
            for n in scope.nodes
            if beside[numbers[n]] or not all(e.interrupts for e in n.boundaries)
        },
        ends_early=any(beside[numbers[end]] for end in ends),
        ends_twice=any(map(doubled, ends)),
    )


def _joins(node: Node) -> bool:
    return len(node.incoming) > 1 and node.join is not Gate.XOR


def _steps(node: Node) -> Iterator[tuple[list[Place], list[Place], bool]]:
    def place_after(arrow: Arrow) -> Place:
        return arrow if _joins(arrow.target) else arrow.target

    if _joins(node):
        yield [*node.incoming], [node], node.join is Gate.OR
    inside: Place = node
    beside: list[Place] = [
        event for event in node.boundaries if not (event.interrupts or event.deferred)
    ]
    if beside:
        inside = ("inside", node)
        yield [node], [inside, *beside], False
    outputs = [place_after(arrow) for arrow in node.outgoing] or [("ended", node)]
    for gives in [outputs] if is_fork(node) else ([one] for one in outputs):
        yield [inside], gives, False
    for event in node.boundaries:
        if event.interrupts:
            yield [inside], [event], False


def _numbered(
    steps: list[tuple[list[Place], list[Place], bool]],
) -> tuple[dict[Place, int], list[_Step]]:
    """The places of a plain sequence share a number, which keeps the relation small."""
    takers = Counter(place for takes, _, _ in steps for place in takes)
    givers = Counter(place for _, gives, _ in steps for place in gives)
    following: dict[Place, Place] = {}
    others = []
    for takes, gives, inclusive in steps:
        if len(takes) == len(gives) == takers[takes[0]] == givers[gives[0]] == 1:
            following[takes[0]] = gives[0]
        else:
            others.append((takes, gives, inclusive))
    numbers: dict[Place, int] = {}
    later = set(following.values())
    for number, first in enumerate(place for place in takers | givers if place not in later):
        place: Place | None = first
        while place is not None:
            numbers[place], place = number, following.get(place)
    return numbers, [
        _Step([numbers[p] for p in takes], [numbers[p] for p in gives], inclusive)
        for takes, gives, inclusive in others
    ]


class _Relation:
    """Each place has a set of places, as the bits of a number."""

    def __init__(self, places: int, steps: list[_Step]) -> None:
        self._steps, self._beside, self._work = steps, [0] * places, 0
        self._takers: dict[int, list[_Step]] = defaultdict(list)
        self._givers: dict[int, list[_Step]] = defaultdict(list)
        for step in steps:
            for place in step.takes:
                self._takers[place].append(step)
            for place in step.gives:
                self._givers[place].append(step)

    def solve(self) -> list[int]:
        beside = self._beside
        for step in self._steps:
            counts = Counter(step.gives)
            everything = sum(1 << place for place in counts)
            for place, count in counts.items():
                beside[place] |= everything if count > 1 else everything & ~(1 << place)
        waiting, queued = deque(self._steps), set(self._steps)
        while waiting:
            step = waiting.popleft()
            queued.remove(step)
            for place in self._pass_on(step):
                fresh = [one for one in self._takers[place] if one not in queued]
                queued.update(fresh)
                waiting.extend(fresh)
        return beside

    def _pass_on(self, step: _Step) -> set[int]:
        beside, changed = self._beside, set()
        staying = self._staying(step)
        for place in step.gives:
            if new := staying & ~beside[place]:
                self._spend(new.bit_count())
                beside[place] |= new
                changed.add(place)
                bit = 1 << place
                while new:
                    other = new.bit_length() - 1
                    new ^= 1 << other
                    beside[other] |= bit
                    changed.add(other)
        return changed

    def _staying(self, step: _Step) -> int:
        """Where other tokens can be while the step is taken."""
        self._spend(len(step.takes))
        if not step.inclusive:
            staying = -1
            for place in step.takes:
                staying &= self._beside[place]
            return staying
        inputs = sum(1 << place for place in step.takes)
        if all(self._beside[p] & ~inputs == 0 and not self._beside[p] >> p & 1 for p in step.takes):
            return 0  # the usual case, which needs no search
        if not step.awaited:
            upstream = [self._upstream(place, step) for place in step.takes]
            anywhere = 0
            for places in upstream:
                anywhere |= places
            step.awaited = [anywhere & ~places for places in upstream]
        staying = 0
        for place, awaited in zip(step.takes, step.awaited, strict=True):
            staying |= self._beside[place] & ~awaited
        return staying

    def _upstream(self, first: int, join: _Step) -> int:
        def earlier(place: int) -> Iterator[int]:
            return (one for step in self._givers[place] if step is not join for one in step.takes)

        found = reachable([first], earlier)
        self._spend(len(found))
        return sum(1 << place for place in found)

    def _spend(self, steps: int) -> None:
        self._work += steps
        if self._work > _MOST_STEPS:
            message = "The process has too many parallel paths. Move some into subprocesses."
            raise Refusal(Cause.LIMIT, message)
