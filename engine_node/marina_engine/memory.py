"""What an engine may hold for one tenant. `marina.runtime.memory` has the rules."""

from dataclasses import dataclass, field

from marina.runtime.memory import MB, Shares

STEP_BYTES = 4 * MB
INDEXING_BYTES = 4 * MB
WRITE_BYTES = 2 * MB  # past this, a tenant's writes are committed apart from others'
DELIVERY_BYTES = CODELET_BYTES = 8 * MB


@dataclass(slots=True, eq=False)
class EngineShares:
    steps: Shares = field(default_factory=lambda: Shares(STEP_BYTES))  # cases being worked on
    writes: Shares = field(default_factory=lambda: Shares(WRITE_BYTES))  # rows not yet committed
    deliveries: Shares = field(default_factory=lambda: Shares(DELIVERY_BYTES))
    codelets: Shares = field(default_factory=lambda: Shares(CODELET_BYTES))  # that routers run
    indexing: Shares = field(default_factory=lambda: Shares(INDEXING_BYTES))
