"""Ends the sessions of frozen processes that PostgreSQL's own timeouts do not reach.

A client that stops between preparing a statement and running it counts as active, not as idle in
its transaction. So it would keep its locks until it goes on. Whoever waits long looks for these.
"""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Iterator

import asyncpg

from marina.runtime.background import BackgroundTasks
from marina.store.database import DatabaseUnavailable

STALLED_SECONDS = 5
_CHECK_SECONDS = 1.0
_END_STALLED = f"""
SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
WHERE datname = current_database() AND usename = current_user
  AND state = 'active' AND wait_event = 'ClientRead' AND query NOT ILIKE 'COPY%'
  AND query_start < clock_timestamp() - interval '{STALLED_SECONDS} s'
  AND pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM pg_locks WHERE NOT granted)
"""
log = logging.getLogger(__name__)


class StallWatch:
    def __init__(self, connect: Callable[[], Awaitable["asyncpg.Connection"]]) -> None:
        """Takes a way to connect beside the pool, which those who wait may have used up."""
        self._connect = connect
        self._overdue: set[object] = set()
        self._checking = BackgroundTasks()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Looks for stalled sessions for as long as the work inside is overdue."""
        work = object()
        timer = asyncio.get_running_loop().call_later(STALLED_SECONDS, self._on_overdue, work)
        try:
            yield
        finally:
            timer.cancel()
            self._overdue.discard(work)

    async def close(self) -> None:
        await self._checking.cancel()

    def _on_overdue(self, work: object) -> None:
        self._overdue.add(work)
        if not self._checking:
            self._checking.start(self._check())

    async def _check(self) -> None:
        while self._overdue:
            # Those who wait report an outage themselves.
            with contextlib.suppress(
                DatabaseUnavailable, OSError, asyncpg.PostgresError, asyncpg.InterfaceError
            ):
                await self._end_stalled()
            await asyncio.sleep(_CHECK_SECONDS)

    async def _end_stalled(self) -> None:
        connection = await self._connect()
        try:
            if ended := await connection.fetchval(_END_STALLED, timeout=STALLED_SECONDS):
                log.warning("%s stalled database sessions held locks, and are ended", ended)
        finally:
            connection.terminate()
