"""Group commit: whatever is waiting goes into the next commit, and there is no timer."""

import asyncio
from collections.abc import Sequence

from store.commits import Channel, Contested, Rejected, Write, merge


class Pending:
    """Writes that stand or fall together, and what to do when that is known."""

    __slots__ = ("writes",)

    def __init__(self, writes: Sequence[Write] = ()) -> None:
        self.writes = writes

    def is_void(self) -> bool:
        """Whether it builds on writes that were rejected."""
        return False

    def committed(self) -> None:
        pass

    def rejected(self, contested: bool) -> None:
        raise Rejected("the engine's own bookkeeping")


class _Barrier(Pending):
    def __init__(self) -> None:
        super().__init__()
        self.passed: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def committed(self) -> None:
        if not self.passed.done():
            self.passed.set_result(None)


class Committer:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._waiting: list[Pending] = []
        self._has_work = asyncio.Event()
        self._failure: Exception | None = None

    def submit(self, pending: Pending) -> None:
        if not self._waiting:
            self._has_work.set()
        self._waiting.append(pending)

    async def barrier(self) -> None:
        """Returns when the database shows all that was submitted before."""
        self.submit(barrier := _Barrier())
        await barrier.passed

    def fail(self, error: Exception) -> None:
        """End the epoch, because a write made elsewhere has an unknown outcome."""
        self._failure = error
        self._has_work.set()

    async def run(self) -> None:
        """Ends only by raising. Memory may then be ahead of the database, so the epoch must end."""
        while True:
            await self._has_work.wait()
            self._has_work.clear()
            if self._failure:
                raise self._failure
            group, self._waiting = self._waiting, []
            await self._commit(group)

    async def _commit(self, group: list[Pending]) -> None:
        sound = []
        for pending in group:
            if pending.is_void():
                pending.rejected(contested=False)
            else:
                sound.append(pending)
        try:
            if batch := merge([pending.writes for pending in sound]):
                await self._channel.commit(batch)
        except Rejected as error:
            # Surely not committed. Halving finds the loser, which is dropped alone.
            if len(sound) == 1:
                sound[0].rejected(isinstance(error, Contested))
            else:
                await self._commit(sound[: len(sound) // 2])
                await self._commit(sound[len(sound) // 2 :])
        else:
            for pending in sound:
                pending.committed()
