"""One net as a graph without cycles, in which every loop goes round once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from marina.analysis.planning.graphs import cycles
from marina.core.graphs import postorder
from marina.core.model import Gate, Net, Task

# Loops nested deeper than this just lose their way back, which keeps the work linear.
_DEEPEST_LOOP = 8
# For the same reason, the branches of a choice inside this many others count as parallel.
DEEPEST_CHOICE = 50

# What must be so for a node to run: for some choices, the branches (as bits) that lead to it.
Guard = dict[object, int]


@dataclass(eq=False, slots=True)
class Node:
    """A task, a condition or the end of a loop."""

    task: Task | None = None
    join: Gate = Gate.XOR
    split: Gate = Gate.XOR
    successors: list["Node"] = field(default_factory=list)


@dataclass(slots=True)
class AcyclicNet:
    nodes: list[Node]  # in topological order
    looping: list[Task]


def outline(net: Net) -> AcyclicNet:
    conditions = {name: Node() for name in net.conditions}
    for task in net.tasks.values():
        targets = dict.fromkeys(conditions[flow.condition] for flow in task.flows)
        node = Node(task, task.join, task.split, list(targets))
        for name in task.inputs:
            conditions[name].successors.append(node)
    start = conditions[net.start]
    rank = {node: place for place, node in enumerate(_in_order(start))}
    loops = cycles(list(rank), _successors)
    looping = [node.task for loop in loops for node in sorted(loop, key=rank.__getitem__)]
    for _ in range(_DEEPEST_LOOP):
        for loop in loops:
            _open_loop(loop, min(loop, key=rank.__getitem__))
        loops = [inner for loop in loops for inner in cycles(loop, _successors)]
    for loop in loops:
        inside = set(loop)
        for node in loop:
            node.successors = [
                n for n in node.successors if n not in inside or rank[n] > rank[node]
            ]
    return AcyclicNet(_in_order(start), [task for task in looping if task])


def _successors(node: Node) -> list[Node]:
    return node.successors


def _in_order(start: Node) -> list[Node]:
    return postorder([start], lambda node: reversed(node.successors))[::-1]


def _open_loop(loop: list[Node], head: Node) -> None:
    """Breaks a loop: its back arcs lead to a new end node, which also gets the loop's exits."""
    inside, end = set(loop), Node()
    for node in loop:
        kept = []
        for target in node.successors:
            if target in inside or node.split is Gate.AND:
                kept.append(end if target is head else target)
            else:
                end.successors.append(target)
                end.split = Gate.OR if node.split is Gate.OR else end.split
        node.successors = kept
    end.successors = list(dict.fromkeys(end.successors))


def guards(nodes: Sequence[Node]) -> dict[Node, Guard]:
    """For each node, the branches that must be chosen for it to run.

    An XOR-split or a deferred choice takes one branch. An OR-split may take them all.
    """
    arriving: dict[Node, list[Guard]] = defaultdict(list)
    found: dict[Node, Guard] = {}
    for node in nodes:
        ways = arriving.pop(node, [{}])
        merge = _all_of if node.join is Gate.AND else _any_of
        guard = found[node] = ways[0] if len(ways) == 1 else merge(ways)
        choice = node.split is Gate.XOR and len(node.successors) > 1 and len(guard) < DEEPEST_CHOICE
        for branch, target in enumerate(node.successors):
            arriving[target].append(guard | {node: 1 << branch} if choice else guard)
    # Where an AND-join needs two branches, both are taken in turn, as around a mutex condition.
    void = {choice for guard in found.values() for choice, taken in guard.items() if not taken}
    if void:
        return {node: {c: b for c, b in found[node].items() if c not in void} for node in nodes}
    return found


def _all_of(ways: list[Guard]) -> Guard:
    guard: Guard = {}
    for way in ways:
        for choice, branches in way.items():
            guard[choice] = guard.get(choice, branches) & branches
    return guard


def _any_of(ways: list[Guard]) -> Guard:
    guard = ways[0]
    for way in ways[1:]:
        guard = {choice: taken | way[choice] for choice, taken in guard.items() if choice in way}
    return {
        choice: taken
        for choice, taken in guard.items()
        if isinstance(choice, Node) and taken.bit_count() < len(choice.successors)
    }


def rivals(all_guards: Sequence[Guard]) -> list[int]:
    """For each guard, the set of those that cannot hold in the same case."""
    groups: dict[object, dict[int, int]] = defaultdict(lambda: defaultdict(int))
    for index, guard in enumerate(all_guards):
        for choice, branches in guard.items():
            groups[choice][branches] |= 1 << index
    against = {choice: _opposed(group) for choice, group in groups.items()}
    found = []
    for guard in all_guards:
        bits = 0
        for choice, branches in guard.items():
            bits |= against[choice][branches]
        found.append(bits)
    return found


def _opposed(group: dict[int, int]) -> dict[int, int]:
    """For each set of one choice's branches, the nodes that share none of them."""
    everyone = sum(group.values())
    merged = [(branches, nodes) for branches, nodes in group.items() if branches.bit_count() > 1]
    opposed = {}
    for branches, own in group.items():
        others = group.items() if branches.bit_count() > 1 else merged
        for other, nodes in others:
            own |= nodes if other & branches else 0
        opposed[branches] = everyone & ~own
    return opposed
