import pytest

from tests.engine.driving import Desk


@pytest.fixture
async def driver(any_fleet):
    return await Desk.open(any_fleet)
