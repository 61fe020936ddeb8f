"""Delivers the queued announcements of attached engines: at least once, in order within a case."""

import asyncio
import logging
from collections import defaultdict
from time import monotonic

from cachetools import TTLCache

from marina.core.caching import cached
from marina.runtime.background import wait_for_event
from marina.runtime.backoff import backoff
from marina.store import attached_announcements as queue
from marina.store.attached_announcements import Announcement
from marina.store.fair_share import current_tenant
from marina.store.tenants import TenantState
from marina_router import outbound
from marina_router.delivery.announcements import post
from marina_router.delivery.dispatcher import Undelivered
from marina_router.routing.router import Router
from marina_router.services.destinations import without_secrets

_POLL_SECONDS = 0.1  # for what other routers have queued
_LOG_SECONDS = 300.0  # between warnings about one service
_SLOW_SECONDS = 0.05
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.25, 30.0
log = logging.getLogger(__name__)


@cached
def queue_changed(router: Router) -> asyncio.Event:
    return asyncio.Event()


@cached
def _logged_urls(router: Router) -> TTLCache[str, bool]:
    return TTLCache(10_000, _LOG_SECONDS)


async def deliver_forever(router: Router) -> None:
    """Keep one task at work for each destination, so that a slow one holds up no other."""
    working: dict[int, asyncio.Task[None]] = {}
    changed = queue_changed(router)
    async with asyncio.TaskGroup() as tasks:
        while True:
            changed.clear()
            working = {id: task for id, task in working.items() if not task.done()}
            for destination_id, tenant_id in (await router.read(queue.owed_destinations)).items():
                if destination_id not in working:
                    work = _deliver_to(router, tenant_id, destination_id)
                    working[destination_id] = tasks.create_task(work)
            await wait_for_event(changed, _POLL_SECONDS)


async def _deliver_to(router: Router, tenant_id: int, destination_id: int) -> None:
    current_tenant.set(tenant_id)
    outages = 0
    while due := await _due(router, destination_id):
        tenant = await router.tenants.get(tenant_id)
        if tenant is None or (destination := tenant.destinations.get(destination_id)) is None:
            return await router.database.write(queue.drop_if_removed, destination_id)
        if tenant.record.state is not TenantState.ACTIVE:
            break
        by_case = defaultdict(list)
        for announcement in due[:1] if outages else due:  # one probes a service that is away
            by_case[announcement.number].append(announcement)
        taken: list[int] = []
        waits: dict[int, int] = {}
        sending = (_send(router, destination.url, one, taken, waits) for one in by_case.values())
        is_away = any(await asyncio.gather(*sending))
        await router.database.write(queue.settle_announcements, taken, waits)
        outages = outages + 1 if is_away else 0
        await asyncio.sleep(backoff(outages, _FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS))


async def _due(router: Router, destination_id: int) -> list[Announcement]:
    began = monotonic()
    due = await router.read(queue.due_announcements, destination_id)
    if (took := monotonic() - began) > _SLOW_SECONDS and not due:
        await asyncio.sleep(10 * took)  # it has gone through a long queue in which all cases wait
    return due


async def _send(
    router: Router, url: str, of_case: list[Announcement], taken: list[int], waits: dict[int, int]
) -> bool:
    """Send one case's announcements until one fails. Returns whether the whole service is away."""
    for one in of_case:
        try:
            await post(router, url, one.form)
        except (outbound.Unreachable, outbound.ForbiddenUrl, Undelivered) as failure:
            if url not in _logged_urls(router):
                _logged_urls(router)[url] = True
                log.warning("announcements wait for %s: %s", without_secrets(url), failure)
            is_away = not isinstance(failure, Undelivered) or failure.overloaded
            wait = backoff(one.failures + 1, _FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS)
            waits[one.id] = 0 if is_away else int(wait * 1000)
            return is_away
        taken.append(one.id)
    return False
