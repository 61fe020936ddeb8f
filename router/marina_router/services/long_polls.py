"""Callers of one tenant that wait at this router, for work or for the end of a case.

Workers that want the same task share one backlog. So each item is tried once per router, the
database is asked once for all of them, and a new item wakes one worker.
"""

import asyncio
import random
from collections import OrderedDict, defaultdict
from collections.abc import Iterator
from time import monotonic

from marina.core.views import CaseState
from marina.protocol.messages import Notice
from marina.runtime.background import wait_for_event
from marina.store.search import Position, free_items
from marina_router.routing.router import Router, Tenant
from marina_router.routing.tenants import Traffic
from marina_router.services.search import case_row

LOOK_SECONDS = 1.0  # notices can be lost, so the database is asked this often
_LINGER_SECONDS = 10.0
_WINDOW = 1000
_GOING_ON = (CaseState.SCHEDULED, CaseState.RUNNING, CaseState.SUSPENDED)

ItemKey = tuple[int, str]  # a case's number, and an id within it
Specifications = tuple[int, ...] | None


class Backlog:
    """Items of one task that were free a moment ago. Only their engines know for sure."""

    def __init__(self, polls: "LongPolls", task: str, specifications: Specifications) -> None:
        self.ready: OrderedDict[ItemKey, None] = OrderedDict()
        self.waiters: dict[asyncio.Event, None] = {}
        self.begun_at = 0.0  # when it was last read from the start
        self.used_at = monotonic()
        self.item_bytes = 0  # the size of the items that were leased last
        self._polls = polls
        self._task = task
        self._specifications = specifications
        self._after: Position | None = None  # where reading goes on, if there is more
        self._reading = asyncio.Lock()

    async def fill(self, since: float) -> None:
        """Read free items from the database, if the backlog is empty or old.

        Afterwards it is empty only if the database, asked after `since`, had nothing.
        """
        self.used_at = monotonic()
        async with self._reading:
            if self.begun_at < since:
                self.ready.clear()
                await self._read(None)
            while self._after and not self.ready:
                await self._read(self._after)

    async def _read(self, after: Position | None) -> None:
        router, asked_at = self._polls.router, monotonic()
        self._after = None  # so that no notice is passed over meanwhile
        wanted = (self._polls.tenant_id, self._task, self._specifications)
        rows = await router.read(free_items, *wanted, after, _WINDOW)
        self._after = rows[-1][:2] if len(rows) == _WINDOW else None
        self.begun_at = self.begun_at if after else asked_at
        if router.heartbeat.routers_serving > 1:  # or they would all try the same first
            random.shuffle(rows)
        keys = ((number, f"{path}:{self._task}") for number, _, path in rows)
        self.ready.update((key, None) for key in keys if key not in self._polls.trying)

    def add_noticed(self, notice: Notice, item_id: str) -> None:
        if self._specifications is not None and notice.specification_id not in self._specifications:
            return
        if self._after and notice.number > self._after[0]:
            return  # its turn will come
        if len(self.ready) < 10 * _WINDOW:
            self.ready[notice.number, item_id] = None
        self.wake_one()

    def wake_one(self) -> None:
        for waiter in self.waiters:
            return waiter.set()


class LongPolls:
    """The callers of one tenant that wait at this router, and their backlogs."""

    def __init__(self, tenant: Tenant) -> None:
        self.router = tenant.router
        self.tenant_id = tenant.id
        self.trying: set[ItemKey] = set()
        self.case_waiters: dict[int, set[asyncio.Event]] = defaultdict(set)
        self.listening = asyncio.Event()
        self.used_at = monotonic()
        self._backlogs: dict[str, dict[Specifications, Backlog]] = defaultdict(dict)
        tenant.router.background.start(self._listen(tenant.traffic))

    def backlog(self, task: str, specifications: Specifications) -> Backlog:
        of_task = self._backlogs[task]
        if specifications not in of_task:
            of_task[specifications] = Backlog(self, task, specifications)
        of_task[specifications].used_at = monotonic()
        return of_task[specifications]

    def _all_backlogs(self) -> Iterator[Backlog]:
        return (backlog for of_task in self._backlogs.values() for backlog in of_task.values())

    async def _listen(self, traffic: Traffic) -> None:
        router = self.router
        try:
            async with router.watches.listening(self.tenant_id, self._on_notice):
                self.listening.set()
                while self._is_in_use() and not await wait_for_event(router.stopping, LOOK_SECONDS):
                    await router.watches.renew(self.tenant_id)
        finally:
            del _by_tenant[traffic]
            self.listening.set()
            backlogs = (backlog.waiters for backlog in self._all_backlogs())
            for waiters in (*backlogs, *self.case_waiters.values()):
                for waiter in waiters:
                    waiter.set()

    def _is_in_use(self) -> bool:
        idle_since = monotonic() - _LINGER_SECONDS
        for task, of_task in list(self._backlogs.items()):
            for key, backlog in list(of_task.items()):
                if not backlog.waiters and backlog.used_at < idle_since:
                    del of_task[key]
            if not of_task:
                del self._backlogs[task]
        return bool(self._backlogs or self.case_waiters or self.used_at > idle_since)

    def _on_notice(self, notice: Notice) -> None:
        for item in notice.free_items:
            if of_task := self._backlogs.get(item.task):
                for backlog in of_task.values():
                    backlog.add_noticed(notice, item.id)
        if notice.state == CaseState.RUNNING:  # resumed, so all its items are free again
            for backlog in self._all_backlogs():
                backlog.begun_at = 0.0
                backlog.wake_one()
        elif notice.state:
            for waiter in self.case_waiters.get(notice.number, ()):
                waiter.set()


_by_tenant: dict[Traffic, LongPolls] = {}


async def long_polls_of(tenant: Tenant) -> LongPolls:
    polls = _by_tenant.get(tenant.traffic)
    if polls is None:
        polls = _by_tenant[tenant.traffic] = LongPolls(tenant)
    polls.used_at = monotonic()
    await polls.listening.wait()
    return polls


async def wait_for_notice(router: Router, waiter: asyncio.Event, until: float) -> bool:
    """Wait for a notice or the next look. False once there is no time left."""
    left = until - monotonic()
    if left <= 0 or router.stopping.is_set():
        return False
    await wait_for_event(waiter, min(left, LOOK_SECONDS))
    waiter.clear()
    return True


async def until_case_stops(tenant: Tenant, number: int, seconds: float) -> None:
    """Wait until a case has ended or is deadlocked, or the time is up."""
    until, waiter = monotonic() + seconds, asyncio.Event()
    polls = await long_polls_of(tenant)
    waiters = polls.case_waiters[number]
    waiters.add(waiter)
    try:
        while (await case_row(tenant, number)).state in _GOING_ON:
            if not await wait_for_notice(tenant.router, waiter, until):
                return
    finally:
        waiters.discard(waiter)
        if not waiters:
            del polls.case_waiters[number]
