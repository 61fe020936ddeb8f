import pytest
import pytest_asyncio

from testbed.fleet import Fleet
from tests.sso.provider import Provider
from tests.sso.towns import SsoTenant


@pytest.fixture(scope="session")
def running_provider():
    provider = Provider()
    with provider.serving() as provider.url:
        yield provider


@pytest.fixture
def provider(running_provider):
    running_provider.reset()
    return running_provider


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared_fleet(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('sso')}/marina.db"
    async with Fleet(url, engines=1, networks="127.0.0.1/32") as fleet:
        yield fleet


@pytest_asyncio.fixture(loop_scope="module")
async def town(shared_fleet, provider):
    founded = await SsoTenant.found(shared_fleet)
    await founded.connect(provider)
    yield founded
    await founded.close()
