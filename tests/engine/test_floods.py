"""What a router does when one tenant sends very much at once."""

import asyncio

from marina_router.services import cases
from testbed.fleet import Fleet
from tests.engine.driving import COUNTER, TenantDriver


async def test_launches_that_wait_for_numbers_get_them_a_block_at_a_time(sqlite_url):
    async with Fleet(sqlite_url, engines=1) as fleet:
        tenant = await (await TenantDriver.open(fleet, "ede", COUNTER)).tenant()
        waiting = [asyncio.create_task(cases.next_number(tenant)) for _ in range(500)]
        finished = set()
        while not all(one.done() for one in waiting):
            finished.add(sum(one.done() for one in waiting))
            await asyncio.sleep(0)
    assert sorted(one.result() for one in waiting) == list(range(1, 501))
    assert len(finished) < 100


async def test_a_flood_gets_less_room_once_another_tenant_calls(sqlite_url):
    async with Fleet(sqlite_url, engines=1) as fleet:
        busy, quiet = [await TenantDriver.open(fleet, name, COUNTER) for name in ("ede", "tiel")]
        number, traffic = await busy.launch(), (await busy.tenant()).traffic

        async def most_under_way():
            flood, most = asyncio.gather(*(busy.view(number) for _ in range(200))), 0
            while not flood.done():
                most = max(most, traffic.open_calls)
                await asyncio.sleep(0)
            await flood
            return most

        assert await most_under_way() == 200
        await quiet.launch()
        assert await most_under_way() == 32
