"""The parts of a net that have one arc in and one arc out.

With an arc from the end back to the start, two arcs cut the net in two exactly if they lie on the
same cycles. Such arcs form a chain, and what lies between any two of a chain is such a part.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import pairwise

from marina.core.graphs import reachable
from marina.core.model import Condition, Flow, Net, Task
from marina.core.net_paths import Arc, following

_ENTRY, _FIRST, _LAST, _EXIT = (
    "(entry)",
    "(first)",
    "(last)",
    "(exit)",
)  # no id in a file has brackets


@dataclass(slots=True)
class Chain:
    arcs: list[Arc]  # in the order in which a token passes them
    links: list[list[str]]  # the tasks and conditions between each arc and the next


def chains(net: Net) -> list[Chain]:
    """Finds the net's chains, inner ones before those around them."""
    order, tree = [net.start], {net.start: net.start}
    arcs: list[Arc] = []
    for source in order:  # grows as it is read
        for target in following(net, source):
            arcs.append((source, target))
            if target not in tree:
                tree[target] = source
                order.append(target)
    # Each arc outside the tree closes one cycle, and has one bit.
    others = [arc for arc in arcs if tree[arc[1]] != arc[0]]
    cycles = {arc: 1 << bit for bit, arc in enumerate([*others, (net.end, net.start)])}
    leaving: defaultdict[str, int] = defaultdict(int)
    for (source, target), bit in cycles.items():
        leaving[source] ^= bit
        leaving[target] ^= bit
    for name in order[:0:-1]:
        cycles[tree[name], name] = leaving[name]
        leaving[tree[name]] ^= leaving[name]
    alike: defaultdict[int, list[Arc]] = defaultdict(list)
    for arc in arcs:
        alike[cycles[arc]].append(arc)
    found = [
        Chain(same, [_between(net, first, last) for first, last in pairwise(same)])
        for same in alike.values()
        if len(same) > 1
    ]
    return sorted(found, key=lambda chain: sum(map(len, chain.links)))


def _between(net: Net, first: Arc, last: Arc) -> list[str]:
    return reachable([first[1]], lambda a: (b for b in following(net, a) if (a, b) != last))


def _between_tasks(net: Net, elements: Collection[str]) -> tuple[Net, list[str]]:
    """Adds an empty task wherever a region begins or ends with a condition."""
    inside, tasks, conditions = set(elements), {}, {}
    for one in (net.conditions[name] for name in elements if name in net.conditions):
        if not inside.issuperset(one.producers):
            flow = Flow(condition=one.id, target=one.id)
            tasks[_FIRST] = Task(id=_FIRST, net=net.id, inputs=(_ENTRY,), flows=(flow,))
        if not inside.issuperset(one.consumers):
            flow = Flow(condition=_EXIT, target=_EXIT)
            tasks[_LAST] = Task(id=_LAST, net=net.id, inputs=(one.id,), flows=(flow,))
        conditions[one.id] = replace(
            one,
            producers=tuple(name if name in inside else _FIRST for name in one.producers),
            consumers=tuple(name if name in inside else _LAST for name in one.consumers),
        )
    own = {name: net.tasks[name] for name in elements if name in net.tasks}
    return replace(net, tasks=own | tasks, conditions=conditions), [*elements, *tasks]


def region_as_net(net: Net, elements: Collection[str]) -> Net:
    """A part with one arc in and one out, as a net. It cancels nothing outside itself."""
    net, elements = _between_tasks(net, elements)
    inside = set(elements)
    conditions = {name: net.conditions[name] for name in elements if name in net.conditions}
    tasks = {}
    for task in (net.tasks[name] for name in elements if name in net.tasks):
        tasks[task.id] = replace(
            task,
            inputs=tuple(name if name in inside else _ENTRY for name in task.inputs),
            flows=tuple(
                flow if flow.condition in inside else replace(flow, condition=_EXIT)
                for flow in task.flows
            ),
            cancels_tasks=tuple(name for name in task.cancels_tasks if name in inside),
            cancels_conditions=tuple(name for name in task.cancels_conditions if name in inside),
        )
        if not inside.issuperset(task.inputs):
            conditions[_ENTRY] = Condition(id=_ENTRY, consumers=(task.id,))
        if not inside.issuperset(following(net, task.id)):
            conditions[_EXIT] = Condition(id=_EXIT, producers=(task.id,))
    return Net(id=net.id, start=_ENTRY, end=_EXIT, tasks=tasks, conditions=conditions)
