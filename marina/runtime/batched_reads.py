"""Joins concurrent reads of single cases into one query."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from itertools import islice
from typing import Generic, TypeVar

Found = TypeVar("Found")

_MOST_KEYS = 100


class BatchedReads(Generic[Found]):
    """A read starts at once if none is under way. Those that come meanwhile share the next query.

    Nobody gets the result of a query that began before they asked.
    """

    def __init__(self, read: Callable[[list[int]], Awaitable[Mapping[int, Found]]]) -> None:
        self._read = read
        self._waiting: dict[asyncio.Future[Found | None], int] = {}
        self._reader: asyncio.Task[None] | None = None

    async def get(self, key: int) -> Found | None:
        answer: asyncio.Future[Found | None] = asyncio.get_running_loop().create_future()
        self._waiting[answer] = key
        if self._reader is None or self._reader.done():
            self._reader = asyncio.create_task(self._read_all())
        try:
            return await answer
        finally:
            self._waiting.pop(answer, None)

    async def _read_all(self) -> None:
        while self._waiting:
            batch = dict(islice(self._waiting.items(), _MOST_KEYS))
            for answer in batch:
                del self._waiting[answer]
            try:
                found = await self._read(list(batch.values()))
            except Exception as error:
                for answer in (one for one in batch if not one.done()):
                    answer.set_exception(error)
            else:
                for answer in (one for one in batch if not one.done()):
                    answer.set_result(found.get(batch[answer]))
