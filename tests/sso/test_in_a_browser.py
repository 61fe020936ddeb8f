"""Single sign-on as people meet it, in the portal and on the dashboard."""

import pytest
import pytest_asyncio
from playwright.async_api import expect

from marina_router.services import portal_logins
from tests.browser import assert_usable, browsing, needs_chromium
from tests.management.admin import administered

pytestmark = [needs_chromium, pytest.mark.asyncio(loop_scope="module")]
SIGN_ON = "Log in with single sign-on"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with browsing() as running:
        yield running


async def sign_on(page, subject):
    await page.get_by_role("link", name=SIGN_ON).click()
    await page.get_by_placeholder("sub").fill(subject)
    await page.get_by_role("button", name="Authorize").click()


async def test_an_administrator_sets_it_up_and_turns_passwords_off(browser, town, provider):
    await town.api("DELETE", "/sso")
    provider.put_user("s1", preferred_username="jo", name="Jo Jansen", groups=["chiefs"])
    page = await browser.visitor()
    await page.goto(f"{town.url}/settings")
    await page.get_by_label("User name").fill("admin")
    await page.get_by_label("Password").fill(town.added.yawl_password)
    await page.get_by_role("button", name="Log in").click()
    await page.get_by_role("link", name="Set up single sign-on").click()
    for name, value in town.client.items():
        await page.locator(f"[name={name}]").fill(value)
    rule = page.get_by_role("group", name="Rule 1")
    for label, value in {"Claim": "groups", "Value": "chiefs", "Roles": "Clerk, Lead"}.items():
        await rule.get_by_label(label).fill(value)
    await rule.get_by_label("Administrator").check()
    await page.get_by_role("button", name="Save settings").click()
    await expect(page.get_by_role("status")).to_have_text("The settings are saved.", timeout=60_000)
    await assert_usable(page)

    await page.get_by_role("button", name="Log out").click()
    await page.get_by_role("link", name=SIGN_ON).wait_for()
    await page.goto(f"{town.url}/settings/sso")
    await assert_usable(page)
    await sign_on(page, "s1")
    await page.get_by_label("People may also log in with a password").uncheck()
    await page.get_by_role("button", name="Save settings").click()
    await page.get_by_text("The settings are saved.").wait_for()
    assert (await town.people())["jo"]["roles"] == ["Clerk", "Lead"]

    # The login ends while a form is open. What was typed survives the way to the provider.
    await page.goto(f"{town.url}/settings")
    await page.get_by_label("Name", exact=True).fill("Typed before")
    (session,) = (one for one in await page.context.cookies() if one["name"].endswith("session"))
    await portal_logins.log_out(await town.tenant(), session["value"])
    await page.get_by_role("button", name="Save settings").click()
    await page.get_by_text("Your login has ended").wait_for()
    assert await page.locator("[type=password]").count() == 0
    await sign_on(page, "s1")
    await page.get_by_text("What you entered is below.").wait_for()
    assert await page.get_by_label("Name", exact=True).input_value() == "Typed before"


async def test_an_operator_logs_in_to_the_dashboard(browser, shared_fleet, provider):
    provider.put_user("s1", preferred_username="ops", groups=["platform"])
    provider.put_user("s2", groups=["clerks"])
    async with administered(shared_fleet) as admin:
        client = provider.register(f"{admin.url}/login/sso/callback")
        await admin.patch(
            "/sso", json=client | {"rules": [{"claim": "groups", "value": "platform"}]}
        )
        page = await browser.visitor()
        await page.goto(f"{admin.url}/tenants")
        await sign_on(page, "s2")
        await page.get_by_text("Your account has no access here.").wait_for()
        await assert_usable(page)
        await sign_on(page, "s1")
        await page.get_by_role("heading", name="Tenants").wait_for()
        assert "ops" in await page.locator(".user").inner_text()
        await page.get_by_role("button", name="Log out").click()
        await page.get_by_text("You have logged out.").wait_for()
