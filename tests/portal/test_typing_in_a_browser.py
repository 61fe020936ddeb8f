"""What the forms' script does while people type."""

import pytest
from playwright.async_api import expect

from marina.core.commands import CancelCase
from testbed.town import PASSWORD
from tests.browser import assert_usable, needs_chromium
from tests.portal.test_in_a_browser import (
    PATIENCE,
    browser,  # noqa: F401
    button,
    complete,
    log_in,
)
from tests.portal.test_repeats import count_cases
from tests.portal.test_typed_work import at_work, report

pytestmark = [needs_chromium, pytest.mark.asyncio(loop_scope="module")]


@pytest.fixture
def chromium(browser):  # noqa: F811
    return browser


async def open_form(chromium, town):
    clerk = await at_work(town)
    page = await log_in(chromium, town, "clerk1")
    await page.goto(town.url + clerk.path)
    return page


async def says(page, words):
    await expect(page.locator("main")).to_contain_text(words, **PATIENCE)


async def test_a_draft_is_saved_and_numbers_are_read_back_while_people_type(chromium, town):
    page = await open_form(chromium, town)
    other = await page.context.new_page()
    await other.goto(page.url)
    await page.get_by_label("Note", exact=True).fill("Typed, and never saved")
    await says(page, "Draft saved.")
    await other.get_by_label("Cost").fill("1.250,5")
    await says(other, "Read as 1250.5")
    await other.reload()
    await expect(other.get_by_label("Note", exact=True)).to_have_value("Typed, and never saved")
    await page.get_by_label("Note", exact=True).fill("Typed on")
    await complete(page)
    data = (await town.case(1)).data
    assert "<cost>1250.5</cost>" in data and "<note>Typed on</note>" in data


async def test_a_number_with_two_readings_is_asked_about(chromium, town):
    page = await open_form(chromium, town)
    await page.get_by_label("Cost").fill("1.250")
    await says(page, "Could be 1250 or 1.25")
    await button(page, "Complete").first.click()
    await page.get_by_role("radio", name="1250").check()
    await assert_usable(page)
    await complete(page)
    await says(page, "Cost was read as 1250.")


async def test_whoever_types_hears_that_the_case_is_cancelled(chromium, town):
    page = await open_form(chromium, town)
    await town.run(1, CancelCase())
    await page.get_by_label("Note", exact=True).fill("Too late")
    await says(page, "Not saved. The case has been cancelled")
    await button(page, "Save draft").click()
    await says(page, "What you entered")
    await expect(page.get_by_label("Note", exact=True)).to_have_value("Too late")
    await assert_usable(page)


async def test_after_a_login_the_form_is_back(chromium, town):
    page = await open_form(chromium, town)
    await page.context.clear_cookies()
    await page.get_by_label("Note", exact=True).fill("Still here")
    await says(page, "Not saved. Your login has ended.")
    await button(page, "Complete").first.click()
    await page.get_by_label("User name").fill("clerk1")
    await assert_usable(page)
    await page.get_by_label("Password").fill(PASSWORD)
    await button(page, "Log in").click()
    await says(page, "Draft saved.")
    assert "Still here" in (await town.case(1)).items[-1].draft
    await complete(page)
    assert "<note>Still here</note>" in (await town.case(1)).data


async def test_release_takes_the_last_words_along(chromium, town):
    page = await open_form(chromium, town)
    await page.get_by_label("Note", exact=True).fill("For the next one")
    await button(page, "Release").click()
    await says(page, "is released")
    assert "For the next one" in (await town.case(1)).items[-1].draft


async def test_launch_after_back_makes_no_second_case(chromium, town):
    record = await town.upload(report())
    page = await log_in(chromium, town, "admin", town.added.yawl_password)
    await page.goto(f"{town.url}/launch/{record.id}")
    for _ in range(2):
        await page.get_by_label("Cost").fill("12")
        await button(page, "Launch case").click()
        await page.wait_for_url("**/cases/1")
        await page.go_back()
    assert await count_cases(town) == 1
