import pytest
import pytest_asyncio

from testbed.fleet import Fleet
from testbed.town import PortalTenant

# Tests that use these say: pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest.fixture(autouse=True)
def prompt_acknowledgements(monkeypatch):
    """`PortalTenant.settled` waits for them."""
    monkeypatch.setattr("marina_engine.outbox._SETTLE_SECONDS", 0.03)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared_fleet(tmp_path_factory):
    async with Fleet(f"sqlite:///{tmp_path_factory.mktemp('portal')}/marina.db") as fleet:
        yield fleet


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def postgresql_fleet(postgresql):
    async with Fleet(postgresql.migrated_database(), routers=2) as fleet:
        yield fleet


@pytest_asyncio.fixture(loop_scope="module")
async def town(shared_fleet):
    founded = await PortalTenant.found(shared_fleet)
    yield founded
    await founded.close()


@pytest_asyncio.fixture(loop_scope="module")
async def postgresql_town(postgresql_fleet):
    founded = await PortalTenant.found(postgresql_fleet)
    yield founded
    await founded.close()


@pytest.fixture(params=["town", "postgresql_town"])
def any_town(request):
    return request.getfixturevalue(request.param)
