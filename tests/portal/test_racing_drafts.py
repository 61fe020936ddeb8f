"""Two windows save one item's draft, and both have read it before either writes."""

import pytest

from marina_router.services.work import Work
from testbed.models import model, net, offer, task

pytestmark = pytest.mark.asyncio(loop_scope="module")

FILL = task("Fill", writes="one two", resourcing=offer("Clerk"))
FORM = model(net("Net", "start > Fill > end", FILL, locals={"one": "string", "two": "string"}))


@pytest.mark.parametrize("field", ["one", "two"])
async def test_a_save_that_is_overtaken_is_merged_or_told_of_the_clash(town, monkeypatch, field):
    await town.upload(FORM)
    slow, quick = await town.hire("ann", "Clerk"), await town.log_in("ann")
    await town.launch()
    await slow.post(f"{(await slow.offered())[0]}/start")
    await quick.get(slow.path)
    save_draft = Work.save_draft

    async def overtaken(work, draft):
        monkeypatch.undo()
        await quick.press("Save draft", {"data/one": "quick"})
        await save_draft(work, draft)

    monkeypatch.setattr(Work, "save_draft", overtaken)
    await slow.press("Save draft", {f"data/{field}": "slow"})

    assert ("Changed elsewhere" in slow.text) == (field == "one")
    await quick.get(quick.path)
    saved = quick.page.xpath("//input[@name='data/one' or @name='data/two']/@value")
    assert [one for one in saved if one] == (["quick"] if field == "one" else ["quick", "slow"])
