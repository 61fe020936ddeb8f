"""Group commit: whatever is waiting goes into the next commit.

A commit costs about as much CPU as five commands. So while many callers are at work, a small group
waits a millisecond for more. A few callers never wait, since they could not fill it.
"""

import asyncio
import logging
from collections.abc import Sequence
from time import monotonic

from marina.store.commits import CommitChannel, ConstraintConflict, RowRejected, Write, merge
from marina.store.database import DiskFull

_DISK_FULL_SECONDS = 60  # for which that is reported, unless a commit succeeds first
_GATHER_SECONDS = 0.001
_FULL_GROUP = 16
_BUSY_GROUP = 4  # from this mean size of the latest groups on, a small one waits
_SMOOTHING = 0.25
log = logging.getLogger(__name__)


class PendingWrites:
    """Writes that stand or fall together, and what to do when that is known."""

    __slots__ = ("writes",)

    def __init__(self, writes: Sequence[Write] = ()) -> None:
        self.writes = writes

    def is_void(self) -> bool:
        """Whether it builds on writes that were rejected."""
        return False

    def committed(self) -> None:
        pass

    def rejected(self, conflict: bool) -> None:
        raise RowRejected("the engine's own bookkeeping")

    def found_disk_full(self) -> bool:
        """Handles a commit that wrote nothing. Returns whether to retry with the next one."""
        if not self.writes:
            self.committed()
        return bool(self.writes)


class _Barrier(PendingWrites):
    def __init__(self) -> None:
        super().__init__()
        self.passed: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def committed(self) -> None:
        if not self.passed.done():
            self.passed.set_result(None)


class Committer:
    def __init__(self, channel: CommitChannel) -> None:
        self._channel = channel
        self._waiting: list[PendingWrites] = []
        self._has_work = asyncio.Event()
        self._failure: Exception | None = None
        self._disk_full_until = 0.0
        self._mean_group = 0.0
        self.postponed: list[PendingWrites] = []  # the engine's own, which found the disk full

    def is_disk_full(self) -> bool:
        return monotonic() < self._disk_full_until

    def try_postponed(self) -> None:
        if self.postponed:
            self._has_work.set()

    def submit(self, pending: PendingWrites) -> None:
        if not self._waiting:
            self._has_work.set()
        self._waiting.append(pending)

    async def barrier(self) -> None:
        """Waits until the database shows all that was submitted before."""
        self.submit(barrier := _Barrier())
        await barrier.passed

    def fail(self, error: Exception) -> None:
        """End the epoch, because a write made elsewhere has an unknown outcome."""
        self._failure = error
        self._has_work.set()

    async def run(self) -> None:
        """Commits group after group until it raises.

        Memory may then be ahead, so the epoch must end.
        """
        while True:
            await self._has_work.wait()
            if self._mean_group >= _BUSY_GROUP and len(self._waiting) < _FULL_GROUP:
                await asyncio.sleep(_GATHER_SECONDS)
            self._has_work.clear()
            if self._failure:
                raise self._failure
            group, self._waiting = self._waiting, []
            self._mean_group += _SMOOTHING * (min(len(group), _FULL_GROUP) - self._mean_group)
            if self.postponed:
                group, self.postponed = self.postponed + group, []
            await self._commit(group)

    async def _commit(self, group: list[PendingWrites]) -> None:
        sound = []
        for pending in group:
            if pending.is_void():
                pending.rejected(conflict=False)
            else:
                sound.append(pending)
        try:
            if batch := merge([pending.writes for pending in sound]):
                if self.postponed:  # by the first half of this group, and order matters
                    raise DiskFull
                await self._channel.commit(batch)
                self._disk_full_until = 0.0
        except DiskFull:
            if not self.is_disk_full():
                log.error("the database's disk is full, so this engine only reads")
            self._disk_full_until = monotonic() + _DISK_FULL_SECONDS
            self.postponed += [pending for pending in sound if pending.found_disk_full()]
        except RowRejected as error:
            # Surely not committed. Halving finds the loser, which is dropped alone.
            if len(sound) == 1:
                sound[0].rejected(isinstance(error, ConstraintConflict))
            else:
                await self._commit(sound[: len(sound) // 2])
                await self._commit(sound[len(sound) // 2 :])
        else:
            for pending in sound:
                pending.committed()
