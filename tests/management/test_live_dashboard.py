"""The dashboard says what is so, also on a page that has been open for a while.

One browser and one fleet serve all tests. Each has a tenant of its own.
"""

import pytest
import pytest_asyncio
from playwright.async_api import expect

from marina.core.refusals import Refusal
from marina.store import fleet_events
from marina.store.fleet_events import EventKind, record_fleet_event
from marina.store.nodes import Node, Role, record_node_heartbeat
from marina.store.placement import remove_drained_engine
from marina.store.tenants import Quotas
from marina_router.outbound import Unreachable
from testbed.corpus import ROOT
from testbed.fleet import Fleet
from tests.browser import assert_usable, browsing, needs_chromium
from tests.engine.driving import COUNTER, Recipient, TenantDriver
from tests.management.admin import administered, items
from tests.management.test_dashboard import PATIENT, logged_in

pytestmark = [needs_chromium, pytest.mark.asyncio(loop_scope="module")]

_HURRY = (
    "{ const wait = setTimeout; window.setTimeout = (f, ms) => wait(f, ms == 2000 ? 200 : ms) }"
)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def admin(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('live')}/marina.db"
    async with Fleet(url, engines=1) as fleet, administered(fleet) as client:
        yield client


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def page(admin):
    async with browsing() as browser:
        page = await logged_in(browser, admin, "/audit")
        await page.add_init_script(_HURRY)
        yield page


async def shows(locator, text):
    await expect(locator).to_contain_text(text, **PATIENT)


async def test_the_overview_and_an_engines_page_keep_its_history(admin, page, monkeypatch):
    write = admin.fleet.database.write
    await page.goto(admin.url)
    await shows(page.locator("#events"), "It runs as process")
    await write(record_fleet_event, "engine/1", EventKind.FROZEN, "Process 7 is silent.")
    await write(record_fleet_event, "router/1", EventKind.CRASHED, "Its process ended.")
    await shows(page.locator("#events"), "Process 7 is silent.")
    await page.get_by_role("link", name="2 failures").click()
    await shows(page.locator("#events"), "crashed router 1")
    await assert_usable(page)
    await page.goto(f"{admin.url}/fleet/engines/1")
    await shows(page.locator("#events"), "frozen engine 1")
    await expect(page.locator("#events")).not_to_contain_text("router 1")

    monkeypatch.setattr(fleet_events, "KEPT_EVENTS", 2)
    await write(fleet_events.delete_old_fleet_events)
    assert [one["kind"] for one in await items(admin, "/events", limit=1)] == ["crashed", "frozen"]


async def test_counts_states_and_actions_follow_on_an_open_page(admin, page):
    desk = await TenantDriver.open(admin.fleet, "ede")
    await page.goto(f"{admin.url}/tenants/ede")
    tree = page.locator(".tree")
    await shows(tree, "0 launched")
    await page.get_by_role("button", name="Contents of specification").click()
    await shows(tree, "No cases.")
    numbers = [await desk.launch() for _ in range(21)]
    await shows(tree, "21 launched")
    await page.get_by_role("button", name="More cases").click()
    await expect(tree.get_by_text("running")).to_have_count(21, **PATIENT)
    await desk.count_to(numbers[0], -1)  # which is on the second page
    await shows(tree, "completed")
    await shows(tree, "20 open")

    await admin.post("/tenants/ede/suspend")
    await shows(page.locator("h1"), "suspended")
    await page.get_by_role("button", name="Resume").click()
    await shows(page.locator("h1"), "active")
    await admin.patch("/tenants/ede", json={"keep_finished_days": 7})
    await shows(page.locator("#details"), "7 days")


async def test_a_removed_engine_is_not_shown_as_serving(admin, page):
    engine = await admin.fleet.start_engine()
    await page.goto(f"{admin.url}/fleet/engines/{engine}")
    await shows(page.locator("h1"), "serving")
    await admin.delete(f"/engines/{engine}")
    assert await admin.fleet.database.write(remove_drained_engine, engine)
    await admin.fleet.stop_engine(engine)
    await shows(page.locator("h1"), "removed")
    await expect(page.locator("main").get_by_role("button")).to_have_count(0)
    await expect(page.locator("#charts")).to_have_count(0)


async def test_a_failing_destination_stays_listed_through_an_engines_restart(admin, page):
    desk, recipient = await TenantDriver.open(admin.fleet, "oss"), Recipient(admin.fleet)
    recipient.refuses, recipient.error = (lambda _: True), Unreachable("It is down.")
    await desk.subscribe()
    await desk.launch()
    await page.goto(f"{admin.url}/deliveries")
    await shows(page.locator("#deliveries"), "It is down.")
    before = await items(admin, "/deliveries")

    await admin.post("/tenants/oss/suspend")  # so that no new attempt fails
    await admin.fleet.stop_engine(1)
    await shows(page.locator("#deliveries"), "Engine 1 has stopped answering")
    assert await items(admin, "/deliveries") == before
    await admin.fleet.start_engine(1)
    await expect(page.locator("#deliveries")).not_to_contain_text("has stopped", **PATIENT)
    assert await items(admin, "/deliveries") == before

    recipient.refuses = lambda _: False
    await admin.post("/tenants/oss/resume")
    await shows(page.locator("#deliveries"), "All events are getting through")


