"""`announceEngineInitialised` makes the resource service drop its suspended items."""

import socket

import pytest

from marina_router.delivery import startup_announcements
from testbed.fleet import Fleet, eventually
from tests.yawl.calling import Caller, Service, new_http

GREETED = ["EngineInitialised"]


@pytest.fixture
async def caller(sqlite_url, monkeypatch):
    monkeypatch.setattr(startup_announcements, "LOOK_SECONDS", 0.05)
    async with Fleet(sqlite_url, engines=1, routers=2) as fleet, new_http() as http:
        yield await Caller.of_new_tenant(fleet, http)


@pytest.fixture
async def service():
    async with Service.running() as running:
        yield running


async def a_few_looks(service):
    calls = service.calls
    await eventually(lambda: service.calls >= calls + 3)


async def answering(service, *statuses):
    for service.status in statuses:
        await a_few_looks(service)


async def test_a_service_is_greeted_when_it_is_new_and_after_each_stop(caller, service):
    await caller.register(service.url, password="secret")
    await a_few_looks(service)
    assert service.heard == GREETED
    await answering(service, 503, 200, 404, 200)
    assert service.heard == GREETED * 3


async def test_a_service_whose_port_was_closed_is_greeted(caller, monkeypatch):
    seen, probe = [], startup_announcements._probe

    async def noting(*arguments):
        seen.append(await probe(*arguments))
        return seen[-1]

    monkeypatch.setattr(startup_announcements, "_probe", noting)
    await caller.do("holdTenant", "ia")  # so that it is not greeted for being new
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        await caller.register(f"http://127.0.0.1:{closed.getsockname()[1]}/ib", password="secret")
        await eventually(lambda: seen)
        async with Service.running(closed) as service:
            await service.hears("EngineInitialised")


async def test_a_stall_is_no_restart_whatever_a_proxy_makes_of_it(caller, service, monkeypatch):
    await caller.register(service.url, password="secret")
    await a_few_looks(service)
    for statuses in ([200], [504, 200], [503, 200]):
        service.awake.clear()
        with monkeypatch.context() as impatient:
            impatient.setattr(startup_announcements, "PROBE_SECONDS", 0.05)
            await a_few_looks(service)
        service.status = statuses[0]
        service.awake.set()
        await answering(service, *statuses)
    assert service.heard == GREETED


async def test_neither_a_new_router_nor_a_restart_of_marina_greets_again(caller, service):
    await caller.register(service.url, password="secret")
    await a_few_looks(service)
    await caller.fleet.stop_router(caller.fleet.router)
    await a_few_looks(service)
    await caller.fleet.restart()
    await a_few_looks(service)
    assert service.heard == GREETED


async def test_a_held_tenants_service_is_greeted_only_at_the_release(caller, service):
    await caller.do("holdTenant", "ia")
    await caller.register(service.url, password="secret")
    await a_few_looks(service)
    assert service.heard == []
    for _ in range(2):
        await caller.do("releaseTenant", "ia")
        await a_few_looks(service)
    assert service.heard == GREETED
