"""Cases that move or are repaired while their codelets are at work."""

import pytest

from marina.core import commands
from marina.core.refusals import Refusal
from tests.automation.test_cooperation import CHILD, VARIABLES, children, parent
from tests.models import model, net, task

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def later_version(office, version, name="Call", writes="answer"):
    settings = {"specification": "Child"}
    call = task(name, codelet="Nest", reads="n", writes=writes, attributes=settings)
    root = net("Net", f"start > {name} > After > end", call, locals=VARIABLES)
    return (await office.fleet.upload(office.tenant.name, model(root, version=version))).id


async def test_a_case_that_waits_for_its_child_moves_if_that_task_stays_the_same(office):
    await office.upload(CHILD, parent("Nest", "answer"))
    number = await office.launch()
    (child,) = await children(office)
    renamed = commands.Migrate(await later_version(office, "0.2", "Ask"), {"Call": "Ask"})
    other_outputs = commands.Migrate(await later_version(office, "0.3", writes="case"))
    for command in (renamed, other_outputs):
        with pytest.raises(Refusal, match="the codelet of Call is at work"):
            await office.do(number, command)
    await office.do(number, commands.Migrate(await later_version(office, "0.4")))
    await office.fleet.restart()
    await office.complete(child, "Work", answer=42)
    await office.until(number, lambda view: [item.task for item in view.items] == ["After"])
    assert "<answer>42</answer>" in (await office.view(number)).data


async def test_a_repair_cancels_the_child_and_starts_the_codelet_anew(office):
    await office.upload(CHILD, parent("Nest", "answer"))
    number = await office.launch()
    (first,) = await children(office)
    await office.do(number, commands.Repair(("Call",), ("Call",), reason="Wrong input"))
    await office.state(first, "cancelled")
    _, second = await children(office, 2)
    await office.complete(second, "Work", answer=1)
    assert (await office.result(number))["answer"] == "1"
