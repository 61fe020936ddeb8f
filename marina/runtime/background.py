"""The clock, and background work, as engines and routers both use them."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Coroutine
from typing import Any

log = logging.getLogger(__name__)


def now_ms() -> int:
    return time.time_ns() // 1_000_000


async def wait_for_event(event: asyncio.Event, seconds: float) -> bool:
    """Waits until the event is set, or for `seconds` at most. Returns whether it is set."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):  # `asyncio.wait_for` can swallow a cancel
            await event.wait()
    return event.is_set()


class BackgroundTasks:
    """Tasks that nobody awaits. Unlike in a task group, one that fails does not end the others."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._tasks)

    def start(self, work: Coroutine[Any, Any, Any]) -> None:
        task = asyncio.get_running_loop().create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("background work failed", exc_info=error)

    async def cancel(self) -> None:
        while tasks := [task for task in self._tasks if not task.done()]:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=1)
