"""Decides how many functions a worker runs, and how many items it fetches ahead of them."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import TypeVar

_AHEAD_SECONDS = 0.1  # it fetches ahead what it expects to begin within this time
_MOST_AHEAD = 7  # for each slot
_LONGEST_WAIT_SECONDS = 1.0  # then an item goes back, for other workers
_NEWEST_WEIGHT = 0.1

Result = TypeVar("Result")


class Slots:
    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self._free = asyncio.Semaphore(concurrency)
        self._waiting: dict[asyncio.Task[object], float] = {}  # since when
        self._is_closed = False
        self._mean_seconds = math.inf  # of recent functions

    def to_fetch(self, held: int) -> int:
        """Gives how many items to ask for, or 0 until there is room for a good batch."""
        each = _AHEAD_SECONDS / max(self._mean_seconds, _AHEAD_SECONDS / _MOST_AHEAD)
        ahead = round(each * self._concurrency) if each >= 1 else 0
        room = self._concurrency + ahead - held
        return room if room > ahead // 2 else 0

    def start(self, work: Callable[[], Awaitable[Result]]) -> asyncio.Task[Result]:
        """Does the work once a slot is free."""
        return asyncio.create_task(self._run(work))

    def close(self) -> None:
        """Cancels the work that waits for a slot, now and later."""
        self._is_closed = True
        self._cancel_waiting(math.inf)

    def _cancel_waiting(self, before: float) -> None:
        for task in [task for task, since in self._waiting.items() if since < before]:
            task.cancel()
            self._mean_seconds = _LONGEST_WAIT_SECONDS

    async def cancel_overdue(self) -> None:
        """Keeps cancelling work that waits behind functions which have turned out slow."""
        while True:
            await asyncio.sleep(_LONGEST_WAIT_SECONDS / 2)
            self._cancel_waiting(monotonic() - _LONGEST_WAIT_SECONDS / 2)

    async def _run(self, work: Callable[[], Awaitable[Result]]) -> Result:
        task = asyncio.current_task()
        assert task
        if self._is_closed and self._free.locked():
            raise asyncio.CancelledError
        self._waiting[task] = monotonic()
        try:
            await self._free.acquire()
        finally:
            del self._waiting[task]
        started = monotonic()
        try:
            return await work()
        finally:
            self._free.release()
            seconds, mean = monotonic() - started, self._mean_seconds
            is_first = mean == math.inf
            self._mean_seconds = seconds if is_first else mean + _NEWEST_WEIGHT * (seconds - mean)
