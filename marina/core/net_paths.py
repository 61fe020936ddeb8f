"""What comes after what in a net. A node is a task or a condition."""

from collections.abc import Collection, Iterable, Sequence
from functools import partial

from marina.core.graphs import depth_first, reachable
from marina.core.model import Net, Specification

Arc = tuple[str, str]


def following(net: Net, name: str) -> Sequence[str]:
    if name in net.tasks:
        return [flow.condition for flow in net.tasks[name].flows]
    return net.conditions[name].consumers


def preceding(net: Net, name: str) -> Sequence[str]:
    return net.tasks[name].inputs if name in net.tasks else net.conditions[name].producers


def downstream(net: Net, nodes: Iterable[str], without: Collection[Arc] = ()) -> set[str]:
    """These nodes, and all that they lead to by other arcs than `without`."""
    return set(reachable(nodes, lambda a: (b for b in following(net, a) if (a, b) not in without)))


def back_arcs(net: Net) -> set[Arc]:
    """The arcs that close loops. Without them the net has no cycle."""
    return depth_first(net.start, partial(following, net))[1]


def subnets(spec: Specification, net: Net) -> list[Net]:
    """The nets that the tasks of this one call."""
    called = (task.decomposition for task in net.tasks.values())
    return [spec.nets[name] for name in called if name in spec.nets]
