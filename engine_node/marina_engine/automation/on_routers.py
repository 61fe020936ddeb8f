"""Has a router run a codelet. The router reports a result itself, and tells of a failure."""

import asyncio
import random
from collections import defaultdict
from contextlib import closing

from marina.core.automation.codelets import CODELET
from marina.core.events import ItemEnabled
from marina.core.history import HistoryEvent
from marina.protocol.link import LinkLost
from marina.protocol.messages import Deliver, Delivered
from marina.runtime.memory import Hold
from marina.store.destinations import ROUTER_CODELETS
from marina_engine.automation.jobs import GONE, CodeletAttempt, ReadItem
from marina_engine.context import EpochContext

_CALLS_PER_TENANT = 64
_NEXT_ROUTER_SECONDS = 0.25


class RouterCodelets:
    def __init__(self, context: EpochContext, read: ReadItem) -> None:
        self._read = read
        self._context = context
        self._room: dict[int, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(_CALLS_PER_TENANT)
        )

    async def run(self, job: CodeletAttempt) -> str:
        """Runs a codelet on a router. Returns why it failed, or an empty string."""
        context, tenant_id = self._context, job.address.tenant_id
        revision = (await context.tenants.get(tenant_id)).tenant.revision
        ids = (tenant_id, revision, ROUTER_CODELETS, job.address.number, job.specification_id)
        async with self._room[tenant_id]:
            with closing(Hold(context.shares.codelets[tenant_id])) as hold:
                await hold.take(job.size)
                if not (item := await self._read(job)):
                    return GONE
                enabled = HistoryEvent(0, item.started_at, CODELET.name, ItemEnabled(item))
                return await self._send(Deliver(*ids, [enabled], job.trace))

    async def _send(self, call: Deliver) -> str:
        while True:
            try:
                routers = [link for link in self._context.routers if not link.closed]
                answer = await random.choice(routers).call(call) if routers else None
            except LinkLost:
                answer = None
            if isinstance(answer, Delivered) and (answer.count or answer.error):
                return answer.error
            await asyncio.sleep(_NEXT_ROUTER_SECONDS)
