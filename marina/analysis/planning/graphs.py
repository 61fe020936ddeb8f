"""Cycles, ancestors and antichains of directed graphs. A set of nodes is an integer's bits."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from marina.core.graphs import Key, postorder


def cycles(nodes: Sequence[Key], successors: Callable[[Key], Iterable[Key]]) -> list[list[Key]]:
    """The strongly connected parts, of more than one node, of the graph on these nodes."""
    predecessors: dict[Key, list[Key]] = {node: [] for node in nodes}
    inside = {node: [n for n in successors(node) if n in predecessors] for node in nodes}
    for node, targets in inside.items():
        for target in targets:
            predecessors[target].append(node)
    seen: set[Key] = set()
    parts = [
        postorder([node], predecessors.__getitem__, seen)
        for node in reversed(postorder(nodes, inside.__getitem__))
        if node not in seen
    ]
    return [part for part in parts if len(part) > 1]


def set_bits(bits: int) -> Iterator[int]:
    """The positions of the set bits, from the highest down."""
    while bits:
        highest = bits.bit_length() - 1
        yield highest
        bits ^= 1 << highest


def closure(earlier: Sequence[int]) -> list[int]:
    """All ancestors of each node, given some of them. Nodes are in topological order."""
    ancestors: list[int] = []
    for direct in earlier:
        found = 0
        while direct:
            nearest = direct.bit_length() - 1
            found |= ancestors[nearest] | 1 << nearest
            direct &= ~found
        ancestors.append(found)
    return ancestors


def widest_antichain(ancestors: Sequence[int], nodes: int) -> int:
    """A largest subset in which none precedes another: Dilworth's theorem, by way of a matching."""
    follower: dict[int, int] = {}
    leader: dict[int, int] = {}
    unfollowed = nodes
    # What a search for an augmenting path has tried in vain stays hopeless, so it is left out.
    hopeless_leaders = hopeless_followers = 0
    for start in reversed(list(set_bits(nodes))):
        untried = nodes & ~hopeless_leaders
        reached_from: dict[int, int] = {}
        queue = [start]
        for node in queue:
            options = ancestors[node] & untried
            if options & unfollowed:
                chosen = (options & unfollowed).bit_length() - 1
                unfollowed ^= 1 << chosen
                while node != start:
                    follower[chosen], leader[node], chosen = node, chosen, leader[node]
                    node = reached_from[chosen]
                follower[chosen], leader[node] = node, chosen
                break
            untried ^= options
            for option in set_bits(options):
                reached_from[option] = node
                queue.append(follower[option])
        else:
            hopeless_leaders = nodes & ~untried
            hopeless_followers |= sum(1 << node for node in queue)
    return hopeless_followers & ~hopeless_leaders
