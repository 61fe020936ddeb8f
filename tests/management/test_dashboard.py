import html
import re

import httpx
from playwright.async_api import expect

from marina.store.holds import set_held
from marina.store.placement import remove_drained_engine
from marina_management.dashboard import fleet, overview, references, tenants
from testbed.fleet import eventually
from tests.browser import assert_usable, browsing, needs_chromium, tab_to
from tests.engine.driving import Recipient, TenantDriver
from tests.management.admin import IDENTITY, RECIPIENT, TOKEN, items, status_with_key
from tests.management.test_storage import counted_exactly

MARKUP = '<img src=x onerror=alert(1)>"'
PATIENT = {"timeout": 60_000}


async def logged_in(browser, admin, path):
    page = await browser.visitor()
    await page.goto(admin.url + path)
    await page.get_by_label("Admin token").fill(TOKEN)
    await page.keyboard.press("Enter")
    await page.wait_for_url(admin.url + path)
    return page


@needs_chromium
async def test_an_operator_adds_a_tenant_and_drains_an_engine(admin):
    async with browsing() as browser:
        page = await logged_in(browser, admin, "/tenants")
        await tab_to(page, page.get_by_role("button", name="Add tenant"))
        await page.keyboard.press("Enter")
        await page.keyboard.type("ede\n")
        key = await page.get_by_role("textbox", name="API key").input_value()
        assert await status_with_key(admin.fleet, key) == 200
        await assert_usable(page)

        await page.goto(f"{admin.url}/fleet")
        await page.get_by_role("button", name="Contents of engine 2").click()
        first = page.locator("#engine-1")
        await first.get_by_role("button", name="Drain").click()
        assert [one["state"] for one in await items(admin, "/engines")] == ["serving", "serving"]
        await first.get_by_role("dialog").get_by_role("button", name="Drain").click()
        await expect(first.get_by_text("draining")).to_be_visible(**PATIENT)

        await page.get_by_role("button", name="Contents of engine 2").click()
        assert await admin.fleet.database.write(remove_drained_engine, 1)
        await expect(first).to_have_count(0, **PATIENT)
        await expect(page.get_by_text("No open cases here.")).to_be_visible(**PATIENT)
    newest = (await items(admin, "/audit"))[0]
    assert (newest["action"], newest["actor"]) == ("engine.drain", "dashboard from 127.0.0.1")


@needs_chromium
async def test_every_page_is_usable_and_shows_markup_as_text(admin):
    desk = await TenantDriver.open(admin.fleet, engines=(1,))
    await admin.patch("/tenants/ede", json={"title": MARKUP})
    recipient = Recipient(admin.fleet)
    recipient.refuses, recipient.error = lambda _: True, type(recipient.error)(MARKUP)
    await desk.subscribe()
    for _ in range(21):
        await desk.launch()
    await desk.sql(f"UPDATE specifications SET name = '{MARKUP}'")
    await desk.sql(f"INSERT INTO incidents VALUES ({desk.id}, 1, 1, 5, '{MARKUP}', 'Add', '')")
    await eventually(lambda: items(admin, "/deliveries"))
    async with browsing() as browser:
        page = await logged_in(browser, admin, "/fleet")
        for name in ("engine 1", "tenant ede", f"specification {MARKUP}"):
            await page.get_by_role("button", name=f"Contents of {name}").click()
        await page.get_by_role("button", name="More cases").click()
        await expect(page.get_by_text("running")).to_have_count(21, **PATIENT)
        await assert_usable(page)
        for path in (
            "tenants",
            "tenants/ede",
            "tenants/ede/settings",
            "incidents",
            "deliveries",
            "audit",
        ):
            await page.goto(f"{admin.url}/{path}")
            await expect(page.get_by_text(MARKUP).first).to_be_visible(**PATIENT)
            await assert_usable(page)
        for path in ("", "fleet/engines/1", "login"):
            await page.goto(f"{admin.url}/{path}")
            await assert_usable(page)


class Visitor(httpx.AsyncClient):
    async def submit(self, path, files=None, **fields):
        token = re.search('name="csrf_token" value="(.*?)"', (await self.get("/login")).text)[1]
        fields["csrf_token"] = token
        return await self.post(path, data=fields, files=files, follow_redirects=True)


