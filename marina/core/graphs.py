"""Walks over directed graphs, without recursion."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

Key = TypeVar("Key", bound=Hashable)


def reachable(roots: Iterable[Key], successors: Callable[[Key], Iterable[Key]]) -> list[Key]:
    """The roots and all that they lead to, each once, the nearest first."""
    found = list(dict.fromkeys(roots))
    seen = set(found)
    for node in found:  # grows as it is read
        for other in successors(node):
            if other not in seen:
                seen.add(other)
                found.append(other)
    return found


def postorder(
    roots: Iterable[Key], successors: Callable[[Key], Iterable[Key]], seen: set[Key] | None = None
) -> list[Key]:
    """A depth-first postorder.

    Reversed, it is a topological order that keeps each branch together.
    """
    seen = set() if seen is None else seen
    order: list[Key] = []
    path: list[Key] = []
    pending = [iter(roots)]
    while pending:
        for node in pending[-1]:
            if node not in seen:
                seen.add(node)
                path.append(node)
                pending.append(iter(successors(node)))
                break
        else:
            pending.pop()
            if path:
                order.append(path.pop())
    return order


def depth_first(
    root: Key, successors: Callable[[Key], Iterable[Key]]
) -> tuple[list[Key], set[tuple[Key, Key]]]:
    """The nodes in the order of their first visit, and the arcs that close a loop."""
    on_path = {root: True}
    closing = set()
    stack = [(root, iter(successors(root)))]
    while stack:
        node, targets = stack[-1]
        target = next(targets, None)
        if target is None:
            on_path[stack.pop()[0]] = False
        elif target not in on_path:
            on_path[target] = True
            stack.append((target, iter(successors(target))))
        elif on_path[target]:
            closing.add((node, target))
    return list(on_path), closing
