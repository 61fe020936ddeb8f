"""Finds the tasks that can fire without end: those in a loop, or in a net that recurs."""

from collections import Counter
from collections.abc import Iterable, Mapping

from marina.core.model import Net, Specification


def repeating_tasks(spec: Specification) -> frozenset[tuple[str, str]]:
    """The (net, task) pairs that can fire repeatedly.

    It may list too many: a task between two loops is among them.
    """
    looping = {name: _tasks_in_loops(net) for name, net in spec.nets.items()}
    calls: dict[str, list[str]] = {name: [] for name in spec.nets}
    for name, net in spec.nets.items():
        for task in net.tasks.values():
            if task.decomposition in calls:
                calls[name].append(task.decomposition)
                if task.id in looping[name]:  # it is called again and again, as if by itself
                    calls[task.decomposition].append(task.decomposition)
    recurring = _on_or_after_cycles(calls)
    return frozenset(
        (name, task)
        for name, net in spec.nets.items()
        for task in (net.tasks if name in recurring else looping[name])
    )


def _tasks_in_loops(net: Net) -> set[str]:
    # Conditions are nodes too, and have a space to tell them from tasks.
    following = {name: [f" {f.condition}" for f in task.flows] for name, task in net.tasks.items()}
    following |= {f" {name}": list(one.consumers) for name, one in net.conditions.items()}
    preceding: dict[str, list[str]] = {node: [] for node in following}
    for node, targets in following.items():
        for target in targets:
            preceding[target].append(node)
    return _on_or_after_cycles(following) & _on_or_after_cycles(preceding) & net.tasks.keys()


def _on_or_after_cycles(following: Mapping[str, Iterable[str]]) -> set[str]:
    """The nodes on or after a cycle: those that a topological sort cannot place."""
    waits_for = Counter(target for targets in following.values() for target in targets)
    placed = [node for node in following if not waits_for[node]]
    for node in placed:  # grows as it is read
        for target in following[node]:
            waits_for[target] -= 1
            if not waits_for[target]:
                placed.append(target)
    return following.keys() - placed