async def test_nothing_is_shown_or_done_without_a_live_session_and_its_form(admin):
    await admin.post("/tenants", json={"name": "1"})
    routes = [
        route for module in (fleet, overview, references, tenants) for route in module.routes.routes
    ]
    async with Visitor(base_url=admin.url) as visitor:
        assert (await visitor.submit("/login", token="wrong")).status_code == 401
        assert (await visitor.submit("/login", token=f" {TOKEN}\n")).url.path == "/"
        assert (await visitor.post("/tenants/1/suspend")).status_code == 403
        session = visitor.cookies["marina_admin_session"]
        await visitor.submit("/logout")
        visitor.cookies.set("marina_admin_session", session)
        for route in routes:
            send = visitor.submit if "POST" in route.methods else visitor.get
            response = await send(re.sub("{.*?}", "1", route.path))
            assert response.headers.get("location", response.url.path).startswith("/login")
    actions = [entry["action"] for entry in await items(admin, "/audit")]
    assert actions == ["dashboard.login", "tenant.add"]


async def test_a_save_between_the_merge_and_the_write_is_not_overwritten(admin, monkeypatch):
    configure = tenants.tenants.configure

    async def overtaken(*arguments):
        monkeypatch.undo()
        await admin.patch("/tenants/ede", json={"keep_finished_days": 900})
        return await configure(*arguments)

    async with Visitor(base_url=admin.url) as visitor:
        await visitor.submit("/login", token=TOKEN)
        await visitor.submit("/tenants", name="ede")
        monkeypatch.setattr(tenants.tenants, "configure", overtaken)
        refused = await visitor.submit("/tenants/ede/retention", days="7")
    assert "changed elsewhere" in refused.text
    assert (await admin.get("/tenants/ede")).json()["keep_finished_days"] == 900


async def test_forms_do_what_they_say_and_keep_what_was_typed(admin):
    async def tenant():
        return (await admin.get("/tenants/ede")).json()

    await admin.fleet.start_router()
    async with Visitor(base_url=admin.url) as visitor:
        await visitor.submit("/login", token=TOKEN)
        assert "lower-case" in (await visitor.submit("/tenants", name="Ede!")).text
        await visitor.submit("/tenants", name="ede")

        typed = {"open_cases": "5", "title": "Ede", "engines": ["2"], "codelets": "a, b"}
        typed["pools"] = "gpu"
        refused = await visitor.submit("/tenants/ede/settings", **typed, colour="green")
        assert (refused.status_code, 'value="green"' in refused.text) == (422, True)
        assert (await tenant())["title"] == ""
        await visitor.submit("/tenants/ede/settings", **typed)
        saved = await tenant()
        assert (saved["quotas"]["open_cases"], saved["engines"], saved["codelets"]) == (
            5,
            [2],
            ["a", "b"],
        )
        assert saved["pools"] == ["gpu"]
        await visitor.submit("/tenants/ede/retention", days="7")
        assert (await items(admin, "/audit"))[0]["details"] == {"keep_finished_days": 7}
        assert "last one" in (await visitor.submit("/fleet/engines/2/drain")).text

        rotated = await visitor.submit("/tenants/ede/rotate", secrets=["api_key"])
        key = html.unescape(re.search('value="(mk_.*?)"', rotated.text)[1])
        archive = (await visitor.submit("/tenants/ede/export", recipient=RECIPIENT)).content
        await visitor.submit("/tenants/ede/suspend")
        assert (await tenant())["state"] == "suspended"
        await visitor.submit("/tenants/ede/remove", confirm="ed")
        assert "name" in await tenant()
        await visitor.submit("/tenants/ede/remove", confirm="ede")
        assert await status_with_key(admin.fleet, key) == 401
        imported = await visitor.submit(
            "/tenants/import", files={"archive": archive}, secret=IDENTITY
        )
        assert imported.url.path == "/tenants/ede" and "restored copy" in imported.text
        await visitor.submit("/tenants/ede/release")
        await (await admin.fleet.router.tenant("ede")).change(set_held, True, "admin")
        assert (await tenant())["state"] == "held"
        await visitor.submit("/tenants/ede/release", yawl="1")
        assert (await tenant())["state"] == "active"
        assert await status_with_key(admin.fleet, key) == 200

        await visitor.submit("/fleet/routers/2/disable")
        assert "Enable" in (await visitor.get("/fleet/routers/2")).text
        assert "Waiting for a node" in (await visitor.submit("/fleet/engines")).text


