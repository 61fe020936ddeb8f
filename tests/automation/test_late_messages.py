"""A message whose key a case has used goes to no later case, and is erased with that case."""

import pytest

from marina.core import commands
from marina.runtime.background import now_ms
from marina.store import erasure
from marina.store.message_table import State
from marina.testing import Workflow
from marina_router.services import cases, erasures, specifications
from testbed.fleet import eventually
from testbed.models import model, net, task
from tests.automation.test_messages import listed, order, send, tenant_of
from tests.kernel.driver import ADMIN
from tests.traces import traces

pytestmark = pytest.mark.asyncio(loop_scope="module")

PAY = task("Pay", codelet="Receive", writes="amount", attributes={"message": "paid"})
BY_REFERENCE = model(net("Net", "start > Check > Pay > end", PAY, locals={"amount": "long"}))


async def next_millisecond():
    now = now_ms()
    await eventually(lambda: now_ms() > now + 5)


async def launch_with_reference(driver, reference):
    tenant = await tenant_of(driver)
    spec = specifications.loaded(tenant, "Net").id
    return await cases.launch(tenant, spec, ADMIN, commands.Launch(None, reference))


@pytest.mark.parametrize("fate", ["repeated", "repeated early", "late"])
async def test_the_next_case_with_that_key_does_not_take_it(any_office, fate):
    driver = any_office
    await driver.upload(order())
    for _ in range(2 * (fate == "repeated early")):
        assert not (await send(driver, amount=1)).key_used_by
    first = await driver.launch(key="k")
    if fate == "late":
        await eventually(lambda: waits(driver, first))
        await driver.do(first, commands.CancelCase())
    else:
        if fate == "repeated":
            await send(driver, amount=1)
        await driver.result(first)
    if fate != "repeated early":
        assert (await send(driver, amount=1)).key_used_by == first
    await next_millisecond()

    second = await driver.launch(key="k")
    await send(driver, amount=2)
    assert (await driver.result(second))["amount"] == "2"
    assert [row.number for row in await listed(driver, State.KEPT)] == [first]


async def waits(driver, number):
    return any(item.is_waiting for item in (await driver.view(number)).items)


async def test_a_used_key_still_serves_a_case_that_was_launched_first(any_office):
    driver = any_office
    await driver.upload(BY_REFERENCE)
    first = await launch_with_reference(driver, "k")
    await driver.do(first, commands.CancelCase())  # before it has waited
    assert (await send(driver, amount=1)).key_used_by == first
    await next_millisecond()
    second, third = [await launch_with_reference(driver, "k") for _ in range(2)]
    assert (await send(driver, amount=2)).key_used_by == max(second, third)
    await driver.complete(second, "Check")
    assert (await driver.result(second))["amount"] == "2"


async def test_untaken_messages_are_erased_with_their_case_and_hold_up_retention(any_office):
    driver = any_office
    await driver.upload(BY_REFERENCE)
    tenant = await tenant_of(driver)
    for key in ("zqmine", "zqother"):
        await send(driver, key=key, amount=1)
    number = await launch_with_reference(driver, "zqmine")
    await driver.do(number, commands.CancelCase())
    expired = (erasure.expired_cases, "cancelled", (), 2**50, 10)
    await eventually(lambda: tenant.read(*expired))
    await send(driver, key="zqmine", amount=2)
    assert not await tenant.read(*expired)

    await erasures.erase(tenant, number, "ann")
    assert await traces(driver.fleet, tenant.id, "zqmine") == set()
    assert [row.key for row in await listed(driver, State.KEPT)] == ["zqother"]


@pytest.mark.parametrize("any_case", [False, True])
async def test_the_test_kit_has_the_same_rule(tmp_path, any_case):
    (tmp_path / "order.yawl").write_text(order())
    workflow = Workflow([tmp_path])
    workflow.load("order.yawl")
    for _ in range(2):
        workflow.send("paid", "k", {"amount": 1}, any_case=any_case)
    states = [workflow.launch("Net", {"key": "k"}).state for _ in range(2)]
    assert states == ["completed", "completed" if any_case else "running"]
