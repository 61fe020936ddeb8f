import pytest

from tests.management.admin import administered


@pytest.fixture
async def admin(fleet):
    async with administered(fleet) as client:
        yield client


@pytest.fixture
async def any_admin(any_fleet):
    async with administered(any_fleet) as client:
        yield client
