from marina.core.commands import Launch
from marina.store.overview import set_tenant_state
from marina.store.tenants import TenantState
from marina_engine.automation.dispatcher import automation
from marina_router.services import cases
from testbed.fleet import Fleet, eventually
from testbed.models import model, net, task, timer
from testbed.shapes import single
from tests.automation.workers import ThreadWorkers
from tests.engine.driving import CALLER, Recipient, TenantDriver

TIMED = model(net("Timed", "start > Wait > end", task("Wait", timer=timer("PT0.01S"))))


async def stands_still_until_resumed(fleet, idle, busy):
    """`busy` is the clock: its cases begin later than the suspended tenant's, and end."""

    async def ended(driver):
        found = await driver.sql(f"SELECT ended_at FROM cases WHERE tenant_id = {driver.id}")
        return all(at for (at,) in found)

    recipient, tenant = Recipient(fleet), await idle.tenant()
    await tenant.change(set_tenant_state, TenantState.SUSPENDED)
    for engine in fleet.engines.values():
        await engine.epoch.context.tenants.refresh()
    await cases.launch(tenant, idle.specification.id, CALLER, Launch())
    for _ in range(3):
        await busy.launch()
        await eventually(lambda: ended(busy))
    assert (await ended(idle), recipient.heard) == (False, [])
    await tenant.change(set_tenant_state, TenantState.ACTIVE)
    await eventually(lambda: ended(idle))
    return recipient


async def test_timers_and_deliveries_of_a_suspended_tenant_wait(any_fleet, monkeypatch):
    monkeypatch.setattr("marina_engine.alarms._LONGEST_SLEEP_MS", 3_600_000)
    idle, busy = [await TenantDriver.open(any_fleet, name, TIMED) for name in ("ede", "tiel")]
    await idle.subscribe()
    recipient = await stands_still_until_resumed(any_fleet, idle, busy)
    await eventually(lambda: "CaseCompleted" in dict(recipient.first_deliveries(1)).values())


async def test_the_result_of_a_suspended_tenants_codelet_waits(sqlite_url):
    workers = ThreadWorkers()
    workers.codelets["Own"] = lambda call: {"x": 1}
    async with Fleet(sqlite_url, extensions=[automation(workers)]) as fleet:
        idle, busy = [
            await TenantDriver.open(fleet, name, single("Own"), codelets=("Own",))
            for name in ("ede", "tiel")
        ]
        await stands_still_until_resumed(fleet, idle, busy)
