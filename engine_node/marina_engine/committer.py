"""Group commit: whatever is waiting goes into the next commit.

A commit costs about as much CPU as five commands. So while many callers are at work, a small group
waits a millisecond for more. A few callers never wait, since they could not fill it.

A tenant with much to write is isolated: what it has waiting is committed on a second connection,
and its later writes wait for that. Tenants share no rows, so only the order within each tenant
matters, and that holds because a tenant's writes are never under way on both connections.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing
from itertools import chain
from time import monotonic

from marina.runtime.background import wait_for_event
from marina.store.commits import CommitChannel, ConstraintConflict, RowRejected, Write, merge
from marina.store.database import DatabaseUnavailable, DiskFull

_DISK_FULL_SECONDS = 60  # for which that is reported, unless a commit succeeds first
_GATHER_SECONDS = 0.001
_FULL_GROUP = 16
_BUSY_GROUP = 4  # from this mean size of the latest groups on, a small one waits
_SMOOTHING = 0.25
_LONGEST_REST_SECONDS = 0.1
_IDLE_SECONDS = 1.0  # after which the second connection is closed
_ALL_TENANTS = 0
log = logging.getLogger(__name__)


class PendingWrites:
    """Writes that stand or fall together, and what to do when that is known."""

    __slots__ = ("writes",)

    def __init__(self, writes: Sequence[Write] = ()) -> None:
        self.writes = writes

    def by_tenant(self) -> "dict[int, PendingWrites]":
        """Splits it by tenant, whose id is the first value of every row."""
        found: dict[int, list[Write]] = {}
        for write in self.writes:
            found.setdefault(write[1][0], []).append(write)
        return {tenant_id: PendingWrites(writes) for tenant_id, writes in found.items()}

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
    def __init__(self, tenant_id: int) -> None:
        super().__init__()
        self._tenant_id = tenant_id
        self.passed: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def by_tenant(self) -> dict[int, PendingWrites]:
        return {self._tenant_id: self}

    def committed(self) -> None:
        if not self.passed.done():
            self.passed.set_result(None)


class Committer:
    def __init__(
        self, channel: CommitChannel, open_channel: Callable[[], Awaitable[CommitChannel]]
    ) -> None:
        self._channel = channel
        self._open_channel = open_channel
        self._to_isolate: set[int] = set()
        self._isolated: dict[int, list[PendingWrites]] = {}  # by tenant, in the order of turns
        self._has_large: set[int] = set()  # of those, in what has not had its turn
        self._has_isolated = asyncio.Event()
        self._isolated_commit = asyncio.Lock()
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

    def isolate(self, tenant_id: int) -> None:
        """Keeps what this tenant has submitted out of the commits of others."""
        self._to_isolate.add(tenant_id)

    async def barrier(self, tenant_id: int = _ALL_TENANTS) -> None:
        """Waits until the database shows all that was submitted before, or all of one tenant."""
        self.submit(barrier := _Barrier(tenant_id))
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
            if self._isolated or self._to_isolate:
                group = await self._without_isolated(group)
            if self.postponed:
                group, self.postponed = self.postponed + group, []
            await self._commit(group, self._channel)

    async def _without_isolated(self, group: list[PendingWrites]) -> list[PendingWrites]:
        """Queues the writes of isolated tenants, and returns the others."""
        parts = [part for pending in group for part in pending.by_tenant().items()]
        newcomers, self._to_isolate = self._to_isolate, set()
        if self.postponed or any(tenant_id == _ALL_TENANTS for tenant_id, _ in parts):
            return await self._end_isolation(group)  # these need one order for all
        self._has_large |= newcomers
        for tenant_id in newcomers:
            self._isolated.setdefault(tenant_id, [])
        others: list[PendingWrites] = []
        for tenant_id, pending in parts:
            self._isolated.get(tenant_id, others).append(pending)
        self._has_isolated.set()
        return others

    async def _end_isolation(self, group: list[PendingWrites]) -> list[PendingWrites]:
        """Waits for the second connection's commit, and returns all that is then waiting."""
        self._waiting[:0] = group
        async with self._isolated_commit:
            if self._failure:
                raise self._failure
            queues, self._isolated = self._isolated, {}
        group, self._waiting, self._has_large = self._waiting, [], set()
        return [*chain.from_iterable(queues.values()), *group]

    async def run_isolated(self) -> None:
        """Commits for isolated tenants in turn. After a failure it makes `run` raise."""
        while not self._failure:
            await self._has_isolated.wait()
            try:
                channel = await self._open_channel()
            except DatabaseUnavailable:  # such as a server with no connection to spare
                self._has_isolated.clear()
                await self.barrier()
                continue
            with closing(channel):
                while self._has_isolated.is_set() and not self._failure:
                    self._has_isolated.clear()
                    while self._isolated and not self._failure:
                        started = monotonic()
                        await self._commit_next_tenant(channel)
                        # Others get the locks for as long: on SQLite, all writers share one.
                        await asyncio.sleep(min(monotonic() - started, _LONGEST_REST_SECONDS))
                    await wait_for_event(self._has_isolated, _IDLE_SECONDS)

    async def _commit_next_tenant(self, channel: CommitChannel) -> None:
        async with self._isolated_commit:
            if (tenant_id := next(iter(self._isolated), None)) is None:
                return
            group, self._isolated[tenant_id] = self._isolated[tenant_id], []
            self._has_large.discard(tenant_id)
            try:
                await self._commit(group, channel)
            except Exception as error:  # noted before anyone else can have the lock
                return self.fail(error)
            later = self._isolated.pop(tenant_id)
            if tenant_id in self._has_large:
                self._isolated[tenant_id] = later
            elif later:
                self._waiting[:0] = later
                self._has_work.set()

    async def _commit(self, group: list[PendingWrites], channel: CommitChannel) -> None:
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
                await channel.commit(batch)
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
                await self._commit(sound[: len(sound) // 2], channel)
                await self._commit(sound[len(sound) // 2 :], channel)
        else:
            for pending in sound:
                pending.committed()
