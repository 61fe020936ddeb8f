"""What an engine may hold for one tenant. `engine_api.memory` has the rules."""

from dataclasses import dataclass, field

from engine_api.memory import MB, Shares

# A commit holds up every tenant for as long as it writes, so the share for steps is small.
STEP_BYTES = 4 * MB
DELIVERY_BYTES = CODELET_BYTES = 8 * MB


@dataclass(slots=True, eq=False)
class EngineShares:
    steps: Shares = field(default_factory=lambda: Shares(STEP_BYTES))  # from loading to commit
    deliveries: Shares = field(default_factory=lambda: Shares(DELIVERY_BYTES))
    codelets: Shares = field(default_factory=lambda: Shares(CODELET_BYTES))  # that routers run
