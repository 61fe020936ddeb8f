"""Serves tenants in turn, so that a flood from one leaves another's wait short."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from time import monotonic
from typing import Generic, TypeVar

Job = TypeVar("Job")
# After this long, the sockets and the commit get their turn.
_SLICE_SECONDS = 0.004


class FairQueue(Generic[Job]):
    def __init__(self, work: Callable[[Job], None]) -> None:
        self._work = work
        self._queues: dict[int, deque[Job]] = {}
        self._loop = asyncio.get_running_loop()
        self._scheduled = False

    def add(self, tenant_id: int, job: Job) -> None:
        self._queue(tenant_id).append(job)

    def add_first(self, tenant_id: int, jobs: Iterable[Job]) -> None:
        for job in reversed(list(jobs)):
            self._queue(tenant_id).appendleft(job)

    def lengths(self) -> dict[int, int]:
        return {tenant_id: len(queue) for tenant_id, queue in self._queues.items()}

    def clear(self) -> None:
        self._queues.clear()

    def _queue(self, tenant_id: int) -> deque[Job]:
        if not self._scheduled:
            self._scheduled = True
            self._loop.call_soon(self._serve)
        return self._queues.get(tenant_id) or self._queues.setdefault(tenant_id, deque())

    def _serve(self) -> None:
        queues, until = self._queues, monotonic() + _SLICE_SECONDS
        try:
            while queues and monotonic() < until:
                tenant_id = next(iter(queues))
                queue = queues.pop(tenant_id)
                job = queue.popleft()
                if queue:
                    queues[tenant_id] = queue
                self._work(job)
        finally:
            self._scheduled = bool(queues)
            if queues:
                self._loop.call_soon(self._serve)
