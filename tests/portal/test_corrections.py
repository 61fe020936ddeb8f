"""An administrator corrects a case while a clerk has its form open."""

import pytest

from marina.core.commands import UpdateCaseData
from marina.core.documents import parse
from testbed.models import model, net, offer, task

pytestmark = pytest.mark.asyncio(loop_scope="module")

CHECK = task("A", resourcing=offer("Clerk"), reads="cost note", writes="cost note")
MODEL = model(
    net("Net", "start > A > B > end", CHECK, locals={"cost": "long=48000", "note": "string"})
)


@pytest.mark.parametrize("meanwhile", ["nothing", "draft", "release", "revert"])
async def test_only_a_clerk_who_has_seen_the_correction_can_undo_it(town, meanwhile):
    await town.upload(MODEL)
    clerk, number = await town.hire("clerk1", "Clerk"), await town.launch()
    await clerk.get("/work")
    await clerk.press("Start")
    path = clerk.path
    if meanwhile in ("draft", "release"):
        await clerk.press("Save draft", {"data/note": "seen"})
    if meanwhile == "release":
        await clerk.press("Release")
    await town.run(number, UpdateCaseData("<Net><cost>84000</cost></Net>"))
    if meanwhile == "release":
        await clerk.press("Start")
    if meanwhile != "nothing":
        await clerk.get(path)
        assert clerk.page.xpath("//input[@name='data/cost']/@value") == ["84000"]
    await clerk.press("Complete", {"data/cost": "48000"} if meanwhile == "revert" else {})
    assert "is complete" in clerk.text
    expected = "48000" if meanwhile == "revert" else "84000"
    assert parse((await town.case(number)).data).findtext("cost") == expected
