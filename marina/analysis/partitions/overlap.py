"""Which tasks and conditions of a net can be active at one time, if any task may take any time."""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from math import inf
from operator import or_

from marina.analysis.soundness.reduction import Reduction
from marina.analysis.soundness.search import Search
from marina.analysis.soundness.token_game import WORK, TokenGame
from marina.core.deadlines import side_branches
from marina.core.model import Gate, Net, Specification
from marina.core.net_paths import following

# Counts and not times, so that a model has the same partitions on every machine.
_MARKINGS = 3000
_EFFORT = 10_000


class Overlap:
    """Which elements of a net can be active together. Sets of elements are bit masks."""

    def __init__(self, spec: Specification, net: Net) -> None:
        self.names = [*net.tasks, *net.conditions]
        self.bit = {name: 1 << index for index, name in enumerate(self.names)}
        self.beside = dict.fromkeys(self.names, 0)
        reduction, search = explore(spec, net)
        self.blocks = {self.mask(block) for block in reduction.blocks}
        if not search.complete or reduction.holds_in(search):
            dead = reduction.net.tasks.keys() - search.fired() if search.complete else ()
            never = self.mask(member for name in dead for member in reduction.members[name])
            for lanes in ([self.mask(lane) for lane in lanes] for lanes in reduction.together):
                if not lanes[0] & never:
                    self._note(lanes)
            pairs = _seen_together(search) if search.complete else _by_structure(reduction.net)
            for name, others in pairs.items():
                # Without all markings, it is not known that a block holds one token at a time.
                crowded = not search.complete and others & {name, *_inputs(reduction.net, name)}
                beside = self.mask(m for other in others for m in reduction.members[other])
                for member in reduction.members[name]:
                    self.beside[member] |= beside
                    self.beside[member] |= self.mask(reduction.members[name]) if crowded else 0
        else:
            search = _unreduced(spec, net)
            pairs = _seen_together(search) if search.complete else _by_structure(net)
            self.beside |= {name: self.mask(others) for name, others in pairs.items()}
        self.exact = search.complete
        if branches := side_branches(spec, net):  # they can start at any time, and more than once
            side, everything = self.mask(branches), self.mask(self.names)
            for name in self.names:
                self.beside[name] |= everything if name in branches else side

    def mask(self, names: Iterable[str]) -> int:
        return reduce(or_, map(self.bit.__getitem__, names), 0)

    def named(self, mask: int) -> list[str]:
        return [self.names[i] for i, digit in enumerate(bin(mask)[:1:-1]) if digit == "1"]

    def _note(self, lanes: list[int]) -> None:
        for index, lane in enumerate(lanes):
            others = reduce(or_, lanes[:index] + lanes[index + 1 :])
            for name in self.named(lane):
                self.beside[name] |= others


def explore(spec: Specification, net: Net) -> tuple[Reduction, Search]:
    reduction = Reduction(spec, net, dict.fromkeys(net.tasks, WORK), inf, _EFFORT)
    return reduction, Search(reduction.game()).run(_MARKINGS)


def _unreduced(spec: Specification, net: Net) -> Search:
    return Search(TokenGame(spec, net, dict.fromkeys(net.tasks, WORK), _EFFORT)).run(_MARKINGS)


def ends_well(spec: Specification, net: Net) -> bool:
    reduction, search = explore(spec, net)
    if search.complete and not reduction.holds_in(search):
        search = _unreduced(spec, net)
    return search.ends_well()


def _inputs(net: Net, name: str) -> tuple[str, ...]:
    return net.tasks[name].inputs if name in net.tasks else ()


def _seen_together(search: Search) -> dict[str, set[str]]:
    pairs: defaultdict[str, set[str]] = defaultdict(set)
    for marking in search.nodes:
        places = set(marking.places())
        for place in places:
            pairs[place] |= places - {place}
        for condition, count in marking.tokens:
            if count > 1:
                pairs[condition].add(condition)
    return pairs


def _by_structure(net: Net) -> dict[str, set[str]]:
    """A superset of the concurrent pairs, as if nothing cancelled and no OR-join waited."""
    pairs: defaultdict[str, set[str]] = defaultdict(set)
    queue: list[tuple[str, str]] = []

    def add(one: str, other: str) -> None:
        if other not in pairs[one]:
            pairs[one].add(other)
            pairs[other].add(one)
            queue.extend([(one, other), (other, one)])

    for task in net.tasks.values():
        outputs = following(net, task.id) if task.split is not Gate.XOR else []
        for index, one in enumerate(outputs):
            for other in outputs[:index]:
                add(one, other)
    for moving, staying in queue:  # grows as it is read
        for name in following(net, moving):
            joins = name in net.tasks and net.tasks[name].join is Gate.AND
            if not joins or pairs[staying].issuperset(net.tasks[name].inputs):
                add(name, staying)
    return pairs
