"""Backward coverability in a reset net. It ends on unbounded nets too, by Dickson's lemma."""

from collections import defaultdict
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

Marking = dict[str, int]


class Transition(NamedTuple):
    """Takes one token from each of `takes`, empties `resets`, then puts one on each of `gives`."""

    takes: tuple[str, ...]
    resets: frozenset[str]
    gives: tuple[str, ...]


def can_cover(
    transitions: list[Transition],
    start: Marking,
    goals: list[Marking],
    distance: dict[str, int],
    effort: int | None,
) -> bool | None:
    """Whether some run leads from `start` to at least one goal's tokens; None past `effort`.

    `distance` estimates how far each place is from `start`. It only guides the search.
    """
    producers: defaultdict[str, list[Transition]] = defaultdict(list)
    for transition in transitions:
        for place in transition.gives:
            producers[place].append(transition)
    order = count()
    queue = [(0, next(order), goal) for goal in goals]
    explored: list[Marking] = []
    spent = 0
    while queue:
        needed = heappop(queue)[2]
        if _covers(start, needed):
            return True
        spent += len(explored) + len(needed) ** 2
        if effort is not None and spent > effort:
            return None
        if any(_covers(needed, smaller) for smaller in explored):
            continue
        explored.append(needed)
        for transition in dict.fromkeys(t for place in needed for t in producers[place]):
            if earlier := _needed_before(transition, needed):
                # Tokens that are lacking weigh more, so that the search cannot circle for long.
                remoteness = sum(
                    (distance[place] + 1) ** 2 * max(0, tokens - start.get(place, 0))
                    for place, tokens in earlier.items()
                )
                heappush(queue, (remoteness, next(order), earlier))
    return False


def _covers(larger: Marking, smaller: Marking) -> bool:
    return larger.keys() >= smaller.keys() and all(larger[p] >= n for p, n in smaller.items())


def _needed_before(transition: Transition, needed: Marking) -> Marking | None:
    """The least marking from which `transition` gives at least `needed`, if there is one."""
    earlier = dict(needed)
    for place in transition.gives:
        if (tokens := earlier.pop(place, 0)) > 1:
            earlier[place] = tokens - 1
    if not transition.resets.isdisjoint(earlier):
        return None
    for place in transition.takes:
        earlier[place] = earlier.get(place, 0) + 1
    return earlier
