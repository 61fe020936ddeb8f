"""Tells a service that has started anew that its engine is up.

YAWL's resource service does not finish starting until it hears this. With YAWL, both restart
together. Marina keeps running, so one of its routers watches for services that have come back.

The announcement also makes that service drop its suspended items for good. So it goes only to a
service that is newly registered or was seen stopped, never to one that was slow or out of reach.
"""

import asyncio
import contextlib
import logging
from enum import Enum, auto

from marina.core.refusals import Refusal
from marina.store.attached_engines import list_attached
from marina.store.fair_share import current_tenant
from marina.store.fleet import ROUTER_LEASE_MS, list_routers
from marina.store.services import Service, list_services
from marina.store.tenants import TenantState
from marina_router import outbound
from marina_router.delivery.announcements import post
from marina_router.delivery.dispatcher import Undelivered
from marina_router.routing.router import Router
from marina_router.services.destinations import without_secrets

LOOK_SECONDS = 5.0
PROBE_SECONDS = 3.0
_ENGINE_UP = "action=announceEngineInitialised&maxWaitSeconds=5"
_WATCHED = (TenantState.ACTIVE, TenantState.HELD)
log = logging.getLogger(__name__)


class _Health(Enum):
    UP = auto()
    STOPPED = auto()
    UNKNOWN = auto()  # it is slow, or the network is at fault


async def watch_services(router: Router) -> None:
    """Probe all services, if this is the oldest router.

    Every router lists them, so that one that takes over knows which are not new.
    """
    watched: dict[Service, asyncio.Task[None]] = {}
    known: dict[Service, TenantState] | None = None
    try:
        while True:
            with contextlib.suppress(Refusal):  # the database is away
                listed = await router.read(list_services)
                on_duty = await is_oldest(router)
                wanted = {one for one, state in listed.items() if on_duty and state in _WATCHED}
                for service in watched.keys() - wanted:
                    watched.pop(service).cancel()
                for service in wanted - watched.keys():
                    is_new = known is not None and service not in known
                    # A held tenant's service still belongs to YAWL.
                    owed = is_new and listed[service] is TenantState.ACTIVE
                    owed = owed and not await _has_an_engine(router, service)
                    watched[service] = asyncio.create_task(_watch(router, service, owed))
                known = listed
            await asyncio.sleep(LOOK_SECONDS)
    finally:
        for task in watched.values():
            task.cancel()


async def _has_an_engine(router: Router, service: Service) -> bool:
    """Whether an attached engine calls this service itself, so that it has long been running."""
    tenant = await router.tenants.get(service.tenant_id)
    if not (tenant and tenant.attached and (known := tenant.destinations.get(service.id))):
        return False
    engines = await router.read(list_attached)
    return any(one.owner == tenant.id and known.name in one.direct_services for one in engines)


async def is_oldest(router: Router) -> bool:
    """Whether this router does the work that only one may do."""
    routers = await router.read(list_routers)
    living = (one.id for one in routers if one.silent_ms < 5 * ROUTER_LEASE_MS)
    return min(living, default=0) == router.settings.router_id


async def _watch(router: Router, service: Service, owed: bool) -> None:
    current_tenant.set(service.tenant_id)
    health = _Health.UP
    while True:
        before, health = health, await _probe(router, service.url, health)
        if health is _Health.STOPPED:
            owed = True
        elif health is _Health.UP and owed:
            owed = bool(await announce_engine_up(router, service.url))
        elif health is _Health.UP and before is _Health.UNKNOWN:
            log.warning(
                "the service at %s of tenant %s answers again; if it has restarted, it needs"
                " Interface A's announceEngineInitialised",
                without_secrets(service.url),
                service.tenant_id,
            )
        await asyncio.sleep(LOOK_SECONDS)


async def _probe(router: Router, url: str, before: _Health) -> _Health:
    try:
        status = (await router.outbound.request("GET", url, seconds=PROBE_SECONDS)).status
    except outbound.ConnectionRefused:
        return _Health.STOPPED
    except (outbound.Unreachable, outbound.ForbiddenUrl):
        return _Health.UNKNOWN
    if status in (502, 503):  # a proxy says so of a stalled service too, once it has given up
        return _Health.UNKNOWN if before is _Health.UNKNOWN else _Health.STOPPED
    return {404: _Health.STOPPED, 504: _Health.UNKNOWN}.get(status, _Health.UP)


async def announce_engine_up(router: Router, url: str) -> str:
    """Announce that the engine is up. Returns why that failed, or nothing."""
    try:
        await post(router, url, _ENGINE_UP)
    except (outbound.Unreachable, outbound.ForbiddenUrl, Undelivered) as failure:
        return str(failure)
    return ""
