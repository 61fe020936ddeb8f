"""Lets a waiting caller hear at once of a tenant's new work and ended cases."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from time import monotonic
from weakref import WeakKeyDictionary

from marina.protocol.link import Link, LinkLost
from marina.protocol.messages import Notice, Watch
from marina_router.routing.engines import Engines

_WATCH_SECONDS = 120.0
_RENEW_SECONDS = 30.0

Listener = Callable[[Notice], None]


class Watches:
    def __init__(self, engines: Engines) -> None:
        self._engines = engines
        self._listeners: dict[int, set[Listener]] = defaultdict(set)
        self._renew_at: WeakKeyDictionary[Link, dict[int, float]] = WeakKeyDictionary()

    @contextlib.asynccontextmanager
    async def listening(self, tenant_id: int, listener: Listener) -> AsyncIterator[None]:
        """Give a tenant's notices to `listener` meanwhile.

        Notices are lost in a failover, so whoever waits long must also look now and then.
        """
        self._listeners[tenant_id].add(listener)
        try:
            await self.renew(tenant_id)
            yield
        finally:
            self._listeners[tenant_id].discard(listener)

    async def renew(self, tenant_id: int) -> None:
        """Ask every engine for a tenant's notices. It is cheap: call it often, for new engines."""
        for link in list(self._engines.links.values()):
            renew_at = self._renew_at.setdefault(link, {})
            if renew_at.get(tenant_id, 0) < monotonic():
                with contextlib.suppress(LinkLost, TimeoutError):
                    await asyncio.wait_for(link.call(Watch(tenant_id, _WATCH_SECONDS)), 0.5)
                    renew_at[tenant_id] = monotonic() + _RENEW_SECONDS

    def heard(self, notice: Notice) -> None:
        for listener in list(self._listeners.get(notice.tenant_id, ())):
            listener(notice)
