import pytest

from marina.runtime.sandbox import Sandbox


@pytest.fixture
async def sandbox():
    sandbox = Sandbox()
    yield sandbox
    await sandbox.close()
