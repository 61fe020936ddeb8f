import re

import pytest
from axe_playwright_python.async_playwright import Axe
from playwright.async_api import expect

from testbed.corpus import ROOT
from tests.browser import assert_usable, needs_chromium, tab_to
from tests.portal.test_in_a_browser import (
    PATIENCE,
    browser,  # noqa: F401
    button,
    log_in,
)

pytestmark = [needs_chromium, pytest.mark.asyncio(loop_scope="module")]


@pytest.fixture
def chromium(browser):  # noqa: F811
    return browser


async def assert_accessible(page):
    """Stricter than `assert_usable`: axe finds nothing at all."""
    found = (await Axe().run(page)).response["violations"]
    assert [(one["id"], [node["html"] for node in one["nodes"]]) for one in found] == []


async def says(page, part, words):
    await expect(page.locator(part)).to_contain_text(words, **PATIENCE)


async def open_editor(chromium, town, start):
    page = await log_in(chromium, town, "admin", town.added.yawl_password)
    await page.goto(f"{town.url}/models")
    await page.get_by_role("link", name="Write a model").click()
    await button(page, start).click()
    await says(page, "#verdict", "ound")
    return page


async def replace(page, old, new):
    text = await page.locator("#text").input_value()
    assert old in text
    await page.locator("#text").fill(text.replace(old, new))


async def caret_line(page):
    return await page.locator("#text").evaluate(
        "area => area.value.slice(area.selectionStart).split('\\n')[0]"
    )


async def test_a_loaded_model_is_corrected_compared_and_published(chromium, town):
    await town.upload((ROOT / "examples/parking.yaml").read_bytes())
    page = await open_editor(chromium, town, "Edit Parking permit")
    await page.locator("[data-task=Decide] rect").first.click()
    assert await caret_line(page) == "Decide:"
    await expect(page.locator("#pane").get_by_label("Granted")).to_be_visible(**PATIENCE)
    await assert_accessible(page)

    await replace(page, "writes: [resident]", "writes: [residnet]")
    await says(page, "#verdict", 'Did you mean "resident"')
    await page.keyboard.press("F8")
    assert await caret_line(page) == "writes: [residnet]"
    await says(page, "#lines .fault", "residnet")
    await assert_accessible(page)
    await replace(page, "residnet", "resident")
    await replace(page, "join: all", "join: any")
    await says(page, "#verdict", "Unsound")
    await assert_accessible(page)
    await replace(page, "join: any", "join: all")
    await replace(page, "5 working days", "3 working days")
    await page.get_by_role("tab", name="Changes").click()
    await says(page, "#pane ins", "due: 3 working days")
    await says(page, "#pane del", "due: 5 working days")
    await assert_accessible(page)

    await button(page, "Publish").click()
    await says(page, "#publication", "version 1.1")
    await assert_accessible(page)
    await page.locator("#publish .primary").dblclick()
    await says(page, "main", "is published as version 1.1")
    assert len((await town.tenant()).specifications) == 2
    await button(page, "Edit").click()
    await expect(page.locator("#text")).to_have_value(re.compile("3 working days"))


async def test_a_trial_case_follows_the_clock_messages_and_edits(chromium, town):
    page = await open_editor(chromium, town, "Start from Payment")
    await page.get_by_role("tab", name="Trial case").click()
    await says(page, "#now", "Launch a trial case")
    await page.get_by_label("Invoice").fill("F-7")
    await page.get_by_label("Quantity").fill("many")
    await button(page, "Launch").click()
    await says(page, "#pane", "Please correct 1 field")
    await page.get_by_label("Quantity").fill("4")
    await button(page, "Launch").press("Enter")
    await says(page, "#pane", 'the message "payment" with the key "F-7"')
    await assert_accessible(page)
    await assert_usable(page)
    await button(page, "Next timer, in 30 d").click()
    await says(page, "#now", "The case is completed")
    await button(page, "Undo").click()
    await page.get_by_label("Amount").fill("50")
    await button(page, "Send the message").click()
    await says(page, "#now", "Deliver")
    await page.get_by_label("Delivered").check()
    await replace(page, "12.50", "100")
    await says(page, "#pane .generated", "400")
    await expect(page.get_by_label("Delivered")).to_be_checked()
    await replace(page, "Paid", "Settled")
    await says(page, "#pane", "Step 2 of your trial no longer fits")
    assert (await town.api("GET", "/cases")).json()["items"] == []


async def test_it_works_by_keyboard(chromium, town):
    page = await open_editor(chromium, town, "Start from One task")
    await tab_to(page, page.locator("#text"))
    await page.keyboard.press("Control+End")
    await page.keyboard.press("Tab")
    await page.keyboard.type("File:\nrole: Archive")
    await says(page, "#picture", "File")
    assert (await page.locator("#text").input_value()).endswith("\n  File:\n    role: Archive")
    await page.keyboard.press("Escape")
    await tab_to(page, page.locator("#picture a:has([data-task=Decide])"))
    await page.keyboard.press("Enter")
    assert await caret_line(page) == "Decide:"
    await tab_to(page, page.get_by_role("tab", name="Forms"))
    await page.keyboard.press("ArrowLeft")
    await expect(page.locator("#help")).to_be_visible()
    await assert_usable(page)
    await page.set_viewport_size({"width": 375, "height": 1300})


async def test_nothing_typed_is_lost_to_another_tab_an_outage_or_an_ended_login(chromium, town):
    page = await open_editor(chromium, town, "Start from One task")
    other, address = await page.context.new_page(), page.url
    await other.goto(address)
    await replace(page, "title: Request", "title: First")
    await says(page, "#saved", "Saved")
    await replace(other, "title: Request", "title: Second")
    await expect(other.locator("#copied")).to_be_visible(**PATIENCE)
    for tab, title in ((page, "First"), (other, "Second")):
        await tab.reload()
        await says(tab, "h1", title)

    await other.route("**/save", lambda route: route.abort())
    await replace(other, "Second", "Typed in an outage")
    await says(other, "#saved", "Not saved")
    copy = other.url
    await other.close()
    other = await page.context.new_page()
    await other.goto(copy)
    await says(other, "h1", "Typed in an outage")
    await says(other, "#saved", "Saved")

    await button(other, "Log out").click()
    await other.get_by_label("User name").fill("admin")
    await replace(page, "First", "Typed when logged out")
    await says(page, "#saved", "Your login has ended")
    await other.get_by_label("Password").fill(town.added.yawl_password)
    await other.keyboard.press("Enter")
    await other.wait_for_url("**/work")
    await page.keyboard.press("Control+s")
    await says(page, "#saved", "Saved")
    await other.goto(f"{town.url}/models/drafts")
    titles = await other.locator("[aria-label=Drafts] a").all_inner_texts()
    assert titles == ["Typed when logged out", "Typed in an outage"]
    await assert_accessible(other)
