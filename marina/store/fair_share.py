"""Keeps one tenant from taking all of a process's connections to the database."""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar

from sqlalchemy import Connection

from marina.store.commits import CommitChannel
from marina.store.database import Database, Result

# Fewer than SQLite's four readers, and together fewer than PostgreSQL's eight connections.
_READS_AT_ONCE, _WRITES_AT_ONCE = 3, 4

# Whose queries these are. Callers who are not yet known all count as tenant 0.
current_tenant: ContextVar[int] = ContextVar("current_tenant", default=0)


class FairShareDatabase(Database):
    """Limits each tenant's concurrent queries. The rest wait here, in no other tenant's way."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._shares: dict[tuple[int, bool], asyncio.Semaphore] = {}

    async def _run(
        self, query: Callable[[Connection], Result], writes: bool, atomic: bool
    ) -> Result:
        key = (current_tenant.get(), writes)
        if key not in self._shares:
            self._shares[key] = asyncio.Semaphore(_WRITES_AT_ONCE if writes else _READS_AT_ONCE)
        async with self._shares[key]:
            return await self._database._run(query, writes, atomic)

    async def channel(self, engine_id: int, epoch: int) -> CommitChannel:
        return await self._database.channel(engine_id, epoch)

    async def close(self) -> None:
        await self._database.close()
