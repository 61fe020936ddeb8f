"""What a phone does with lists and photos, and when something goes wrong."""

import base64
import random

import pytest
import pytest_asyncio
from playwright.async_api import expect

from marina.core.commands import ResumeCase, SuspendCase
from marina_router.services import tenant_settings
from marina_router.services.people import put_people
from marina_router.services.resourcing.edits import PersonEntry
from testbed.fleet import eventually
from testbed.models import model, net, offer, task
from tests.browser import PHONE, browsing, needs_chromium
from tests.offline.clinic import api_of
from tests.offline.phones import (
    Network,
    assert_accessible,
    choose_work,
    do,
    log_in,
    open_task,
    sees,
    take,
)
from tests.portal.test_in_a_browser import PATIENCE, button, complete

pytestmark = [needs_chromium, pytest.mark.asyncio(loop_scope="module")]

INSPECTOR = offer("Inspector")
SCHEMA = """<xs:complexType name="Defects"><xs:sequence>
<xs:element name="defect" minOccurs="0" maxOccurs="3"><xs:complexType><xs:sequence>
  <xs:element name="place" type="xs:string"/>
  <xs:element name="size" type="xs:long" maxOccurs="unbounded"/>
</xs:sequence></xs:complexType></xs:element></xs:sequence></xs:complexType>"""
INSPECTION = model(
    net(
        "Inspection",
        "start > Inspect > Report, Approve > Sign > File > end",
        task(
            "Inspect",
            writes="defects photo unsafe",
            when={"Report": "/Inspection/unsafe = 'true'"},
            resourcing=INSPECTOR,
        ),
        task("Report", reads="defects photo", writes="defects", resourcing=INSPECTOR),
        task("Approve", resourcing=INSPECTOR),
        task("Sign", writes="remark", resourcing=INSPECTOR),
        task("File", resourcing=offer("Clerk")),
        locals={"defects": "Defects", "photo": "YDocumentType", "unsafe": "boolean"}
        | {"remark": "string"},
    ),
    schema=SCHEMA,
).encode()
# The phone has no check for a language code.
NOTES = model(
    net(
        "Notes",
        "start > Listen > Write > File > end",
        task("Listen", writes="spoken", resourcing=INSPECTOR),
        task("Write", writes="remark", resourcing=INSPECTOR),
        task("File", resourcing=offer("Clerk")),
        locals={"spoken": "language", "remark": "string"},
    )
).encode()
_PHOTO = """() => {
  const canvas = Object.assign(document.createElement("canvas"), { width: 2400, height: 400 });
  const image = new ImageData(2400, 400);
  for (let n = 0; n < image.data.length; n++) image.data[n] = n % 4 === 3 ? 255 : (n * n) % 251;
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas.toDataURL("image/jpeg", 1).split(",")[1];
}"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with browsing() as running:
        yield running


@pytest_asyncio.fixture(loop_scope="module")
async def network(town):
    async with Network(town.fleet) as running:
        running.portal = f"{running.url}/portal/{town.added.name}"
        yield running


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser, town, network):
    await town.enrol("ann", "Inspector")
    opened = await browser.visitor(viewport=PHONE)
    await log_in(opened, network.portal, "ann")
    yield opened
    await opened.context.close()


async def go_offline(town, network, page, document, first_task):
    await town.upload(document)
    number = await town.launch()
    await page.reload()
    await take(page, first_task)
    network.cut()
    return number


async def data_of(town, number):
    return (await api_of(town).get(f"/cases/{number}"))["data"]


async def test_lists_photos_and_a_choice_reach_later_forms_and_the_case(town, network, page):
    number = await go_offline(town, network, page, INSPECTION, "Inspect")
    await open_task(page, "Inspect")
    for _ in range(3):
        await button(page, "Add defect").click()
    await expect(button(page, "Add defect")).to_be_hidden()
    await button(page, "Remove Defect 2").click()
    await button(page, "Add size").last.click()
    for label, texts in (("Place", ["Roof", "Wall"]), ("Size", ["1", "2", "3"])):
        for position, text in enumerate(texts):
            await page.get_by_role("textbox", name=label).nth(position).fill(text)
    await page.get_by_label("Unsafe").check()
    large = {"name": "scan.pdf", "mimeType": "application/pdf", "buffer": bytes(6 * 2**20 + 1)}
    await page.get_by_label("Photo").set_input_files(large)
    await sees(page, "There is no room for scan.pdf")
    photo = base64.b64decode(await page.evaluate(_PHOTO))
    taken = {"name": "roof.jpg", "mimeType": "image/jpeg", "buffer": photo}
    await page.get_by_label("Photo").set_input_files(taken)
    await sees(page, "roof.jpg")
    await page.wait_for_function("() => !writing")
    await page.reload()
    await sees(page, "roof.jpg")
    await assert_accessible(page)
    await complete(page)

    await open_task(page, "Report")
    async with page.expect_download() as download:
        await page.get_by_role("link", name="roof.jpg").click()
    stored = (await (await download.value).path()).read_bytes()
    assert stored.startswith(b"\xff\xd8") and len(stored) < len(photo)
    await page.get_by_role("textbox", name="Place").first.fill("Chimney")
    await complete(page)
    await open_task(page, "Sign")
    await page.get_by_label("Remark").fill("To be continued")
    await page.get_by_role("link", name="Back").click()
    await button(page, "Return what is done").click()
    await assert_accessible(page)
    await page.get_by_role("dialog").get_by_role("button", name="Return").click()
    await sees(page, "Waiting to be sent")
    await assert_accessible(page)
    await network.restore(page)
    await sees(page, "has taken your 2 completed tasks")

    data = await data_of(town, number)
    assert data["defects"] == {
        "defect": [{"place": "Chimney", "size": [1]}, {"place": "Wall", "size": [2, 3]}]
    }
    assert (await town.api("GET", f"/attachments/{data['photo']['id']}")).content == stored
    assert "To be continued" in (await town.case(number)).items[0].draft


async def test_work_outlasts_a_refusal_an_ended_login_and_a_suspension(town, network, page):
    number = await go_offline(town, network, page, NOTES, "Listen")
    await do(page, "Listen", {"Spoken": "not a code"})
    await do(page, "Write", {"Remark": "A long story"})
    await put_people(await town.tenant(), [PersonEntry(login="ann", password="a new password")], [])
    await network.restore(page)
    await sees(page, "It is sent as soon as you log in.")
    await assert_accessible(page)

    await log_in(page, network.portal, "ann", "a new password")
    await page.get_by_role("link", name="was not accepted").click()
    await sees(page, "Listen: Spoken must be")
    await assert_accessible(page)
    await town.run(number, SuspendCase())
    await button(page, "Change Listen").click()
    await page.get_by_label("Spoken").fill("nl")
    await complete(page)
    await do(page, "Write")
    await sees(page, "suspended")
    await town.run(number, ResumeCase())
    await button(page, "Try again").click()
    await sees(page, "has taken your 2 completed tasks")
    assert await data_of(town, number) == {"spoken": "nl", "remark": "A long story"}


_FILL_STORAGE = """async () => {
  const request = indexedDB.open("filler");
  request.onupgradeneeded = () => request.result.createObjectStore("junk", { autoIncrement: true });
  await new Promise(wake => (request.onsuccess = wake));
  const fits = (size) => new Promise(wake => {
    const transaction = request.result.transaction("junk", "readwrite");
    transaction.objectStore("junk").put(crypto.getRandomValues(new Uint8Array(size)));
    [transaction.oncomplete, transaction.onabort] = [() => wake(true), () => wake(false)];
  });
  for (const size of [60_000, 4000]) for (let n = 0; n < 100 && await fits(size); n++);
}"""


async def test_a_full_storage_is_told_and_loses_nothing(town, network, page):
    tools, quota = await page.context.new_cdp_session(page), "Storage.overrideQuotaForOrigin"
    await tools.send(quota, {"origin": network.url, "quotaSize": 1_000_000})
    number = await go_offline(town, network, page, NOTES, "Listen")
    await do(page, "Listen", {"Spoken": "nl"})
    await page.evaluate(_FILL_STORAGE)
    story = random.Random(1).randbytes(200_000).hex()
    await open_task(page, "Write")
    await page.get_by_label("Remark").fill(story)
    await expect(page.get_by_text("Not saved.", exact=True)).to_be_visible(**PATIENCE)
    await expect(page.get_by_role("alert")).to_contain_text("storage is full", **PATIENCE)
    await assert_accessible(page)
    await complete(page)
    await network.restore(page)
    await sees(page, "has taken your 2 completed tasks")
    assert (await data_of(town, number))["remark"] == story
    await tools.send(quota, {"origin": network.url})
    await page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    await expect(page.get_by_role("alert")).to_be_hidden(**PATIENCE)


async def test_two_windows_do_a_task_once_and_a_closed_page_still_returns(town, network, page):
    number = await go_offline(town, network, page, NOTES, "Listen")
    other = await page.context.new_page()
    await other.goto(page.url)
    await open_task(other, "Listen")
    await do(page, "Listen", {"Spoken": "nl"})
    await other.get_by_label("Spoken").fill("en")
    await sees(other, "This task was done or sent in another window.")
    await other.close()
    await do(page, "Write", {"Remark": "Pocketed"})
    await sees(page, "Waiting to be sent")

    tools, workers = await page.context.new_cdp_session(page), []
    tools.on(
        "ServiceWorker.workerRegistrationUpdated", lambda e: workers.extend(e["registrations"])
    )
    await tools.send("ServiceWorker.enable")
    await page.goto("about:blank")
    network.down = False
    worker = (await eventually(lambda: workers))[0]["registrationId"]
    sync = {"origin": network.url, "registrationId": worker, "tag": "return", "lastChance": False}
    await tools.send("ServiceWorker.dispatchSyncEvent", sync)

    async def is_returned():
        return (await data_of(town, number)).get("remark") == "Pocketed"

    await eventually(is_returned, 60)
    assert (await data_of(town, number))["spoken"] == "nl"


_ALL_STORED = """async () => {
  const done = (request) => new Promise(wake => (request.onsuccess = () => wake(request.result)));
  const database = await done(indexedDB.open(phoneStore.name));
  const records = await done(database.transaction("records").objectStore("records").getAll());
  const plain = (one) => JSON.stringify(one) + (one.data ? new TextDecoder().decode(one.data) : "");
  return records.map(plain).join();
}"""


async def test_logging_out_warns_and_the_next_person_sees_nothing(town, network, page):
    await town.enrol("bob", "Inspector")
    number = await go_offline(town, network, page, NOTES, "Listen")
    await do(page, "Listen", {"Spoken": "nl-secret"})
    await network.restore(page)
    await page.get_by_role("link", name="To your worklist").click()
    await sees(page, "You have work on this device")
    await assert_accessible(page)
    network.cut()
    await button(page, "Log out").click()
    await sees(page, "You have work that has not been sent")
    await assert_accessible(page)
    await button(page, "Log out anyway").click()
    await sees(page, "Nobody is logged in")
    await assert_accessible(page)
    stored = await page.evaluate(_ALL_STORED)
    assert '"version":1' in stored and "secret" not in stored and '"key"' not in stored

    network.down = False
    await page.goto(f"{network.portal}/work")
    assert "/login" in page.url
    await log_in(page, network.portal, "bob")
    await page.goto(f"{network.portal}/phone")
    await sees(page, "No work on this device")
    await page.get_by_role("link", name="Log out").click()
    await sees(page, "You have logged out.")

    await log_in(page, network.portal, "ann")
    await page.get_by_role("link", name="You have work on this device").click()
    await do(page, "Write", {"Remark": "Back again"})
    await sees(page, "has taken your 2 completed tasks")
    assert (await data_of(town, number))["spoken"] == "nl-secret"


async def test_a_partition_that_needs_a_laptop_says_why_and_the_rest_is_dutch(town, page):
    measures = task("Measure", writes="size", when={"Report": "/N/size > 3"}, resourcing=INSPECTOR)
    others = [task(name, resourcing=INSPECTOR) for name in ("Report", "Approve", "Sign")]
    flows = "start > Measure > Report, Approve > Sign > end"
    await town.upload(model(net("N", flows, measures, *others, locals={"size": "long"})).encode())
    await town.launch()
    await page.reload()
    await choose_work(page, "Measure")
    await sees(page, 'This work needs a laptop. What follows "Measure" depends on Size.')
    await expect(button(page, "Keep on this device")).to_have_count(0)
    await assert_accessible(page)

    await town.upload(NOTES)
    await town.launch()
    await page.get_by_role("link", name="Work", exact=True).first.click()
    await choose_work(page, "Listen")
    await tenant_settings.change(await town.tenant(), {"language": "nl"})
    await button(page, "Keep on this device").click()
    await page.get_by_role("link", name="Openen Listen").click()
    await button(page, "Afronden").click()
    await sees(page, "Verbeter deze velden.")
    await assert_accessible(page)


async def test_an_administrators_login_sends_what_a_removed_person_has_left(town, network, page):
    await go_offline(town, network, page, NOTES, "Listen")
    await do(page, "Listen", {"Spoken": "fy"})
    assert (await town.api("DELETE", "/people/ann")).is_success
    network.down = False
    await log_in(page, network.portal, "admin", town.added.yawl_password)
    await page.get_by_role("link", name="A removed person's work").click(**PATIENCE)
    await page.get_by_role("link", name="from Listen").click()
    await expect(page.get_by_text("fy", exact=True)).to_be_visible()
    await assert_accessible(page)
    await button(page, "Apply").first.click()
    await page.get_by_role("dialog").get_by_role("button", name="Apply").click()
    await sees(page, "Took effect")
