"""Counts the bytes that a process holds for a tenant, and makes further work wait for room.

A `Share` is what one tenant may hold for one purpose. A `Hold` is the part of it that one piece of
work has: a request, a delivery or a step. Sizes are those of the encoded data.

Two rules keep waiting from ever lasting for good:

- A hold never waits for its first `SMALL` bytes, so ordinary calls pass a flood of large ones.
- One hold at a time may overdraw the share. So work that is larger than the share still runs, and
  holds that each have a part and want more cannot block each other. Work that waits for its parts
  lends them that right, one part at a time.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec

from marina.core.caching import cached
from marina.core.model import Specification
from marina.runtime.tuning import note_freed

MB = 1024 * 1024
SMALL = 64 * 1024

Found = TypeVar("Found")
_encode = msgspec.msgpack.Encoder().encode


def size_of(value: object) -> int:
    return len(_encode(value))


@cached
def initial_bytes(model: Specification) -> int:
    """Returns the size of the initial values that a model gives to a case."""
    variables = (one for net in model.nets.values() for one in net.variables.values())
    return sum(len(one.initial_value or "") for one in variables)


class Share:
    __slots__ = ("_overdrawing", "_waiting", "limit", "peak", "used")

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.used = self.peak = 0
        self._overdrawing: list[Hold] = []  # each is a part of the one before
        self._waiting: dict[asyncio.Future[None], tuple[Hold, int]] = {}

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def is_full(self) -> bool:
        return self.used > self.limit

    def _admits(self, hold: "Hold", size: int) -> bool:
        chain = self._overdrawing
        if self.used + size <= self.limit or (chain and chain[-1] is hold):
            return True
        if chain and not (hold.is_part_of(chain[-1]) or chain[-1].is_part_of(hold)):
            return False
        if hold not in chain:
            chain.insert(sum(map(hold.is_part_of, chain)), hold)
        return True

    def _freed(self, hold: "Hold") -> None:
        if hold in self._overdrawing and (hold.size <= SMALL or self.used <= self.limit):
            self._overdrawing.remove(hold)
        for granted, (waiter, size) in list(self._waiting.items()):
            if not granted.done() and waiter.try_take(size):
                granted.set_result(None)


class Hold:
    __slots__ = ("_closed", "_parts", "_whole", "share", "size")

    def __init__(self, share: Share, whole: "Hold | None" = None) -> None:
        """Opens an empty hold. `whole` is that of the work that waits for this part of it."""
        self.share = share
        self.size = 0
        self._whole = whole
        self._closed: bool = whole._closed if whole else False
        self._parts: set[Hold] | None = None
        if whole and not self._closed:
            whole._parts = whole._parts or set()
            whole._parts.add(self)

    def is_part_of(self, other: "Hold") -> bool:
        return self._whole is not None and (self._whole is other or self._whole.is_part_of(other))

    def add(self, size: int) -> None:
        """Counts what is in memory already, or with a negative size gives it back."""
        if self._closed:  # a task has outlived the work that started it
            return
        share = self.share
        self.size += size
        share.used += size
        if share.used > share.peak:
            share.peak = share.used
        if size <= 0 and (share._waiting or share._overdrawing):
            share._freed(self)
        if size < -SMALL:
            note_freed(-size)

    def resize(self, size: int) -> None:
        self.add(size - self.size)

    def close(self) -> None:
        """Gives back all its bytes and those of its parts, which a cut-off stream leaves open."""
        while self._parts:
            self._parts.pop().close()
        if self._whole and self._whole._parts:
            self._whole._parts.discard(self)
        self.add(-self.size)
        self._closed = True

    def try_take(self, size: int) -> bool:
        free = size <= 0 or self.size + size <= SMALL or self._closed
        if taken := free or self.share._admits(self, size):
            self.add(size)
        return taken

    async def take(self, size: int) -> None:
        """Waits until the share has room."""
        if self.try_take(size):
            return
        granted = asyncio.get_running_loop().create_future()
        self.share._waiting[granted] = (self, size)
        try:
            await granted
        finally:
            del self.share._waiting[granted]

    async def read(
        self, read: Callable[[], Awaitable[Found]], size: Callable[[Found], int] = size_of
    ) -> Found:
        """Reads something of unknown size. Without room it is dropped, and read again later."""
        found = await read()
        if self.try_take(needed := size(found)):
            return found
        del found
        await self.take(needed)
        found = await read()
        self.add(size(found) - needed)
        return found


class Shares(dict[int, Share]):
    """One `Share` per tenant, made on first use."""

    def __init__(self, limit: int) -> None:
        self._limit = limit

    def __missing__(self, tenant_id: int) -> Share:
        return self.setdefault(tenant_id, Share(self._limit))
