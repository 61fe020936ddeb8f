"""Which one of an audience gets an item that the system allocates."""

import random
from collections.abc import Callable, Mapping, Sequence

from store.worklist import Turn

RANDOM = "RandomChoice"

# Whoever ranks lowest is next.
BY_TURNS: dict[str, Callable[[Turn], tuple[int, ...]]] = {
    "RoundRobinByTime": lambda turn: (turn.last_at, turn.times),
    "RoundRobinByAllocationTime": lambda turn: (turn.last_at, turn.times),
    "RoundRobinByLeastFrequency": lambda turn: (turn.times, turn.last_at),
    "RoundRobinByExperience": lambda turn: (-turn.times, turn.last_at),
}


def choose(
    allocator: str, holders: Sequence[str], turns: Mapping[str, Turn], queues: Mapping[str, int]
) -> str:
    """Allocators that go by cost, speed or risk, of which nothing is known, go by queue."""
    shuffled = random.sample(holders, len(holders))
    if allocator == RANDOM:
        return shuffled[0]
    if rank := BY_TURNS.get(allocator):
        return min(shuffled, key=lambda holder: rank(turns.get(holder, Turn())))
    return min(shuffled, key=lambda holder: queues.get(holder, 0))
