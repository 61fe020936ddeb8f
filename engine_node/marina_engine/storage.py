"""Counts the bytes that an engine stores for each tenant, and holds tenants to their quota.

The counts go to the database apart from the commits, where every engine would want the same row.
So an engine that is killed leaves the last moment uncounted, and a quota can be passed by as much.
"""

import asyncio
import contextlib
from collections import defaultdict

from marina.core.automation.codelets import CODELET
from marina.core.items import ENGINE
from marina.protocol.messages import Apply
from marina.runtime.background import wait_for_event
from marina.runtime.batched_reads import BatchedReads
from marina.store.database import Database, DiskFull
from marina.store.storage import add_bytes, read_storage, storage_full
from marina.store.tenants import TenantRecord

_SAVE_SECONDS = 1.0
_SAVE_BYTES = 4 * 1024 * 1024  # so much is saved at once, for the other engines to see
_FOR_OPEN_CASES = 1.1  # of the quota


class StorageMeter:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._used: dict[int, int] = {}  # as the database last gave it
        self._unsaved: defaultdict[int, int] = defaultdict(int)
        self._totals = BatchedReads(self._read)
        self._syncing = asyncio.Lock()  # or a total could include what still counts as unsaved
        self._save_now = asyncio.Event()
        self._saving: asyncio.Task[None] | None = None

    async def load(self) -> None:
        self._used = await self._database.read(read_storage)

    def count(self, tenant_id: int, size: int) -> None:
        self._unsaved[tenant_id] = unsaved = self._unsaved[tenant_id] + size
        if unsaved > _SAVE_BYTES:
            self._save_now.set()

    def may_stop(self, tenant: TenantRecord, call: Apply) -> bool:
        """Whether the quota stands in a command's way, by a total that may be out of date."""
        share = 1 if call.specification_id else _FOR_OPEN_CASES
        return self._total(tenant.id) >= tenant.settings.quotas.storage_bytes * share

    async def refresh(self, tenant_id: int) -> None:
        """Reads a tenant's total again, since an erasure frees room without the engine."""
        await self._totals.get(tenant_id)

    def check(self, tenant: TenantRecord, call: Apply) -> str:
        """Refuses a command that may not run. Returns the reason if only loops must stop."""
        if not self.may_stop(tenant, call):
            return ""
        refusal = storage_full(self._total(tenant.id), tenant.settings.quotas.storage_bytes)
        # Timers and codelets have nobody to try again, and without loops their work is finite.
        passes = call.actor in (ENGINE, CODELET) or call.command.passes_quota
        if passes and not call.specification_id:
            return refusal.message
        raise refusal

    def _total(self, tenant_id: int) -> int:
        return self._used.get(tenant_id, 0) + self._unsaved.get(tenant_id, 0)

    async def _read(self, tenant_ids: list[int]) -> dict[int, int]:
        async with self._syncing:
            self._used |= (found := await self._database.read(read_storage, tenant_ids))
        return found

    async def run(self) -> None:
        while True:
            await wait_for_event(self._save_now, _SAVE_SECONDS)
            self._save_now.clear()
            with contextlib.suppress(DiskFull):
                await self.save()

    async def save(self) -> None:
        """Stores the counts. The write outlasts a cancelled caller, so each byte counts once."""
        if self._saving and not self._saving.done():
            await asyncio.shield(self._saving)
        self._saving = asyncio.create_task(self._write())
        await asyncio.shield(self._saving)

    async def _write(self) -> None:
        if not (saving := dict(self._unsaved)):
            return
        async with self._syncing:
            self._used |= await self._database.write_statement(add_bytes, saving)
            for tenant_id, size in saving.items():
                self._unsaved[tenant_id] -= size
                if not self._unsaved[tenant_id]:
                    del self._unsaved[tenant_id]
