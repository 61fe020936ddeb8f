"""What the parts of an engine share during one epoch."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import monotonic

from engine_api.link import Link
from engine_api.running import Background
from engine_node.committer import Committer
from engine_node.crash_marks import CrashMarks
from engine_node.directory import Directory
from engine_node.memory import EngineShares
from engine_node.storage import StorageMeter
from sandbox import Sandbox
from store.database import Database
from store.fleet import Claim
from store.models import Models
from store.shares import SharedFairly


@dataclass(slots=True, eq=False)
class Context:
    engine_id: int
    claim: Claim
    database: Database
    sandbox: Sandbox
    models: Models
    committer: Committer
    directory: Directory
    marks: CrashMarks
    background: Background = field(default_factory=Background)
    routers: list[Link] = field(default_factory=list)
    lease_until: float = 0.0
    moving: bool = False
    moves_begun: int = 0
    shares: EngineShares = field(default_factory=EngineShares)
    tenant_database: Database = field(init=False)  # for the reads of `current_tenant`
    storage: StorageMeter = field(init=False)

    def __post_init__(self) -> None:
        self.storage = StorageMeter(self.database)
        self.tenant_database = SharedFairly(self.database)

    def holds_lease(self) -> bool:
        """Without it, a successor may have changed what this engine remembers."""
        return monotonic() < self.lease_until

    @contextmanager
    def cases_leaving(self) -> Iterator[None]:
        """Meanwhile, what the database says is here may already be another engine's."""
        self.moving, self.moves_begun = True, self.moves_begun + 1
        try:
            yield
        finally:
            self.moving = False
