import random
from collections import Counter

import pytest

from marina.core.kernel import or_join
from marina.core.kernel.tokens import changed, consume, is_enabled, produce, split_options
from marina.core.model import Gate
from marina.core.step_context import StepContext
from testbed.models import load, net, task
from tests.kernel.driver import Driver


def tangle(chance):
    """A net with no structure, whose OR-join J has the inputs c0 to c2."""
    conditions = [f"c{n}" for n in range(7)]
    names = [f"T{n}" for n in range(5)]
    flows = [f"start > S > {' '.join(conditions)} > Z > end", "c0, c1, c2 > J > c3"]
    tasks = [task("J", join="or")]
    for name in names:
        inputs, outputs = (chance.sample(conditions, chance.randint(1, 2)) for _ in range(2))
        flows.append(f"{' '.join(inputs)} > {name} > {' '.join(outputs)}")
        join, split = (chance.choice(["and", "and", "xor", "or"]) for _ in range(2))
        others = [other for other in conditions + names if other != name]
        cancels = " ".join(chance.sample(others, chance.randint(0, 2)))
        tasks.append(task(name, join=join, split=split, cancels=cancels))
    return load(net("Net", ";".join(flows), *tasks)), conditions, names


def successors(spec, names, marking):
    for name in names:
        each = spec.task("Net", name)
        ways = [each.inputs] if each.join is Gate.AND else zip(each.inputs)
        for inputs in ways:
            if all(condition in marking for condition in inputs):
                yield changed(marking, consume(marking, inputs) | {name: marking.get(name, 0) + 1})
        for outputs in split_options(each) if name in marking else ():
            stopped = dict.fromkeys(each.cancels_tasks, 0) | {name: marking[name] - 1}
            yield changed(marking, stopped | produce(each, marking, outputs))


def waits_by_brute_force(spec, names, marking):
    """None if the markings do not run out before an answer is found."""
    marked = marking.keys() & {"c0", "c1", "c2"}
    queue, seen = [marking], set()
    for current in queue:
        if current.keys() & {"c0", "c1", "c2"} > marked:
            return True
        if len(seen) > 400:
            return None
        for following in successors(spec, names, current):
            if (key := frozenset(following.items())) not in seen:
                seen.add(key)
                queue.append(following)
    return False


def test_the_or_join_agrees_with_a_search_of_all_reachable_markings():
    verdicts = Counter()
    for seed in range(80):
        chance = random.Random(seed)
        spec, conditions, names = tangle(chance)
        for _ in range(12):
            tokens = dict(
                Counter([chance.choice(conditions[:3]), *chance.choices(conditions, k=1)])
            )
            busy = chance.sample(names, chance.randint(0, 1))
            expected = waits_by_brute_force(spec, names, tokens | dict.fromkeys(busy, 1))
            enabled = is_enabled(spec, spec.task("Net", "J"), tokens, busy, StepContext(0))
            assert expected in (None, not enabled), (seed, tokens, busy)
            verdicts[expected] += 1
    assert min(verdicts[True], verdicts[False]) > 200


@pytest.mark.parametrize(("cancels", "enabled"), [("", False), ("a", True)])
def test_the_look_ahead_ends_on_an_unbounded_net_and_respects_cancellation(cancels, enabled):
    flows = """start > S > a, pump; pump > Pump > pump, heap; heap > Move > other
        heap, other > Both > b; a, b > J > end"""
    both = task("Both", join="and", cancels=cancels)
    case = Driver(load(net("Net", flows, both, task("J", join="or")))).launch().complete("S")
    assert ("J" in case.enabled()) is enabled


def test_an_or_join_is_not_held_up_by_a_branch_that_can_never_get_past_an_and_join():
    flows = "start > S > a, choice; choice > L, R > Both > b; a, b > J > end"
    root = net("Net", flows, task("Both", join="and"), task("J", join="or"))
    assert Driver(load(root)).launch().complete("S").enabled() == ["J", "L", "R"]


def wide(width):
    flows = ["start > S > a; Both > b; a, b > J > end"]
    flows += [f"S > P{n} > Q{n} > Both" for n in range(width)]
    return load(net("Net", ";".join(flows), task("Both", join="and"), task("J", join="or")))


def test_a_hard_look_ahead_is_offloaded_and_does_not_try_every_interleaving():
    offloaded = []

    def offload(function, *args):
        offloaded.append(function)
        return function(*args)

    case = Driver(wide(30), offload=offload).launch().complete("S")
    assert "J" not in case.enabled()
    assert offloaded == [or_join.can_cover]
