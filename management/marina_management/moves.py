"""Moves live cases: off engines that drain, to where their tenant is pinned, and for balance."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import Callable
from time import monotonic

from marina.protocol.link import SECRET_PURPOSE, Link, LinkLost
from marina.protocol.messages import MoveCases, Moved
from marina.store.database import Database
from marina.store.fleet import (
    ENGINE_LEASE_MS,
    EngineRecord,
    State,
    list_engines,
    read_pins,
    set_engine_state,
)
from marina.store.placement import (
    Pins,
    is_indispensable,
    remove_drained_engine,
    tenants_on,
    usable_by,
)
from marina.store.polling import poll_forever
from marina.store.secrets import Vault

_POLL_SECONDS = 0.4
_WORK_SECONDS = 2  # on one view of the fleet
_ROUND_SECONDS = 3  # between checks of pins and balance
_CASES_AT_ONCE = 500
_MIN_IMBALANCE_CASES = 200
_IMBALANCE = 0.25
_ANY_TENANT = 0
log = logging.getLogger(__name__)


class Mover:
    def __init__(self, database: Database, vault: Vault, leads: Callable[[], bool]) -> None:
        self._database = database
        self._vault = vault
        self._leads = leads
        self._round_at = self._until = 0.0
        self._draining: set[int] = set()
        self._load: Counter[int] = Counter()  # of the engines that can take cases
        self._pins: Pins = {}

    async def run(self) -> None:
        await poll_forever(self._reconcile, _POLL_SECONDS)

    async def _reconcile(self) -> None:
        if not self._leads():
            return
        fleet, self._pins = await self._database.read(lambda c: (list_engines(c), read_pins(c)))
        serving = [one for one in fleet if one.state is State.SERVING and _answers(one)]
        self._load = Counter({one.id: one.open_cases for one in serving})
        self._until = monotonic() + _WORK_SECONDS
        draining = [one for one in fleet if one.state is State.DRAINING]
        for engine in draining:
            await self._drain(engine, fleet)
        self._draining = {one.id for one in draining}
        if draining:
            self._round_at = monotonic() + _ROUND_SECONDS  # until the engines have counted anew
        elif monotonic() > self._round_at:
            misplaced = [await self._move_misplaced(one) for one in serving if self._pins]
            if not any(misplaced):
                await self._balance(serving)
            self._round_at = 0 if any(misplaced) else monotonic() + _ROUND_SECONDS

    async def _drain(self, engine: EngineRecord, fleet: list[EngineRecord]) -> None:
        if is_indispensable(engine.id, fleet, self._pins):
            log.warning("engine %s stays, as the last one that a tenant can use", engine.id)
            await self._database.write(set_engine_state, engine.id, State.SERVING)
            return
        if _answers(engine):
            await self._move_misplaced(engine)
        # From the second poll on, by when routers have stopped sending it launches.
        if engine.id in self._draining and await self._database.write(
            remove_drained_engine, engine.id
        ):
            log.info("engine %s is drained and removed", engine.id)

    async def _move_misplaced(self, engine: EngineRecord) -> int:
        """Moves the cases that may not stay on an engine. Returns how many have left."""
        tenants = await self._database.read(tenants_on, engine.id)
        homes = {tenant: usable_by(tenant, self._load, self._pins) for tenant in tenants}
        if len(alike := set(homes.values())) == 1 and engine.state is State.DRAINING:
            homes = {_ANY_TENANT: alike.pop()}
        moved = 0
        for tenant_id, targets in homes.items():
            while targets and engine.id not in targets and monotonic() < self._until:
                target = min(targets, key=self._load.__getitem__)
                if not (count := await self._move(engine, target, _CASES_AT_ONCE, tenant_id)):
                    break
                moved += count
        return moved

    async def _balance(self, serving: list[EngineRecord]) -> None:
        """Makes one move a round, between engines that are open to the same tenants."""
        peers: dict[frozenset[int], list[EngineRecord]] = defaultdict(list)
        for engine in serving:
            pinned = frozenset(tenant for tenant, pins in self._pins.items() if engine.id in pins)
            peers[pinned].append(engine)
        for group in peers.values():
            emptiest, *_, fullest = sorted(group * 2, key=lambda one: one.open_cases)
            gap = fullest.open_cases - emptiest.open_cases
            if gap > max(_MIN_IMBALANCE_CASES, _IMBALANCE * fullest.open_cases):
                await self._move(fullest, emptiest.id, min(_CASES_AT_ONCE, gap // 2), _ANY_TENANT)

    async def _move(self, source: EngineRecord, target: int, limit: int, tenant_id: int) -> int:
        try:
            link = await Link.open(
                source.address, self._vault.derive(SECRET_PURPOSE), lambda *_: None
            )
            try:
                answer = await asyncio.wait_for(link.call(MoveCases(target, limit, tenant_id)), 5)
            finally:
                link.close()
        except (LinkLost, TimeoutError):
            return 0  # the next poll shows what has moved
        count = answer.count if isinstance(answer, Moved) else 0
        self._load[target] += count
        return count


def _answers(engine: EngineRecord) -> bool:
    return engine.silent_ms < ENGINE_LEASE_MS
