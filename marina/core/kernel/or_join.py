"""Decides whether an OR-join must wait.

It waits while it could get another marked input without losing one that it has.

That is coverability in a reset net whose places are the conditions and the busy tasks. In it the
join itself never fires, other OR-joins are XOR-joins, and an OR-split marks all its outputs, since
more tokens never cover less. Cheap answers are tried first.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from marina.core.caching import cached
from marina.core.kernel.coverability import Transition, can_cover
from marina.core.model import Gate, Net, Specification, Task
from marina.core.step_context import StepContext

_FEEDER_DEPTH = 16
_SEARCH_IN_PROCESS = 20_000  # comparisons of markings: a few milliseconds
_REMEMBERED_PLACES = 4_000


class _Cache:
    """Caches the OR-join decisions of one specification."""

    def __init__(self) -> None:
        self.feeders: dict[Task, dict[str, str]] = {}
        self.answers: dict[object, bool] = {}
        self.places = 0

    def remember(self, question: object, places: int, answer: bool) -> None:
        if self.places > _REMEMBERED_PLACES:
            self.answers.clear()
            self.places = 0
        self.answers[question] = answer
        self.places += places


@cached
def _cache_of(spec: Specification) -> _Cache:
    return _Cache()


def must_wait(
    spec: Specification,
    join: Task,
    tokens: Mapping[str, int],
    busy: Collection[str],
    context: StepContext,
) -> bool:
    memory = _cache_of(spec)
    net = spec.nets[join.net]
    feeders = memory.feeders.get(join)
    if feeders is None:
        feeders = memory.feeders[join] = _feeders(net, join)
    for places in (busy, tokens):
        for place in places:
            if place in feeders and feeders[place] not in tokens:
                return True
    question = (join, frozenset(tokens.items()), frozenset(busy))
    answer = memory.answers.get(question)
    if answer is None:
        marking = {**tokens, **dict.fromkeys(busy, 1)}
        answer = _search(net, join, marking, context)
        memory.remember(question, len(marking), answer)
    return answer


def _feeders(net: Net, join: Task) -> dict[str, str]:
    """Nearby places from which one token can surely reach an input, and leave the others alone."""
    inputs = frozenset(join.inputs)
    feeders: dict[str, str] = {}
    layer = [(condition, condition) for condition in join.inputs]
    for _ in range(_FEEDER_DEPTH):
        earlier = []
        for condition, goal in layer:
            for name in net.conditions[condition].producers:
                task = net.tasks[name]
                if task is join or name in feeders or inputs.intersection(task.cancels_conditions):
                    continue
                feeders[name] = goal
                if task.join is not Gate.AND or len(task.inputs) == 1:
                    found = [c for c in task.inputs if c not in inputs and c not in feeders]
                    feeders.update(dict.fromkeys(found, goal))
                    earlier += [(source, goal) for source in found]
        layer = earlier
    return feeders


def _search(net: Net, join: Task, marking: dict[str, int], context: StepContext) -> bool:
    missing = [condition for condition in join.inputs if condition not in marking]
    if not missing:
        return False
    distance, transitions = _within_reach(net, join, marking)
    context.pause()
    # An input that nothing can empty stays marked. Asking for it would search for a second token.
    at_risk = {place for one in transitions for place in (*one.takes, *one.resets)}
    kept = {name: 1 for name in join.inputs if name in marking and name in at_risk}
    goals = [{**kept, condition: 1} for condition in missing if condition in distance]
    if not goals:
        return False
    answer = can_cover(transitions, marking, goals, distance, _SEARCH_IN_PROCESS)
    if answer is None:
        answer = context.offload(can_cover, transitions, marking, goals, distance, None)
    return bool(answer)


def _within_reach(
    net: Net, join: Task, marking: dict[str, int]
) -> tuple[dict[str, int], list[Transition]]:
    """The distance to each place, and the transitions that could fire, if no token were used up."""
    distance = dict.fromkeys(marking, 0)
    transitions: list[Transition] = []
    arrived: Counter[str] = Counter()
    places = sorted(marking)
    for place in places:  # grows as it is read
        for transition in _triggered_by(net, join, place, arrived):
            transitions.append(transition)
            for output in transition.gives:
                if output not in distance:
                    distance[output] = distance[place] + 1
                    places.append(output)
    return distance, transitions


def _triggered_by(net: Net, join: Task, place: str, arrived: Counter[str]) -> Iterator[Transition]:
    if task := net.tasks.get(place):
        resets = frozenset(task.cancels_tasks + task.cancels_conditions)
        outputs = tuple(flow.condition for flow in task.flows)
        for gives in zip(outputs) if task.split is Gate.XOR else [outputs]:
            yield Transition((place,), resets, gives)
        return
    for name in net.conditions[place].consumers:
        task = net.tasks[name]
        arrived[name] += 1
        if task is join:
            continue
        if task.join is not Gate.AND:
            yield Transition((place,), frozenset(), (name,))
        elif arrived[name] == len(task.inputs):
            yield Transition(task.inputs, frozenset(), (name,))
