import pytest

from tests.engine.driving import TenantDriver


@pytest.fixture
async def driver(any_fleet):
    return await TenantDriver.open(any_fleet)
