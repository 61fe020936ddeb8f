"""Shares the workers' cores among an engine's tenants, and batches short calls.

The tenant that has used the least goes next. Within a tenant the oldest case goes first, and
within a case the task with the longest way ahead of it.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count
from time import monotonic

from marina.core.items import Item
from marina.runtime.background import BackgroundTasks
from marina_engine.automation.calls import (
    CallResult,
    CodeletCall,
    ResourceDemand,
    WorkerLost,
    Workers,
)
from marina_engine.automation.jobs import GONE, CodeletAttempt, ReadItem

_BATCH_SECONDS = 0.02
_BATCH_CALLS = 200
_BATCH_BYTES = 1_000_000
# A running codelet is not interrupted, so a tenant with none running may exceed the cores.
_SPARE_CORES = 4

Ended = Callable[[list[tuple[CodeletAttempt, CallResult]]], None]


@dataclass(slots=True, eq=False)
class _Share:
    used: float  # core seconds
    cores: int = 0
    queue: list[tuple[int, float, int, CodeletAttempt]] = field(default_factory=list)

    def first(self) -> CodeletAttempt | None:
        while self.queue and self.queue[0][-1].dropped:
            heappop(self.queue)
        return self.queue[0][-1] if self.queue else None

    def claim(self) -> tuple[int, float]:
        return self.cores, self.used

    def is_urgent(self) -> bool:
        return not self.cores and self.queue[0][-1].setup.options.cores == 1


class FairShare:
    def __init__(
        self, workers: Workers, background: BackgroundTasks, ended: Ended, read: ReadItem
    ) -> None:
        self._read = read
        self._workers, self._background, self._ended = workers, background, ended
        self._pools: dict[str, dict[int, _Share]] = {}
        self._busy: Counter[str] = Counter()
        self._order = count()
        self._scheduled = False
        self._closed = False

    def add(self, job: CodeletAttempt) -> None:
        shares = self._pools.setdefault(job.setup.options.pool, {})
        share = shares.get(job.address.tenant_id)
        if share is None:
            least = min((other.used for other in shares.values()), default=0.0)
            share = shares[job.address.tenant_id] = _Share(least)
        heappush(share.queue, (job.address.number, -job.rank, next(self._order), job))
        self.schedule()

    def close(self) -> None:
        self._closed = True

    def schedule(self) -> None:
        if not self._scheduled:
            self._scheduled = True
            asyncio.get_running_loop().call_soon(self._dispatch)

    def _dispatch(self) -> None:
        self._scheduled = False
        for pool, shares in list(self._pools.items()):
            while not self._closed and self._start_next(pool, shares):
                pass
            if not shares:
                del self._pools[pool]

    def _start_next(self, pool: str, shares: dict[int, _Share]) -> bool:
        for tenant_id in [id for id, one in shares.items() if not (one.first() or one.cores)]:
            del shares[tenant_id]
        waiting = sorted((one for one in shares.values() if one.queue), key=_Share.claim)
        # Cores are saved up for the first, so of the others only the urgent may pass it.
        entitled = waiting[:1] + [one for one in waiting[1:] if one.is_urgent()]
        return any(self._start(pool, share) for share in entitled)

    def _start(self, pool: str, share: _Share) -> bool:
        first, urgent = share.queue[0][-1], share.is_urgent()
        nodes = self._workers.pools().get(pool, [])
        cores, free = first.setup.options.cores, sum(nodes) - self._busy[pool]
        if cores > max(nodes, default=0):
            self._ended([(heappop(share.queue)[-1], CallResult(failure=_no_node(pool, cores)))])
            return True
        if cores > free + urgent * _SPARE_CORES:
            return False
        batch = _take(share, first, -(-len(share.queue) // max(1, free)))
        share.cores += cores
        self._busy[pool] += cores
        self._background.start(self._run(share, batch, ResourceDemand(pool, cores, urgent)))
        return True

    async def _run(
        self, share: _Share, batch: list[CodeletAttempt], demand: ResourceDemand
    ) -> None:
        started = monotonic()
        if len(batch) == 1:
            batch[0].running = asyncio.current_task()
        try:
            live = [job for job in batch if not job.dropped]
            results = await self._call(live, demand) if live else []
        finally:
            batch[0].running = None
            share.cores -= demand.cores
            share.used += demand.cores * (monotonic() - started)
            self._busy[demand.pool] -= demand.cores
            self.schedule()
        for job in live[len(results) :]:
            self.add(job)
        self._ended(list(zip(live, results, strict=False)))

    async def _call(self, batch: list[CodeletAttempt], demand: ResourceDemand) -> list[CallResult]:
        calls = []
        for job in batch:
            if not (item := await self._read(job)):
                break
            calls.append(_call_of(job, item))
        if not calls:
            return [CallResult(failure=GONE)]
        try:
            return await self._workers.run(calls, demand)
        except WorkerLost as lost:
            if len(batch) == 1:
                return [
                    CallResult(failure=f"Its worker died, or was stopped at the timeout ({lost}).")
                ]
            for job in batch:  # to find the one that is to blame
                job.alone = True
            return []


def _take(share: _Share, first: CodeletAttempt, most: int) -> list[CodeletAttempt]:
    batch: list[CodeletAttempt] = []
    seconds = size = 0.0
    while len(batch) < min(most, _BATCH_CALLS) and (job := share.first()):
        known = None if job.alone else job.setup.measured.get(job.item.task)
        seconds += _BATCH_SECONDS if known is None else known
        size += job.size
        fits = seconds < _BATCH_SECONDS and size < _BATCH_BYTES
        if batch and not (fits and job.setup.options.cores == first.setup.options.cores):
            break
        batch.append(heappop(share.queue)[-1])
    return batch


def _call_of(job: CodeletAttempt, item: Item) -> CodeletCall:
    setup = job.setup
    return CodeletCall(
        setup.codelet,
        job.tenant,
        f"{job.address.number}{item.id}",
        item.failures + 1,
        item.data or "",
        setup.options.cores,
        setup.options.timeout,
        setup.declarations,
        job.zone,
        job.trace,
    )


def _no_node(pool: str, cores: int) -> str:
    where = f' of the pool "{pool}"' if pool else ""
    if cores > 1:
        return f"It asks for {cores} cores, and no node{where} has that many."
    return f"No node{where} is running. The operator adds one with marina node --pool NAME."
