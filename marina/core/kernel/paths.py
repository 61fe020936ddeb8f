"""What comes after what in a net. A node is a task or a condition."""

from collections.abc import Collection, Iterable, Sequence

from marina.core.model import Net

Arc = tuple[str, str]


def following(net: Net, name: str) -> Sequence[str]:
    if name in net.tasks:
        return [flow.condition for flow in net.tasks[name].flows]
    return net.conditions[name].consumers


def downstream(net: Net, nodes: Iterable[str], without: Collection[Arc] = ()) -> set[str]:
    """These nodes, and all that they lead to by other arcs than `without`."""
    reached = set(nodes)
    queue = list(reached)
    for node in queue:  # grows as it is read
        for target in following(net, node):
            if target not in reached and (node, target) not in without:
                reached.add(target)
                queue.append(target)
    return reached


def back_arcs(net: Net) -> set[Arc]:
    """The arcs that close loops. Without them the net has no cycle."""
    found: set[Arc] = set()
    on_path = {net.start: True}
    stack = [(net.start, iter(following(net, net.start)))]
    while stack:
        node, targets = stack[-1]
        target = next(targets, None)
        if target is None:
            on_path[stack.pop()[0]] = False
        elif target not in on_path:
            on_path[target] = True
            stack.append((target, iter(following(net, target))))
        elif on_path[target]:
            found.add((node, target))
    return found
