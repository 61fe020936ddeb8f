"""From a citizen's form to the mailed decision, on a phone and by keyboard alone."""

import re

import pytest
from playwright.async_api import expect

from testbed.fleet import eventually
from tests.browser import PHONE, assert_usable, browsing, needs_chromium, tab_to
from tests.citizens.test_mail import with_address
from tests.citizens.test_public_forms import PARTY
from tests.smtp import MailServer, configure, text_of

pytestmark = [needs_chromium, pytest.mark.asyncio(loop_scope="module")]


async def type_in(page, answers):
    for label, text in answers.items():
        await tab_to(page, page.get_by_label(label).first)
        await page.keyboard.type(text)


async def press(page, name, then, role="button"):
    await tab_to(page, page.get_by_role(role, name=name).first)
    await page.keyboard.press("Enter")
    await expect(page.locator("main")).to_contain_text(then, timeout=60_000)
    await page.wait_for_load_state()
    await assert_usable(page)
    await page.set_viewport_size(PHONE)


async def test_a_citizen_applies_and_is_mailed_the_decision(town):
    model = await town.upload(PARTY.encode())
    manager = await town.hire("manager1", "Manager")
    async with browsing() as browser:
        admin, citizen = [await browser.visitor(viewport=PHONE) for _ in range(2)]
        await admin.goto(f"{town.url}/models/{model.id}/public")
        await type_in(admin, {"User name": "admin", "Password": town.added.yawl_password + "\n"})
        await press(admin, "Open the form", "Open to the public")
        await citizen.goto(await admin.get_by_label("Its address").input_value())
        await type_in(citizen, {"Your name": "Zoë Jansen", "Street": "Mill Lane"})
        await press(citizen, "Send", "Please correct 2 fields")
        await type_in(citizen, {"Your mail address": "zoe@example.org", "Day": "06062031"})
        await press(citizen, "Send", "will decide within two weeks")
        configure(town.fleet, None, keeps_mail=True)
        await manager.do((await eventually(manager.offered))[0], {"data/granted": "true"})

        async def completed():
            return (await town.case(1)).ended_at

        await eventually(completed)
        configure(town.fleet, None)
        await citizen.reload()
        await expect(citizen.locator("main")).to_contain_text("Your request is granted.")
        await admin.goto(f"{town.url}/settings")
        await press(admin, "See the state of mail", "zoe@example.org", "link")
        await press(admin, "Your street party in Mill Lane", "Decision 1.pdf", "link")


async def test_a_clerk_resets_a_password_and_asks_for_mail(town):
    await with_address(town, "jo")
    async with browsing() as browser, MailServer(town.fleet) as server:
        page, new = await browser.visitor(viewport=PHONE), "a new password"
        await page.goto(f"{town.url}/login")
        await press(page, "Forgotten your password?", "Mail me a link", "link")
        await type_in(page, {"User name or mail address": "jo\n"})
        await page.wait_for_url("**/login")
        await page.goto(re.search(r"http\S+", text_of(await server.next()))[0])
        await assert_usable(page)
        await type_in(page, {"New password": new, "New password again": new + "\n"})
        await page.wait_for_url("**/login")
        await type_in(page, {"User name": "jo", "Password": new + "\n"})
        await page.wait_for_url("**/work*")
        await page.goto(f"{town.url}/account/mail")
        await type_in(page, {"Mail me about new work": " "})
        await press(page, "Save choices", "Your choices are saved.")
        await expect(page.get_by_label("Mail me about new work")).to_be_checked()
