"""The portal's tenants, on fleets that run codelets."""

import pytest_asyncio

from marina_engine.automation.dispatcher import automation
from testbed.fleet import Fleet
from tests.automation.workers import ThreadWorkers
from tests.portal.conftest import (  # noqa: F401
    any_town,
    postgresql_town,
    prompt_acknowledgements,
    town,
)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared_fleet(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('citizens')}/marina.db"
    async with Fleet(url, extensions=[automation(ThreadWorkers())]) as fleet:
        yield fleet


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def postgresql_fleet(postgresql):
    async with Fleet(
        postgresql.migrated_database(), extensions=[automation(ThreadWorkers())]
    ) as fleet:
        yield fleet
