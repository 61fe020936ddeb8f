"""What a router remembers of its tenants."""

import asyncio
from asyncio import Semaphore
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic
from typing import Generic, Protocol, TypeVar

from sqlalchemy import Connection

from marina.runtime.batched_reads import BatchedReads
from marina.runtime.retry import with_retries
from marina.store.cases import Place
from marina.store.database import Database
from marina.store.specifications import SpecificationRecord, list_specifications
from marina.store.tenants import TenantRecord, changes_since, find_tenant, read_tenant
from marina_router.routing.memory import TenantShares

# Commands under way per tenant. More make larger commits, and longer waits for everyone else.
_CALLS_ALONE, _CALLS_AMONG_OTHERS = 512, 32
_OTHERS_SECONDS = 5.0
_LISTS_UNDER_WAY = 2


@dataclass(slots=True, eq=False)
class Traffic:
    """A tenant's case numbers, limits and counters at this router. They outlive a revision."""

    numbers: deque[int] = field(default_factory=deque)  # case numbers reserved for this router
    block_size: int = 1
    block_taken_at: float = 0.0
    numbers_checked_at: float = 0.0  # when none of them was that of an erased case
    reserving: asyncio.Task[None] | None = None
    place_reads: BatchedReads[Place] | None = None
    # A flood waits here, where it costs the other tenants nothing.
    calls_alone: Semaphore = field(default_factory=lambda: Semaphore(_CALLS_ALONE))
    calls_among_others: Semaphore = field(default_factory=lambda: Semaphore(_CALLS_AMONG_OTHERS))
    lists: Semaphore = field(default_factory=lambda: Semaphore(_LISTS_UNDER_WAY))
    attached_lists: Semaphore = field(default_factory=lambda: Semaphore(_LISTS_UNDER_WAY))
    hashing: asyncio.Lock = field(default_factory=asyncio.Lock)
    shares: TenantShares = field(default_factory=TenantShares)
    open_calls: int = 0
    tokens: float = float("inf")
    tokens_at: float = field(default_factory=monotonic)
    full_until: float = 0.0  # a launch has just been refused for a quota
    repeats_until: float = 0.0  # an idempotency key has just been repeated


class Revision(Protocol):
    """What the cache needs to know of the tenants that it holds."""

    id: int
    record: TenantRecord
    traffic: Traffic


Cached = TypeVar("Cached", bound=Revision)


class TenantCache(Generic[Cached]):
    """Loads tenants by id or name, and forgets each as soon as it has changed."""

    def __init__(
        self,
        database: Database,
        build: Callable[[TenantRecord, list[SpecificationRecord], Traffic], Cached],
    ) -> None:
        self._build = build
        self.seen = 0
        self.traffic: dict[int, Traffic] = {}
        self._database = database
        self._known: dict[int | str, Cached] = {}
        self._loading: dict[int | str, asyncio.Task[Cached | None]] = {}
        self._revisions: dict[int, int] = {}
        self._last_caller = 0
        self._others_until = 0.0

    def call_limit(self, tenant: Cached) -> Semaphore:
        if tenant.id != self._last_caller:
            self._others_until = monotonic() + _OTHERS_SECONDS if self._last_caller else 0
            self._last_caller = tenant.id
        alone = monotonic() > self._others_until
        return tenant.traffic.calls_alone if alone else tenant.traffic.calls_among_others

    def cached(self, key: int | str) -> Cached | None:
        return self._known.get(key)

    async def get(self, key: int | str, revision: int = 0) -> Cached | None:
        """Get a tenant by id or name, at `revision` or later."""
        while (tenant := self._known.get(key)) is None or tenant.record.revision < revision:
            shared = key in self._loading
            if not shared:
                self._loading[key] = asyncio.create_task(self._load(key))
            # A miss counts only if it was read after this call began.
            if await asyncio.shield(self._loading[key]) is None and not shared:
                return None
        return tenant

    async def _load(self, key: int | str) -> Cached | None:
        try:
            found = await with_retries(lambda: self._database.read(_read, key))
        finally:
            del self._loading[key]
        if found is None:
            return None
        record, loaded = found
        tenant = self._build(record, loaded, self.traffic.setdefault(record.id, Traffic()))
        if record.revision >= self._revisions.get(record.id, 0):
            self._revisions[record.id] = record.revision
            self._known[record.id] = tenant
            if record.state != "removed":
                self._known[record.name] = tenant
        return tenant

    async def refresh(self, database: Database) -> bool:
        """Forget the tenants that have changed. Returns whether anything in the deployment has."""
        revision, changed = await database.read(changes_since, self.seen)
        for tenant_id, newest in changed.items():
            self._revisions[tenant_id] = max(newest, self._revisions.get(tenant_id, 0))
        if changed:
            self._known = {
                key: tenant
                for key, tenant in self._known.items()
                if tenant.record.revision >= self._revisions[tenant.id]
            }
        moved_on, self.seen = revision > self.seen, max(revision, self.seen)
        return moved_on


def _read(
    connection: Connection, key: int | str
) -> tuple[TenantRecord, list[SpecificationRecord]] | None:
    record = find_tenant(connection, key) if isinstance(key, str) else read_tenant(connection, key)
    return (record, list_specifications(connection, record.id)) if record else None
