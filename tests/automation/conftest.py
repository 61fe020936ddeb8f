"""A module's tests share a fleet, each with a tenant of its own. They need its event loop."""

import pytest
import pytest_asyncio

from marina_engine.automation.dispatcher import automation
from testbed.fleet import Fleet
from tests.automation.workers import AutomationDriver, ThreadWorkers


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared_workers():
    return ThreadWorkers()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def on_sqlite(tmp_path_factory, shared_workers):
    url = f"sqlite:///{tmp_path_factory.mktemp('automation')}/marina.db"
    async with Fleet(url, extensions=[automation(shared_workers)]) as fleet:
        yield fleet


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def on_postgresql(postgresql, shared_workers):
    async with Fleet(
        postgresql.migrated_database(), extensions=[automation(shared_workers)]
    ) as fleet:
        yield fleet


@pytest_asyncio.fixture(loop_scope="module")
async def workers(shared_workers):
    shared_workers.__init__()
    return shared_workers


@pytest_asyncio.fixture(loop_scope="module")
async def driver(on_sqlite, workers):
    async with AutomationDriver.opened(on_sqlite) as opened:
        yield opened


@pytest_asyncio.fixture(loop_scope="module")
async def any_office(any_shared_fleet, workers):
    async with AutomationDriver.opened(any_shared_fleet) as opened:
        yield opened


@pytest.fixture(params=["on_sqlite", "on_postgresql"])
def any_shared_fleet(request):
    return request.getfixturevalue(request.param)
