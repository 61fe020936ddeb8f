import pytest

from marina.core.items import Status
from marina.store.holds import set_held
from testbed.shapes import single

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_a_held_tenants_automated_tasks_start_at_its_release(any_office, workers):
    async def hold(held):
        router = any_office.fleet.router
        await (await router.tenant(any_office.name)).change(set_held, held, "test")

    workers.codelets["Own"] = lambda call: {"x": 1}
    await any_office.upload(single("Own"))
    await hold(True)
    number = await any_office.launch()
    assert [item.status for item in (await any_office.view(number)).items] == [Status.ENABLED]
    await hold(False)
    assert (await any_office.result(number))["x"] == "1"