@needs_chromium
async def test_reloading_new_secrets_replaces_nothing_again(admin):
    await admin.post("/tenants", json={"name": "ede"})
    async with browsing() as browser:
        page = await logged_in(browser, admin, "/tenants/ede/settings")
        await page.get_by_role("button", name="Rotate secrets").click()
        await page.get_by_role("dialog").get_by_role("button", name="Rotate secrets").click()
        key = await page.get_by_role("textbox", name="API key").input_value()
        await page.reload()
        assert await page.get_by_role("textbox", name="API key").input_value() == key
    assert await status_with_key(admin.fleet, key) == 200
    assert [one["action"] for one in await items(admin, "/audit")].count("tenant.rotate") == 1


@needs_chromium
async def test_typed_values_outlast_a_refusal_another_tab_and_an_ended_login(admin):
    await admin.post("/tenants", json={"name": "ede"})
    async with browsing() as browser:
        page = await logged_in(browser, admin, "/tenants")
        await page.get_by_role("button", name="Add tenant").click()
        await page.keyboard.type("ede\n")
        await expect(page.get_by_role("dialog")).to_contain_text("already", **PATIENT)
        await expect(page.get_by_role("dialog").locator("[name=name]")).to_have_value("ede")

        await page.goto(f"{admin.url}/tenants/ede/settings")
        await admin.patch("/tenants/ede", json={"quotas": {"open_cases": 5}})
        await page.get_by_label("Title").fill("Ede")
        await page.context.clear_cookies()
        await page.get_by_role("button", name="Save settings").click()
        await page.get_by_label("Admin token").fill(TOKEN)
        await page.keyboard.press("Enter")
        await page.get_by_role("button", name="Save settings").click()
        await expect(page.get_by_role("status")).to_contain_text("are saved", **PATIENT)
    saved = (await admin.get("/tenants/ede")).json()
    assert (saved["title"], saved["quotas"]["open_cases"]) == ("Ede", 5)


async def test_a_thousand_days_are_not_read_as_one(admin):
    await admin.post("/tenants", json={"name": "ede"})
    async with Visitor(base_url=admin.url) as visitor:
        await visitor.submit("/login", token=TOKEN)
        assert "digits only" in (await visitor.submit("/tenants/ede/retention", days="1.000")).text
    assert (await admin.get("/tenants/ede")).json()["keep_finished_days"] is None


async def test_a_quota_that_is_reached_or_nearly_so_needs_attention(admin):
    desk = await TenantDriver.open(admin.fleet)
    await admin.post("/tenants", json={"name": "oss", "quotas": {"open_cases": 0}})
    await desk.launch()
    used = await counted_exactly(desk)

    async def notices(**quotas):
        await admin.patch("/tenants/ede", json={"quotas": quotas})
        pages = [(await visitor.get(path)).text for path in ("/", "/tenants/ede")]
        first, own = (re.findall(r'(?s)class="notice (\w+)">(.*?)</div>', one) for one in pages)
        assert first == own
        return [(tone, " ".join(re.sub("<.*?>", "", text).split())) for tone, text in first]

    async with Visitor(base_url=admin.url) as visitor:
        await visitor.submit("/login", token=TOKEN)
        assert await notices(storage_bytes=2 * used) == []
        [(tone, text)] = await notices(storage_bytes=used + used // 20)
        assert (tone, text.startswith("ede stores"), "refused" in text) == ("warn", True, False)
        [(tone, text)] = await notices(storage_bytes=1024)
        assert (tone, text.endswith("is 1.0 KiB. Its launches are refused.")) == ("bad", True)
        assert await notices(storage_bytes=None, open_cases=1) == [
            ("bad", "ede has 1 open case, and its quota is 1. Its launches are refused.")
        ]
