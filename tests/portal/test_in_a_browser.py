import re

import pytest
import pytest_asyncio
from playwright.async_api import expect

from marina.core.commands import FailItem
from marina_router.portal.menus import MODEL_TABS
from testbed.models import model, net
from testbed.town import APPLICATION, PASSWORD, PERMIT
from tests.browser import PHONE, assert_usable, browsing, needs_chromium, tab_to
from tests.datatypes.kinds import SCHEMA

pytestmark = [needs_chromium, pytest.mark.asyncio(loop_scope="module")]
DRAWINGS = {"name": "drawings.pdf", "mimeType": "application/pdf", "buffer": b"%PDF"}
PATIENCE = {"timeout": 60_000}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with browsing() as running:
        yield running


async def log_in(browser, town, login, password=PASSWORD, **options):
    page = await browser.visitor(**options)
    await page.goto(town.url)
    await page.get_by_label("User name").fill(login)
    await page.get_by_label("Password").fill(password)
    await page.keyboard.press("Enter")
    await page.wait_for_url("**/work")
    return page


def button(page, name):
    return page.get_by_role("button", name=name)


async def start(town, page, task):
    await town.settled()
    await page.goto(f"{town.url}/work")
    await button(page, f"Start {task}").click()


async def complete(page):
    await button(page, "Complete").first.click()
    await expect(page.get_by_role("status")).to_contain_text("is complete", **PATIENCE)


async def test_three_clerks_take_a_permit_from_launch_to_archive(browser, town, tmp_path):
    await town.upload(PERMIT)
    staff = {"clerk1": "Front office", "inspector1": "Inspector", "manager1": "Manager"}
    for login, role in staff.items():
        await town.enrol(login, role, launches=login == "clerk1")
    clerk, inspector, manager = [await log_in(browser, town, login) for login in staff]
    drawings = tmp_path / "drawings.pdf"
    drawings.write_bytes(b"%PDF drawings")

    await clerk.get_by_role("link", name="Launch").click()
    await clerk.get_by_role("link", name="Building permit").click()
    await clerk.get_by_label("Born").fill("1980-05-17")
    await clerk.get_by_label("Kind of work").select_option("extension")
    await clerk.get_by_label("Building cost").fill("a lot")
    await button(clerk, "Launch case").click()
    cost = clerk.get_by_role("textbox", name="Building cost")
    await expect(cost).to_have_accessible_description(re.compile("must be a number"), **PATIENCE)
    await cost.fill("48000")
    await button(clerk, "Launch case").click()
    await clerk.wait_for_url("**/work")

    await start(town, clerk, "Register application")
    await clerk.get_by_label("Drawings").set_input_files(drawings)
    await complete(clerk)
    await start(town, clerk, "Check plans")
    await complete(clerk)
    await start(town, clerk, "Send invoice")
    await clerk.get_by_label("Fee").fill("310,50")
    await complete(clerk)
    await start(town, clerk, "Confirm payment")
    await clerk.get_by_label("The fee is paid").check()
    await complete(clerk)

    await start(town, inspector, "Advise on zoning")
    async with inspector.expect_download() as fetching:
        await inspector.get_by_role("link", name="drawings.pdf").click()
    assert (await (await fetching.value).path()).read_bytes() == drawings.read_bytes()
    await complete(inspector)
    await start(town, inspector, "Assess advice")
    await complete(inspector)

    await start(town, manager, "Decide")
    await manager.get_by_label("Grant the permit").check()
    await complete(manager)

    await start(town, clerk, "Issue permit")
    await clerk.get_by_role("textbox", name="Term 1").fill("Build by day")
    await button(clerk, "Add term").click()
    await expect(clerk.get_by_role("textbox", name="Term 2")).to_be_focused(**PATIENCE)
    await clerk.keyboard.type("Keep the oak")
    await complete(clerk)
    await start(town, clerk, "Archive file")
    await complete(clerk)

    case = await town.case(1)
    assert case.state == "completed"
    for value in ("<born>1980-05-17", "<fee>310.50", "<term>Build by day</term><term>Keep the oak"):
        assert value in case.data


