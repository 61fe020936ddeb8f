"""Allocates a task's items in batches, so that a burst needs one read and one write of the counts.

A task has one batch under way at a time, or two would find the same person to be next. The rules
that rank people are in `allocation.py`.
"""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from sqlalchemy import Connection

from marina.core.caching import cached
from marina.store.worklist import (
    AllocationCount,
    count_allocations,
    lock_allocations,
    queue_lengths,
    read_allocation_counts,
)
from marina_router.routing.router import Tenant
from marina_router.services.resourcing.allocation import BY_COUNTS, RANDOM, choose


@dataclass(slots=True)
class _Request:
    candidates: Sequence[str]
    holder: asyncio.Future[str] = field(default_factory=asyncio.Future)
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class TaskAllocator:
    def __init__(self, tenant: Tenant, specification_id: int, task: str, name: str) -> None:
        self._tenant, self._task, self._name = tenant, (specification_id, task), name
        self._waiting: deque[_Request] = deque()
        self._worker: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def choosing(self, candidates: Sequence[str]) -> AsyncIterator[str]:
        """Yields the holder who is next. The caller assigns the item within the block."""
        self._waiting.append(request := _Request(candidates))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._serve())
        try:
            yield await request.holder
        finally:
            request.ended.set()

    async def _serve(self) -> None:
        by_counts = self._name in BY_COUNTS
        while self._waiting:
            batch: list[_Request] = []
            try:
                holders = await (self._by_counts if by_counts else self._by_queues)(batch)
            except Exception as error:
                self._gather(batch)
                for request in (one for one in batch if not one.holder.done()):
                    request.holder.set_exception(error)
                continue
            for request, holder in zip(batch, holders, strict=True):
                if not request.holder.done():
                    request.holder.set_result(holder)
            if not by_counts and self._name != RANDOM:  # the next batch must see these in queues
                for request in batch:
                    await request.ended.wait()

    def _gather(self, batch: list[_Request]) -> None:
        """Fills a batch. That is done after its reads, so that it has all who came meanwhile.

        On SQLite this runs in another thread than `choosing`, which only appends.
        """
        batch += [self._waiting.popleft() for _ in range(len(self._waiting))]

    async def _by_counts(self, batch: list[_Request]) -> list[str]:
        return await self._tenant.router.database.write(self._take_turns, batch)

    def _take_turns(self, connection: Connection, batch: list[_Request]) -> list[str]:
        """Reads and raises the counts in one transaction, since other routers allocate too."""
        which, holders = (self._tenant.id, *self._task), []
        lock_allocations(connection, self._task[0])
        turns = read_allocation_counts(connection, *which)
        self._gather(batch)
        latest = max((one.last_at for one in turns.values()), default=0)
        for place, request in enumerate(batch, latest + 1):
            holders.append(holder := choose(self._name, request.candidates, turns, {}))
            before = turns.get(holder, AllocationCount())
            turns[holder] = before._replace(times=before.times + 1, last_at=place)
        added = {one: AllocationCount(n, turns[one].last_at) for one, n in Counter(holders).items()}
        count_allocations(connection, *which, added)
        return holders

    async def _by_queues(self, batch: list[_Request]) -> list[str]:
        queues = Counter({} if self._name == RANDOM else await self._tenant.read(queue_lengths))
        holders = []
        self._gather(batch)
        for request in batch:
            holders.append(holder := choose(self._name, request.candidates, {}, queues))
            queues[holder] += 1
        return holders


@cached
def allocator_for(tenant: Tenant, specification_id: int, task: str, name: str) -> TaskAllocator:
    return TaskAllocator(tenant, specification_id, task, name)
