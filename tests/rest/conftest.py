import contextlib

import httpx
import pytest_asyncio

from testbed.fleet import Fleet
from tests.rest.api import Api

# Tests that use these say: pytestmark = pytest.mark.asyncio(loop_scope="module")


@contextlib.asynccontextmanager
async def _deployed(database_url):
    async with (
        Fleet(database_url, routers=2) as fleet,
        httpx.AsyncClient(timeout=90, trust_env=False) as http,
    ):
        yield fleet, http


def _sqlite(tmp_path_factory):
    return f"sqlite:///{tmp_path_factory.mktemp('rest')}/marina.db"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def deployed(tmp_path_factory):
    async with _deployed(_sqlite(tmp_path_factory)) as running:
        yield running


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=["sqlite", "postgresql"])
async def any_deployed(request, tmp_path_factory):
    if request.param == "sqlite":
        url = _sqlite(tmp_path_factory)
    else:
        url = request.getfixturevalue("postgresql").migrated_database()
    async with _deployed(url) as running:
        yield running


async def _with_hello(deployed):
    api = await Api.of_new_tenant(*deployed)
    await api.upload()
    return api


@pytest_asyncio.fixture(loop_scope="module")
async def api(deployed):
    """A new tenant with hello.yawl, behind two routers."""
    return await _with_hello(deployed)


@pytest_asyncio.fixture(loop_scope="module")
async def any_api(any_deployed):
    return await _with_hello(any_deployed)
