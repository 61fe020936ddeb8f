import pytest_asyncio

from testbed.fleet import Fleet
from tests.yawl.calling import Caller, Service, new_http


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared_fleet(tmp_path_factory):
    async with Fleet(f"sqlite:///{tmp_path_factory.mktemp('fleet')}/marina.db") as running:
        yield running


@pytest_asyncio.fixture(loop_scope="module")
async def http():
    async with new_http() as client:
        yield client


@pytest_asyncio.fixture(loop_scope="module")
async def caller(shared_fleet, http):
    """The admin of a tenant that is new for this test."""
    return await Caller.of_new_tenant(shared_fleet, http)


@pytest_asyncio.fixture(loop_scope="module")
async def service():
    async with Service.running() as running:
        yield running


@pytest_asyncio.fixture(loop_scope="module")
async def other_service():
    async with Service.running() as running:
        yield running


@pytest_asyncio.fixture(loop_scope="module")
async def worklist(caller, service):
    assert await caller.register(service.url) == "<success/>"
    return service
