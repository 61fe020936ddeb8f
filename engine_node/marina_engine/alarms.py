"""Wakes cases when something in them is due. The database holds the times, so none is lost."""

import asyncio
import math
from collections import Counter

from marina.core.commands import Wake
from marina.core.items import ENGINE
from marina.protocol.messages import Applied
from marina.runtime.background import now_ms, wait_for_event
from marina.store.cases import Address, next_alarms, unreported_deadlocks
from marina_engine.cases import Cases
from marina_engine.context import EpochContext

_PER_TENANT = 200
_LONGEST_SLEEP_MS = 5000  # the clock may be set meanwhile


class Alarms:
    def __init__(self, context: EpochContext, cases: Cases) -> None:
        self._context = context
        self._cases = cases
        self._earliest = math.inf
        self._changed = asyncio.Event()
        self._waking: set[Address] = set()
        self._by_tenant: Counter[int] = Counter()

    def set(self, due: int) -> None:
        if due < self._earliest:
            self._earliest = due
            self._changed.set()

    async def run(self) -> None:
        while True:
            self._earliest = now_ms() + _LONGEST_SLEEP_MS
            await self._wake_what_is_due()
            while (wait := self._earliest - now_ms()) > 0:
                self._changed.clear()
                await wait_for_event(self._changed, wait / 1000)

    async def report_deadlocks(self) -> None:
        """Wakes the deadlocked cases that lack an incident, which raises it."""
        read, engine_id = self._context.database.read, self._context.engine_id
        while found := await read(unreported_deadlocks, engine_id, _PER_TENANT):
            answers = await asyncio.gather(*(self._cases.run(one, ENGINE, Wake()) for one in found))
            if not any(isinstance(answer, Applied) for answer in answers):
                return

    async def _wake_what_is_due(self) -> None:
        # A tenant with many cases due at once waits for those, and holds up no other.
        busy = [tenant for tenant, count in self._by_tenant.items() if count >= _PER_TENANT // 2]
        limit = _PER_TENANT + sum(address.tenant_id not in busy for address in self._waking)
        alarms = await self._context.database.read(
            next_alarms, self._context.engine_id, busy, limit
        )
        now = now_ms()
        for due, address in alarms:
            if due > now:
                return self.set(due)
            if address not in self._waking:
                self._waking.add(address)
                self._by_tenant[address.tenant_id] += 1
                self._context.background.start(self._wake(address))
        if len(alarms) == limit:
            self.set(now)

    async def _wake(self, address: Address) -> None:
        if not isinstance(await self._cases.run(address, ENGINE, Wake()), Applied):
            await asyncio.sleep(0.5)
        self._waking.remove(address)
        self._by_tenant -= Counter([address.tenant_id])
        self.set(now_ms() + 10)
