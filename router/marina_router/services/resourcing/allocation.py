"""Which one of an audience gets an item that the system allocates."""

import random
from collections.abc import Callable, Mapping, Sequence

from marina.core.model import ALLOCATORS, Resourcing
from marina.store.worklist import AllocationCount

RANDOM = "RandomChoice"

BY_COMPLETIONS = (
    "RoundRobinByExperience",
    "FastestResource",
    "FastestToStart",
    "FastestToComplete",
)

# Whoever ranks lowest is next.
BY_COUNTS: dict[str, Callable[[AllocationCount], tuple[float, ...]]] = {
    "RoundRobinByTime": lambda turn: (turn.last_at, turn.times),
    "RoundRobinByAllocationTime": lambda turn: (turn.last_at, turn.times),
    "RoundRobinByLeastFrequency": lambda turn: (turn.times, turn.last_at),
    "RoundRobinByExperience": lambda turn: (-turn.done, turn.last_at),
    "FastestResource": lambda turn: _by_speed(turn, turn.waited + turn.worked),
    "FastestToStart": lambda turn: _by_speed(turn, turn.waited),
    "FastestToComplete": lambda turn: _by_speed(turn, turn.worked),
}


def _by_speed(turn: AllocationCount, total: int) -> tuple[float, ...]:
    """Rank by mean time. As in YAWL, whoever has never done the task comes last."""
    return (0, total / turn.done) if turn.done else (1, turn.last_at)


def allocator_of(resourcing: Resourcing) -> str:
    """The allocator's name. Empty if people choose for themselves, or it is not known."""
    name = resourcing.allocator.name if resourcing.allocator else RANDOM
    return name if resourcing.system_allocates and name in ALLOCATORS else ""


def choose(
    allocator: str,
    holders: Sequence[str],
    turns: Mapping[str, AllocationCount],
    queues: Mapping[str, int],
) -> str:
    shuffled = random.sample(holders, len(holders))
    if allocator == RANDOM:
        return shuffled[0]
    if rank := BY_COUNTS.get(allocator):
        return min(shuffled, key=lambda holder: rank(turns.get(holder, AllocationCount())))
    return min(shuffled, key=lambda holder: queues.get(holder, 0))
