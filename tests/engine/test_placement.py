"""Which engine a router gives a new case."""

import asyncio
from itertools import groupby

import pytest

from marina.core.commands import Launch
from marina.core.items import ENGINE
from marina_router.services import cases
from testbed.fleet import eventually
from tests.engine.driving import TenantDriver


class FixedLoads(dict):
    """Loads that the engines' own reports, which come at any moment, do not replace."""

    def __setitem__(self, engine_id, busy):
        pass


async def runs_of_a_burst(fleet, busy):
    """Launches 400 cases in one turn of the loop. Gives how many in a row each engine got."""
    driver = await TenantDriver.open(fleet)
    tenant, numbers = await driver.tenant(), range(1, 401)
    (model,) = tenant.specifications
    fleet.router.engines.busy = FixedLoads(zip(fleet.engines, busy, strict=False))
    await asyncio.gather(
        *(cases.launch_as(tenant, one, model, ENGINE, Launch(), is_new=True) for one in numbers)
    )
    engines = [tenant.known_place(one).engine_id for one in numbers]
    return [len(list(run)) for _, run in groupby(engines)]


async def test_launches_at_once_share_an_engine_until_it_is_far_ahead(fleet):
    assert 150 <= max(await runs_of_a_burst(fleet, (0.3, 0.3))) <= 300


@pytest.mark.parametrize("busy", [(0.5, 0.5), (0.9, 0), (0,)], ids=["both", "one", "untold"])
async def test_work_that_one_engine_cannot_do_is_spread(fleet, busy):
    assert max(await runs_of_a_burst(fleet, busy)) <= 2


async def test_launches_one_by_one_are_spread(fleet):
    driver = await TenantDriver.open(fleet)
    places = [await driver.place(await driver.launch()) for _ in range(20)]
    assert {place.engine_id for place in places} == set(fleet.engines)


async def test_engines_tell_their_load_and_one_that_has_stopped_is_forgotten(fleet):
    busy, (stopping, staying) = fleet.router.engines.busy, fleet.engines
    await eventually(lambda: all(0 < busy.get(one, 0) <= 1 for one in fleet.engines))
    await fleet.stop_engine(stopping)
    await eventually(lambda: list(busy) == [staying])
