"""Tells services that their engine is up.

YAWL's resource service does not finish starting until it hears this. With YAWL, both restart
together. Marina keeps running, so one of its routers watches for services that have come back.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from fastapi import APIRouter, FastAPI

import outbound
from router.router import Router, Undelivered
from router.yawl.announcements import post
from router.yawl.calls import A, Call, action
from router.yawl.clients import service_at
from router.yawl.markup import SUCCESS
from store.fleet import ROUTER_LEASE_MS, list_routers
from store.services import list_service_urls
from store.shares import current_tenant
from workflow.refusals import Cause, Refusal

LOOK_SECONDS = 5.0
_PATIENCE_SECONDS = 3.0
_GREETING = "action=announceEngineInitialised&maxWaitSeconds=5"
_FAILURES = (outbound.Unreachable, outbound.Barred, Undelivered)
_NOT_DEPLOYED = (404, 502, 503, 504)


def install(app: FastAPI) -> None:
    app.include_router(APIRouter(lifespan=_watching))


@contextlib.asynccontextmanager
async def _watching(app: FastAPI) -> AsyncIterator[None]:
    app.state.router.background.start(_watch_all(app.state.router))
    yield


async def _watch_all(router: Router) -> None:
    watched: dict[tuple[int, str], asyncio.Task[None]] = {}
    try:
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            with contextlib.suppress(Refusal):  # the database is away
                wanted = await router.read(list_service_urls) if await _is_oldest(router) else set()
                for service in watched.keys() - wanted:
                    watched.pop(service).cancel()
                for service in wanted - watched.keys():
                    watched[service] = asyncio.create_task(_watch(router, *service))
    finally:
        for task in watched.values():
            task.cancel()


async def _is_oldest(router: Router) -> bool:
    routers = await router.read(list_routers)
    living = (one.id for one in routers if one.silent_ms < 5 * ROUTER_LEASE_MS)
    return min(living, default=0) == router.settings.router_id


async def _watch(router: Router, tenant_id: int, url: str) -> None:
    current_tenant.set(tenant_id)
    while True:
        with contextlib.suppress(*_FAILURES):
            await post(router, url, _GREETING)
            while await _is_still_there(router, url):
                continue
        await asyncio.sleep(LOOK_SECONDS)


async def _is_still_there(router: Router, url: str) -> bool:
    await asyncio.sleep(LOOK_SECONDS)
    response = await router.outbound.request("GET", url, seconds=_PATIENCE_SECONDS)
    return response.status not in _NOT_DEPLOYED


@action(A, "announceEngineInitialised")
async def greet(call: Call) -> str:
    """Marina's own action, for a service that restarted too quickly to be missed."""
    if not service_at(call.tenant, url := call.form["serviceURI"]):
        raise Refusal(Cause.NOT_FOUND, f"No service is registered at {url}.")
    try:
        await post(call.router, url, _GREETING)
    except _FAILURES as failure:
        raise Refusal(Cause.CONFLICT, f"The service was not told: {failure}.") from None
    return SUCCESS