async def test_a_task_is_done_with_the_keyboard_alone(browser, town):
    await town.upload(PERMIT)
    await town.enrol("clerk1", "Front office")
    number = await town.launch(APPLICATION)
    page = await log_in(browser, town, "clerk1")
    await tab_to(page, button(page, "Start"))
    await page.keyboard.press("Enter")
    await tab_to(page, button(page, "Delegate"))
    await page.keyboard.press("Enter")
    await expect(page.get_by_label("Person")).to_be_focused(**PATIENCE)
    await page.keyboard.press("Escape")
    await tab_to(page, page.get_by_label("Town"))
    await page.keyboard.type("Urk")
    await page.get_by_label("Drawings").set_input_files(DRAWINGS)
    await tab_to(page, button(page, "Complete").first)
    await page.keyboard.press("Enter")
    await page.wait_for_url("**/work")
    assert "<town>Urk</town>" in (await town.case(number)).data


async def test_new_work_appears_without_a_reload(browser, town):
    await town.upload(PERMIT)
    await town.enrol("clerk1", "Front office")
    page = await log_in(browser, town, "clerk1")
    await page.clock.install()
    await page.reload()
    await town.launch(APPLICATION)
    await page.clock.fast_forward(11_000)
    await button(page, "Claim").click()
    await expect(page.get_by_role("status")).to_contain_text("is now yours", **PATIENCE)


NESTED = model(
    net("Net", "start > A > end", inputs={"bill": "Bill", "to": "Contact", "tree": "Tree"}),
    schema=SCHEMA,
)


async def test_lists_and_choices_work_without_javascript(browser, town):
    record = await town.upload(NESTED)
    page = await log_in(browser, town, "admin", town.added.yawl_password, java_script_enabled=False)
    await page.goto(f"{town.url}/launch/{record.id}")
    await page.get_by_role("radio", name="Box").check()
    await page.get_by_role("textbox", name="Box").fill("12")
    await page.get_by_role("textbox", name="N", exact=True).fill("1")
    await button(page, "Add line").click()
    await page.get_by_label("Price").fill("2")
    await button(page, "Launch case").click()
    await page.wait_for_url("**/cases/1")
    data = (await town.case(1)).data
    assert "<price>2</price>" in data and "<to><box>12</box></to>" in data


async def test_every_page_is_accessible_and_fits_a_phone(browser, town):
    await town.fleet.change_settings(town.added.id, colour="#ffd400", title="A long name " * 4)
    nested, permit = await town.upload(NESTED), await town.upload(PERMIT)
    page = await log_in(browser, town, "admin", town.added.yawl_password)
    await assert_usable(page)
    clerk = await town.hire("clerk1", "Front office", name="Unbroken" * 12)
    for _ in range(2):
        await town.launch(APPLICATION, "Reference" * 15)
    await clerk.do((await clerk.offered())[0])
    await town.run(2, FailItem(":Register", "It failed."))
    await town.settled()
    item = (await clerk.offered())[0]
    paths = "/login /account /work/all /launch /cases /cases/incidents /cases/2 /cases/1/data"
    paths += " /cases/1/timeline /models /people /people/new /people/units/role /settings /none"
    paths += " /cases/1/notes"
    for path in [*paths.split(), *(f"/models/{permit.id}{tab.path}" for tab in MODEL_TABS), item]:
        assert (await page.goto(town.url + path)).ok or path == "/none"
        await assert_usable(page)
        await page.set_viewport_size(PHONE)
        too_wide = "all => all.filter(one => one.scrollWidth > one.clientWidth + 1).length"
        assert await page.locator(".table").evaluate_all(too_wide) == 0, path
    await button(page, "Assign").first.click()
    await assert_usable(page)
    await page.goto(f"{town.url}/launch/{nested.id}")
    await button(page, "Add line").click()
    await page.get_by_label("Price").wait_for()
    await button(page, "Launch case").click()
    await page.get_by_role("alert").wait_for()
    await assert_usable(page)