async def test_a_tenants_page_names_each_quota_that_refuses_and_its_incidents(admin, page):
    quotas = Quotas(open_cases_per_specification=2, specifications=2)
    desk = await TenantDriver.open(admin.fleet, "urk", quotas=quotas)
    await page.goto(f"{admin.url}/tenants/urk")
    number = await desk.launch()
    second = COUNTER.replace("<version>0.1<", "<version>0.2<")
    desk.specification = await admin.fleet.upload("urk", second)
    await desk.launch()
    with pytest.raises(Refusal, match="at most 2 open cases per specification"):
        await desk.launch()
    alerts = page.locator("#alerts")
    await shows(alerts, "2 open cases of Count, and its quota per specification is 2. Launches")
    await shows(alerts, "2 specifications, and its quota is 2. Its uploads are refused.")
    await desk.sql(f"INSERT INTO incidents VALUES ({desk.id}, {number}, 1, 5, 'No', 'Add', '')")
    await shows(alerts, "It has 1 open incident.")
    await admin.patch("/tenants/urk", json={"quotas": {"requests_per_second": 0}})
    await shows(alerts, "its quota is 0. Further requests are refused.")


async def test_a_reference_model_is_published_listed_and_withdrawn(admin, page):
    async def publish(content):
        file = {"name": "model.yaml", "mimeType": "text/yaml", "buffer": content}
        await dialog.get_by_label("Model", exact=True).set_input_files(file)
        await dialog.get_by_role("button", name="Publish").click()

    await page.goto(f"{admin.url}/references")
    dialog = page.get_by_role("dialog")
    await page.get_by_role("button", name="Publish").click()
    await dialog.get_by_label("Name").fill("permit")
    await publish(b"tasks: [")
    await expect(dialog.get_by_role("alert")).to_be_visible(**PATIENT)
    await expect(dialog.get_by_label("Name")).to_have_value("permit")
    await publish((ROOT / "examples/permit.yaml").read_bytes())
    await shows(page.get_by_role("status"), "permit is published.")
    assert [one["name"] for one in await items(admin, "/references")] == ["permit"]
    await assert_usable(page)

    await page.locator("#reference-permit").get_by_role("button", name="Withdraw").click()
    await dialog.get_by_role("button", name="Withdraw").click()
    await shows(page.locator("#references"), "No reference models")
    assert await items(admin, "/references") == []


async def test_a_mistyped_organisation_can_be_corrected(admin, page):
    await admin.post("/tenants", json={"name": "den-haag"})
    await page.goto(f"{admin.fleet.url}/portal/den-hag/")
    await page.get_by_role("link", name="Go to the start page").click()
    field = page.get_by_label("Your organisation")
    await field.fill("Den Hag")
    await field.press("Enter")
    await shows(page.locator("main"), "No organisation has this name.")
    await expect(field).to_have_value("Den Hag")
    await field.fill("Den Haag")
    await field.press("Enter")
    await page.wait_for_url("**/portal/den-haag/login*")


async def test_a_refused_dialog_comes_back_with_its_input(admin, page):
    async def refused(name, error):
        await dialog.get_by_role("button", name=name).click()
        await shows(dialog, error)

    await admin.post("/tenants", json={"name": "epe"})
    dialog, settings = page.get_by_role("dialog"), f"{admin.url}/tenants/epe/settings"
    await page.goto(settings)
    await page.get_by_role("button", name="Rotate secrets").click()
    for box in await dialog.get_by_role("checkbox").all():
        await box.uncheck()
    await dialog.get_by_role("combobox").select_option("86400")
    await refused("Rotate secrets", "Choose what to replace.")
    await expect(dialog.get_by_role("combobox")).to_have_value("86400")

    await page.goto(settings)
    await page.get_by_role("button", name="Remove tenant").click()
    await dialog.get_by_role("textbox").fill("ep")
    await refused("Remove tenant", "Nothing was removed.")
    await expect(dialog.get_by_role("textbox")).to_have_value("ep")

    await page.goto(settings)
    await page.get_by_role("button", name="Change retention").click()
    await dialog.get_by_role("spinbutton").fill("30")
    await admin.patch("/tenants/epe", json={"keep_finished_days": 7})
    await refused("Change retention", "is now “7”")
    await dialog.get_by_role("button", name="Change retention").click()
    await shows(page.get_by_role("status"), "The retention is changed.")
    assert (await admin.get("/tenants/epe")).json()["keep_finished_days"] == 30


async def test_a_codelet_or_pool_that_no_node_has_is_named(admin, page):
    await admin.post("/tenants", json={"name": "ens"})
    node = Node("a", (Role.ENGINE,), "127.0.0.1", 1, 2, 2, 0, (), ("archive",), ("Scan",))
    await admin.fleet.database.write(record_node_heartbeat, node)
    await page.goto(f"{admin.url}/tenants/ens/settings")
    await page.get_by_label("Codelets").fill("Scan, Fax")
    await page.get_by_label("Pools").fill("archief")
    await page.get_by_role("button", name="Save settings").click()
    warnings = [
        'No node has a codelet "Fax" installed.',
        'No node serves a pool "archief". Did you mean "archive"?',
    ]
    await expect(page.locator("#warnings .notice")).to_have_text(warnings, **PATIENT)
    assert (await admin.get("/tenants/ens")).json()["warnings"] == warnings


async def test_a_refresh_leaves_a_refusal_and_its_input_to_the_next_page(admin, page):
    await admin.post("/tenants", json={"name": "aam"})
    await page.goto(f"{admin.url}/tenants")
    await page.evaluate("""async () => {
        const body = new URLSearchParams(new FormData(document.querySelector("#add form")));
        body.set("name", "aam");
        await fetch("/tenants", { method: "POST", body, redirect: "manual" });
        await update();
    }""")
    await page.reload()
    await shows(page.get_by_role("dialog"), "already")
    await expect(page.get_by_role("dialog").locator("[name=name]")).to_have_value("aam")
