"""Cases that move or are repaired while their codelets are at work."""

import pytest

from marina.core import commands
from marina.core.refusals import Refusal
from tests.automation.test_cooperation import CHILD, VARIABLES, children, parent
from tests.models import model, net, task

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
