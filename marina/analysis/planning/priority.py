"""Which of a case's automated items goes first when cores are scarce."""

from contextlib import suppress

from marina.analysis.planning import priorities
from marina.core.automation.loops import automated_loops, loop_of
from marina.core.caching import cached
from marina.core.model import Specification
from marina.core.refusals import Refusal


def urgency(spec: Specification, net: str, task: str) -> float:
    """A task's priority: the length of the path ahead of it.

    In a recurrence, that includes all later iterations.
    """
    return _urgencies(spec)[net, task]


@cached
def _urgencies(spec: Specification) -> dict[tuple[str, str], float]:
    lengths = dict(priorities(spec))
    longest = max(lengths.values(), default=0.0)
    for caller in automated_loops(spec):
        if caller.decomposition in spec.nets:
            with suppress(Refusal):  # the kernel tells of it
                for stage in loop_of(spec, caller).dependent:
                    lengths[caller.decomposition, stage] += longest
    return lengths
