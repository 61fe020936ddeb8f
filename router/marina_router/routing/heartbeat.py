"""A router's heartbeat, by which it learns of changes and shows that it has seen them."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Callable
from time import monotonic
from typing import Any

from marina.core.refusals import Cause, Refusal
from marina.runtime.metrics import MetricsRecorder
from marina.runtime.retry import HOLD_SECONDS
from marina.store.database import Database, DatabaseUnavailable, DiskFull
from marina.store.fleet import (
    ROUTER_LEASE_MS,
    State,
    list_engines,
    list_routers,
    read_pins,
    record_router_heartbeat,
)
from marina.store.nodes import follow_key, read_key_state
from marina.store.secrets import Vault
from marina_router.routing.engines import Engines
from marina_router.routing.tenants import TenantCache
from marina_router.settings import RouterSettings

_POLL_SECONDS = 0.1
_BEAT_SECONDS = 0.3
_TIMEOUT_SECONDS = 5
log = logging.getLogger(__name__)


class Heartbeat:
    def __init__(
        self,
        settings: RouterSettings,
        database: Database,
        tenants: TenantCache[Any],
        engines: Engines,
        meter: MetricsRecorder,
        vault: Vault,
    ) -> None:
        self.state = State.STARTING  # as management wants it
        self.routers_serving = 1
        self.lease_until = 0.0
        self.reads_only = False  # its heartbeat finds the disk full
        # Is told the address of every engine and router.
        self.on_addresses: Callable[[list[str]], None] = lambda addresses: None
        self._settings = settings
        self._database = database
        self._tenants = tenants
        self._engines = engines
        self._meter = meter
        self._vault = vault
        self._wake = asyncio.Event()
        self._renewed = asyncio.Event()
        self._beaten_at = 0.0
        self._reported = self._pins_seen = -1

    def is_current(self) -> bool:
        """Whether the caches can be trusted. If not, they may hold what has been revoked."""
        return monotonic() < self.lease_until

    async def until_current(self) -> None:
        try:
            async with asyncio.timeout(HOLD_SECONDS):
                while not self.is_current():
                    if self.reads_only:  # nobody waits for it to see a change, so each call looks
                        await self._tenants.refresh(self._database)
                        return
                    await self._renewed.wait()
        except TimeoutError:
            raise Refusal(Cause.UNAVAILABLE, "The database is not available. Try again.") from None

    async def until_seen(self, revision: int) -> None:
        """Wait until this router has reported seeing a revision, and hurry it to that."""
        while self._reported < revision:
            self._wake.set()
            await self.until_current()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._renewed.wait(), _BEAT_SECONDS)

    async def run(self) -> None:
        failing = False
        while True:
            self._wake.clear()
            try:
                await asyncio.wait_for(self._poll(), _TIMEOUT_SECONDS)
                failing = False
            except (DatabaseUnavailable, TimeoutError) as error:
                if not failing:
                    log.warning("the router waits for the database: %s", str(error) or "no answer")
                failing, self.reads_only = True, False
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._wake.wait(), _POLL_SECONDS)

    async def _poll(self) -> None:
        started = monotonic()
        if started - self._beaten_at < _BEAT_SECONDS:
            await self._refresh(fleet_too=False)
            self._engines.connect()
            if self._tenants.seen == self._reported:
                return
        # The beat comes first: whoever revokes either sees it and waits, or committed before it.
        try:
            await self._beat()
            self.reads_only = False
        except DiskFull:
            if not self.reads_only:
                log.error("the database's disk is full, so this router only reads")
            self.reads_only = True
        await self._refresh(fleet_too=True)
        self._beaten_at = started
        if not self.reads_only:
            self.lease_until = started + ROUTER_LEASE_MS / 1000
        self._renewed.set()
        self._renewed.clear()

    async def _beat(self) -> None:
        settings, seen = self._settings, self._tenants.seen
        report: dict[str, Any] = {"seen_revision": seen, "pid": os.getpid()}
        if self._meter.report_is_due():
            traffic = self._tenants.traffic.items()
            backlog = {tenant_id: one.open_calls for tenant_id, one in traffic if one.open_calls}
            report["figures"] = self._meter.report(backlog, [], self._engines.unreachable)
            report |= {"node": settings.node, "address": settings.address}
        self.state = await self._database.write_statement(
            record_router_heartbeat, settings.router_id, self._meter.take_served(), report
        )
        self._reported = seen

    async def _refresh(self, fleet_too: bool) -> None:
        read = self._database.read
        changed = await self._tenants.refresh(self._database) or not self.is_current()
        if self._pins_seen != self._tenants.seen:
            follow_key(await read(read_key_state), self._vault)
            self._engines.pins = await read(read_pins)
            self._pins_seen = self._tenants.seen
        if changed or fleet_too:
            engines, routers = await read(lambda c: (list_engines(c), list_routers(c)))
            self._engines.update(engines)
            self.routers_serving = max(1, sum(one.state is State.SERVING for one in routers))
            self.on_addresses([one.address for one in (*engines, *routers) if one.address])
