"""What a page wants shown on top of a net. Keys are the ids of tasks and conditions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from marina.core.model import Net


class State(StrEnum):
    ENABLED = "enabled"
    BUSY = "busy"
    DONE = "done"
    SKIPPED = "skipped"  # the case has passed it, and nobody did it
    FAILED = "failed"
    BLOCKED = "blocked"
    HIDDEN = "hidden"
    HIGHLIGHTED = "highlighted"


@dataclass(kw_only=True)
class Overlay:
    tokens: Mapping[str, int] = field(default_factory=dict)  # hidden conditions included
    states: Mapping[str, State] = field(default_factory=dict)
    colours: Mapping[str, str] = field(default_factory=dict)  # such as "#fde68a"
    captions: Mapping[str, str] = field(default_factory=dict)
    steps: Mapping[str, Sequence[int]] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)  # relative, or http(s)
    # By source and target. Any other flow takes its state from its two ends.
    flows: Mapping[tuple[str, str], State | None] = field(default_factory=dict)

    def flow_state(self, net: Net, source: str, target: str, hidden: str) -> State | None:
        if (source, target) in self.flows:
            return self.flows[source, target]
        before, after = self.states.get(source), self.states.get(target)
        if State.BLOCKED in (before, after):
            return State.BLOCKED
        if before == after == State.HIGHLIGHTED:
            return State.HIGHLIGHTED
        if source in net.conditions:
            return State.DONE if after in _STARTED else None
        if before not in _PASSED:
            return None
        condition = net.conditions[hidden or target]
        left = any(self.states.get(task) in _STARTED for task in condition.consumers)
        arrived = self.tokens.get(condition.id) or after in (State.ENABLED, *_PASSED)
        only_way = len(net.tasks[source].flows) == 1
        return State.DONE if left or arrived or only_way else None


_PASSED = (State.DONE, State.SKIPPED)
_STARTED = (State.BUSY, State.FAILED, *_PASSED)
