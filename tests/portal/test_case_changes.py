"""Repairing a case and moving it to another version, as an administrator does."""

import pytest
from playwright.async_api import expect

from testbed.models import model, net, task
from tests.browser import assert_usable, browsing, needs_chromium

pytestmark = pytest.mark.asyncio(loop_scope="module")

FIRST = model(
    net(
        "Permit",
        "start > Register > Check > Grant, Refuse > end",
        task("Register", writes="cost"),
        task("Check", reads="cost", when={"Grant": "false()"}),
        locals={"cost": "long=1"},
    )
)
SECOND = model(
    net(
        "Permit",
        "start > Intake > Assess > Advise > Grant, Refuse > end",
        task("Assess", reads="fee zone"),
        task("Advise", when={"Grant": "true()"}),
        inputs={"zone": "string"},
        locals={"fee": "long"},
    ),
    version="0.2",
)


async def registered(town):
    await town.upload(FIRST)
    number, admin = await town.launch(), await town.admin()
    await admin.do((await admin.unassigned())[0], {"data/cost": "4800"})
    return number, admin


async def test_a_repair_is_previewed_and_needs_a_reason(town):
    number, admin = await registered(town)
    await admin.get(f"/cases/{number}/repair?cancel={number}:Check")
    assert "nothing would be left to do" in admin.text
    assert "Repair the case" not in admin.text
    await admin.get(f"/cases/{number}/repair?cancel={number}:Check&enable={number}:Grant")
    assert "Withdrawn: Check. New work: Grant." in admin.text
    assert await admin.press("Repair the case") == 422
    assert "needs a reason" in admin.text
    await admin.press("Repair the case", {"reason": "<b>Decided</b> in court"})
    assert "The case is repaired." in admin.text
    await admin.press("Cancel case", {"reason": "Withdrawn"})
    await admin.get(f"/cases/{number}/timeline")
    assert "by cancelling Check and enabling Grant: <b>Decided</b> in court" in admin.text
    assert "The case was cancelled: Withdrawn" in admin.text
    assert await admin.get(f"/cases/{number}/repair") == 409


async def test_only_administrators_change_cases(town):
    number, _ = await registered(town)
    clerk = await town.hire("carla")
    for page in ("repair", "migrate"):
        assert await clerk.get(f"/cases/{number}/{page}") == 403


async def test_a_draft_and_history_survive_a_move_that_renames_all(town):
    await town.upload(FIRST)
    number, admin = await town.launch(), await town.admin()
    await admin.post(f"{(await admin.unassigned())[0]}/start")
    work = admin.path
    await admin.press("Save draft", {"data/cost": "4800"})
    intake = task("Intake", writes="fee")
    renamed = net("Request", "start > Intake > end", intake, locals={"fee": "long"})
    await town.upload(model(renamed, uri="Permit", version="0.2"))
    await admin.get(f"/cases/{number}/migrate?task.Register=Intake&variable.cost=fee")
    await admin.press("Move to version 0.2")
    await admin.get(work)
    assert admin.page.xpath("//input[@name='data/fee']/@value") == ["4800"]
    await admin.press("Complete")
    await admin.get(f"/cases/{number}/timeline")
    for line in ("Register was started", "from version 0.1 to 0.2", "Intake was completed"):
        assert line in admin.text


@pytest.mark.parametrize("is_open", [True, False])
async def test_a_drafts_answer_to_a_question_that_is_gone_stays_in_sight(town, is_open):
    def version(number, asked):
        note, texts = task("Note", writes=asked), dict.fromkeys(asked.split(), "string=as given")
        return model(net("Permit", "start > Note > end", note, locals=texts), version=number)

    await town.upload(version("0.1", "remark untouched kept"))
    number, admin = await town.launch(), await town.admin()
    await admin.post(f"{(await admin.unassigned())[0]}/start")
    work = admin.path
    await admin.press("Save draft", {"data/remark": "The oak is sick"})
    await town.upload(version("0.2", "kept"))
    moved = await town.api("POST", f"/cases/{number}/migrate", json={})
    assert "Note has a draft, and no longer asks for remark, untouched." in moved.text
    if is_open:
        assert await admin.press("Complete") == 422
        assert "The oak is sick" in admin.text and "Copy in what you need" in admin.text
    for _ in range(2):
        await admin.get(work)
        assert admin.page.xpath("//input[@readonly]/@value") == ["The oak is sick"]
        await admin.press("Save draft", {"data/kept": "Fell it"})
    await admin.press("Complete")
    assert (await town.case(number)).ended_at


@needs_chromium
async def test_a_case_is_moved_and_sent_back_in_a_browser(town):
    number, _ = await registered(town)
    await town.upload(SECOND)
    async with browsing() as browser:
        page = await browser.visitor()
        await page.goto(f"{town.url}/cases/{number}")
        await page.fill("[name=login]", "admin")
        await page.fill("[name=password]", town.added.yawl_password)
        await page.keyboard.press("Enter")
        await page.get_by_role("link", name="Change version").click()
        await page.get_by_text("Check is enabled, and the new version has no such task").wait_for()
        await page.get_by_label("Check becomes").select_option("Assess")
        await page.get_by_label("The variable cost becomes").select_option("fee")
        await page.get_by_role("button", name="Preview", exact=True).click()
        await page.get_by_label("Zone").fill("North")
        await page.get_by_label("Reason").fill("The new law")
        await page.get_by_role("button", name="Preview with these values").click()
        await page.get_by_text("The case can finish, whatever is chosen in it.").wait_for()
        await assert_usable(page)
        mapping = page.get_by_label("The variable cost becomes")
        await mapping.select_option("zone")
        await page.get_by_role("button", name="Move to version 0.2").click()
        await expect(mapping).to_be_focused()
        await mapping.select_option("fee")
        await page.get_by_role("button", name="Move to version 0.2").click()
        await page.get_by_role("link", name="Earlier, on version 0.1").click()
        await page.locator("#drawing").get_by_text("Register").first.wait_for(state="attached")
        await page.get_by_role("link", name="Repair").click()
        await page.get_by_label("Go back to").select_option(label="Intake")
        await page.get_by_role("button", name="Preview").click()
        await page.get_by_label("Reason").fill("Papers are missing")
        async with page.expect_navigation():
            await page.get_by_role("button", name="Preview").click()
        await assert_usable(page)
        await page.get_by_role("button", name="Repair the case").click()
        await page.get_by_role("link", name="Timeline").click()
        await page.get_by_text("by going back to Intake: Papers are missing").wait_for()
        await page.get_by_text("from version 0.1 to 0.2: The new law").wait_for()
