"""Cases that move or are repaired while their codelets are at work."""

import pytest

from marina.core import commands
from marina.core.refusals import Refusal
from marina_router.services import case_changes, cases, specifications
from marina_router.services.case_changes import Migration
from testbed.models import model, net, task
from tests.automation.test_cooperation import CHILD, VARIABLES, children, parent
from tests.automation.test_messages import order, send, tenant_of, with_attributes
from tests.kernel.driver import ADMIN

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def later_version(driver, version, name="Call", writes="answer"):
    settings = {"specification": "Child"}
    call = task(name, codelet="Nest", reads="n", writes=writes, attributes=settings)
    root = net("Net", f"start > {name} > After > end", call, locals=VARIABLES)
    return (await driver.fleet.upload(driver.tenant.name, model(root, version=version))).id


async def test_a_case_that_waits_for_its_child_moves_if_that_task_stays_the_same(driver):
    await driver.upload(CHILD, parent("Nest", "answer"))
    number = await driver.launch()
    (child,) = await children(driver)
    renamed = commands.Migrate(await later_version(driver, "0.2", "Ask"), {"Call": "Ask"})
    other_outputs = commands.Migrate(await later_version(driver, "0.3", writes="case"))
    for command in (renamed, other_outputs):
        with pytest.raises(Refusal, match="the codelet of Call is at work"):
            await driver.do(number, command)
    await driver.do(number, commands.Migrate(await later_version(driver, "0.4")))
    await driver.fleet.restart()
    await driver.complete(child, "Work", answer=42)
    await driver.until(number, lambda view: [item.task for item in view.items] == ["After"])
    assert "<answer>42</answer>" in (await driver.view(number)).data


async def test_a_repair_cancels_the_child_and_starts_the_codelet_anew(driver):
    await driver.upload(CHILD, parent("Nest", "answer"))
    number = await driver.launch()
    (first,) = await children(driver)
    await driver.do(number, commands.Repair(("Call",), ("Call",), reason="Wrong input"))
    await driver.state(first, "cancelled")
    _, second = await children(driver, 2)
    await driver.complete(second, "Work", answer=1)
    assert (await driver.result(number))["answer"] == "1"


async def test_a_waiting_case_gets_its_message_after_a_move_even_one_that_was_kept(driver):
    await driver.upload(order())
    first, second = await driver.launch(key="a"), await driver.launch(key="b")
    await driver.upload(order(version="0.2").replace("Pay", "Settle").replace("paid", "settled"))
    await send(driver, "settled", "a", amount=5)
    asked = Migration(tasks={"Pay": "Settle"})
    for number in (first, second):
        await case_changes.migrate(await tenant_of(driver), number, ADMIN, asked)
    assert (await send(driver, "paid", "b", amount=1)).cases == []
    assert (await send(driver, "settled", "b", amount=6)).cases == [second]
    assert [(await driver.result(one))["amount"] for one in (first, second)] == ["5", "6"]


async def test_a_version_with_unique_references_takes_a_case_once_its_twin_has_ended(driver):
    await driver.upload(model("start > A > end"))
    tenant = await tenant_of(driver)
    old, launch = specifications.loaded(tenant, "Net").id, commands.Launch(None, "Z")
    first, twin = [await cases.launch(tenant, old, ADMIN, launch) for _ in range(2)]
    unique = with_attributes(model("start > A > end", version="0.2"), uniqueReference="true")
    await driver.upload(unique)
    tenant = await tenant_of(driver)
    for number, other in ((first, twin), (twin, first)):
        preview = await case_changes.migrate(tenant, number, ADMIN, Migration(dry_run=True))
        with pytest.raises(Refusal, match=f"The open case {other} already has") as caught:
            await case_changes.migrate(tenant, number, ADMIN, Migration())
        assert preview.reply.refusal == caught.value.message
    await driver.complete(twin, "A")
    moved = await case_changes.migrate(tenant, first, ADMIN, Migration())
    assert moved.specification_id == specifications.loaded(tenant, "Net").id
