import pytest
from playwright.async_api import expect

from testbed.corpus import ROOT
from tests.browser import assert_usable, browsing, needs_chromium
from tests.portal.test_in_a_browser import button, complete, log_in, start

pytestmark = [needs_chromium, pytest.mark.asyncio(loop_scope="module")]


async def test_two_lanes_take_a_claim_to_its_end(town):
    await town.upload((ROOT / "examples/expenses.bpmn").read_bytes())
    await town.enrol("ada", "Employee", launches=True)
    await town.enrol("bo", "Manager")
    async with browsing() as browser:
        ada, bo = [await log_in(browser, town, login) for login in ("ada", "bo")]
        await ada.get_by_role("link", name="Launch").click()
        await ada.get_by_role("link", name="Expenses").click()
        await expect(ada.get_by_label("Amount in euros")).to_have_count(0)
        await button(ada, "Launch").click()
        await start(town, ada, "Claim expenses")
        await ada.get_by_label("What was it for?").fill("Train")
        await ada.get_by_label("Amount in euros").fill("250")
        await complete(ada)
        await start(town, bo, "Approve")
        await expect(bo.get_by_text("Train", exact=True)).to_be_visible()
        admin = await log_in(browser, town, "admin", town.added.yawl_password)
        await admin.goto(f"{town.url}/cases/1")
        await expect(admin.locator('[data-task="Approve"]')).to_have_attribute("data-state", "busy")
        await assert_usable(admin)
        await bo.get_by_label("Approved?").select_option("no")
        await complete(bo)
    assert (await town.case(1)).state == "completed"
