"""What the parts of an engine share during one epoch."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from marina.protocol.link import Link
from marina.runtime.background import BackgroundTasks
from marina.runtime.batched_reads import BatchedReads
from marina.runtime.sandbox import Sandbox
from marina.store.database import Database
from marina.store.fair_share import FairShareDatabase
from marina.store.fleet import EpochClaim
from marina.store.model_cache import ModelCache
from marina_engine.committer import Committer
from marina_engine.crash_marks import CrashMarks
from marina_engine.memory import EngineShares
from marina_engine.storage import StorageMeter
from marina_engine.tenant_cache import TenantCache


@dataclass(slots=True, eq=False)
class EpochContext:
    engine_id: int
    claim: EpochClaim
    database: Database
    sandbox: Sandbox
    models: ModelCache
    committer: Committer
    tenants: TenantCache
    marks: CrashMarks
    background: BackgroundTasks = field(default_factory=BackgroundTasks)
    routers: list[Link] = field(default_factory=list)
    lease_until: float = 0.0
    moving: bool = False
    moves_begun: int = 0
    shares: EngineShares = field(default_factory=EngineShares)
    tenant_database: Database = field(init=False)  # for the reads of `current_tenant`
    storage: StorageMeter = field(init=False)
    case_reads: dict[int, BatchedReads[Any]] = field(default_factory=dict)  # by tenant

    def __post_init__(self) -> None:
        self.storage = StorageMeter(self.database)
        self.tenant_database = FairShareDatabase(self.database)

    def holds_lease(self) -> bool:
        """Whether the lease is live. Without it, a successor may have changed any case."""
        return monotonic() < self.lease_until

    @contextmanager
    def cases_leaving(self) -> Iterator[None]:
        """Marks a move, during which cases that were read as this engine's may be another's."""
        self.moving, self.moves_begun = True, self.moves_begun + 1
        try:
            yield
        finally:
            self.moving = False
