"""A clerk's day with many offers: by pointer, by keyboard alone and on a phone."""

import asyncio

import pytest
import pytest_asyncio
from playwright.async_api import expect

from testbed.fleet import eventually
from tests.browser import PHONE, assert_usable, browsing, needs_chromium, tab_to
from tests.portal.test_in_a_browser import PATIENCE, button, log_in
from tests.portal.test_worklist import REQUEST, request, titles

pytestmark = [pytest.mark.asyncio(loop_scope="module"), needs_chromium]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with browsing() as running:
        yield running


async def with_offers(town, count):
    """Gives a colleague of clerk1."""
    await town.upload(REQUEST.encode())
    await town.enrol("clerk1", "Clerk", launches=True)
    await asyncio.gather(*(town.launch(request(f"Citizen{n}")) for n in range(count)))
    return await town.hire("clerk2", "Clerk")


async def press(page, locator, key="Enter"):
    await tab_to(page, locator)
    await page.keyboard.press(key)


async def says(page, text):
    await expect(page.get_by_role("status")).to_contain_text(text, **PATIENCE)


async def test_a_clerk_finds_claims_notes_and_works_on_by_keyboard_on_a_phone(browser, town):
    colleague = await with_offers(town, 2)
    for name in ("Jansen", "Janssen"):
        await town.launch(request(name, "2020-01-01"))

    async def is_indexed():
        return len(await titles(colleague, "/work?q=jans")) == 2

    await eventually(is_indexed)
    page = await log_in(browser, town, "clerk1", viewport=PHONE)
    await tab_to(page, page.get_by_label("Search"))
    await page.keyboard.type("jans\n")
    await page.wait_for_url("**/work?q=jans*")
    for name in ("Jansen", "Janssen"):
        await press(page, page.get_by_label(f"Select Check, {name} "), "Space")
    await assert_usable(page)
    await page.set_viewport_size(PHONE)
    await press(page, button(page, "Claim selected"))
    await says(page, "claimed 2 work items")
    await page.reload()
    await press(page, button(page, "Next item"))

    await tab_to(page, page.get_by_label("New note"))
    await page.keyboard.type("Called back")
    await button(page, "Complete and next").press("Enter")
    await expect(page.get_by_label("New note")).to_be_focused(**PATIENCE)
    await press(page, button(page, "Add note"))
    await says(page, "note is added")
    await assert_usable(page)
    await press(page, button(page, "Complete and next"))
    await expect(page.locator(".lead")).to_contain_text("Janssen", **PATIENCE)
    await press(page, button(page, "Complete and next"))
    await says(page, "There is no next item")
    assert "q=jans" in page.url

    await page.reload()
    await press(page, page.get_by_role("link", name="Away"))
    await tab_to(page, page.get_by_label("Stand-in"))
    await page.keyboard.type("clerk2")
    await press(page, button(page, "Save"))
    await says(page, "absence is saved")
    await assert_usable(page)


async def test_a_list_keeps_its_place_and_moves_nothing_under_the_pointer(browser, town):
    colleague = await with_offers(town, 45)
    page = await log_in(browser, town, "clerk1")
    await page.clock.install()
    await page.get_by_role("link", name="Next page").click()
    await page.wait_for_url("**after=*")
    address, rows = page.url, page.locator("#offered tbody tr")
    await rows.nth(15).scroll_into_view_if_needed()
    before = await rows.nth(15).bounding_box()
    await button(rows.nth(15), "Claim").click()
    await says(page, "is now yours")
    await page.wait_for_load_state()
    assert page.url == address
    assert (await rows.nth(15).bounding_box())["y"] == pytest.approx(before["y"], abs=2)

    taken = await rows.nth(13).get_attribute("data-key")
    target = button(
        page.locator(f"[data-key='{await rows.nth(15).get_attribute('data-key')}']"), "Claim"
    )
    await target.hover()
    before = await target.bounding_box()
    await colleague.post(f"/work/{taken}/claim")
    await town.launch(request("Newcomer"))
    await page.clock.fast_forward(11_000)
    await expect(rows.last).to_contain_text("Newcomer", **PATIENCE)
    await expect(button(rows.nth(13), "Claim")).to_be_disabled()
    assert await target.bounding_box() == before


async def test_enter_in_a_field_launches_nothing(browser, town):
    record = await town.upload(b"model: m\ninput: {a: text, b: text}\ntasks: {A: {role: Clerk}}")
    page = await log_in(browser, town, "admin", town.added.yawl_password)
    await page.goto(f"{town.url}/launch/{record.id}")
    await page.get_by_label("A", exact=True).press_sequentially("one\n")
    await page.get_by_label("B", exact=True).fill("two")
    await press(page, button(page, "Launch case"))
    await page.wait_for_url("**/cases/1")
    assert "<b>two</b>" in (await town.case(1)).data
