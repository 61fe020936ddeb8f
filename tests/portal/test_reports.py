"""The pages of reports: who sees what, where charts lead, and comparing between tenants."""

import pytest
from playwright.async_api import expect

from marina.core.spreadsheets import read_table
from marina_router.services.people import organisation_of
from marina_router.services.rights import Grant, Right, set_rights
from testbed.models import model, net
from testbed.town import PortalTenant
from tests.browser import PHONE, assert_usable, browsing, needs_chromium, tab_to
from tests.management.admin import administered
from tests.portal.test_in_a_browser import log_in
from tests.portal.test_report_totals import call, checks, counted, finish, launch

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def with_two_cases(town):
    """Case 1 has completed late. Case 2 is overdue, and someone has started its first task."""
    await town.upload(checks())
    await finish(town, await launch(town, "2020-01-01"))
    await call(town, "POST", f"/items/{await launch(town, '2020-01-01')}:Assess/start", json={})
    await counted(town)


async def test_a_lead_sees_only_their_models_and_every_link_leads_to_cases(town):
    await with_two_cases(town)
    await town.upload(model(net("Secret", "start > Hidden > end"), uri="secret"))
    await town.launch()
    await counted(town)
    lead, clerk = await town.hire("lea", "Lead"), await town.hire("cas", "Clerk")
    tenant = await town.tenant()
    [role] = [u.id for u in (await organisation_of(tenant)).units.values() if u.name == "Lead"]
    await set_rights(tenant, role, [Grant(Right.LEAD, "checks")])
    for path in ("", "/cases", "/export", "/comparison"):
        assert await clerk.get(f"/reports{path}") == 403
    for path in ("", "/cases", "/export"):
        assert await lead.get(f"/reports{path}?specification=secret") == 404
    await lead.get("/reports/cases?figure=launched")
    assert len(lead.page.xpath("//tbody/tr")) == 2

    await lead.get("/reports")
    assert "Hidden" not in lead.text and "Ended with Decide" in lead.text
    [assess] = lead.page.xpath("//*[@aria-label='Tasks']//tr[td='Assess']")
    assert [cell.text_content().split("for")[0] for cell in assess[3:]] == ["1", "—", "0", "1"]
    links = set(lead.page.xpath("//a[contains(@href, '/reports/cases')]/@href"))
    assert len(links) > 15
    for link in links:
        await lead.get(link[link.index("/reports") :])
        assert lead.page.xpath("//tbody//a/text()"), link
    assert await lead.get("/reports?first_day=2030-01-02&last_day=2030-01-01") == 422
    assert await lead.get("/reports/cases?figure=open&name=99") == 422

    for suffix in ("xlsx", "csv"):
        table = read_table(
            (await lead.http.get(f"/reports/export?format={suffix}")).content, ["by"]
        )
        [row] = [row.cells for row in table.rows if row.cells["figure"] == "open"]
        assert (row["name"], row["count"], row["late"]) == ("Checks", "1", "1")
    admin = await town.admin()
    for path, column, wanted in (("cases", "case", "3 2 1"), ("people", "login", "cas lea")):
        table = read_table((await admin.http.get(f"/{path}/export?format=xlsx")).content, [column])
        assert (table.separator, [row.cells[column] for row in table.rows]) == ("", wanted.split())
    report = await call(town, "GET", "/reports?role=clerk")
    assert {one["title"] for one in report["tasks"]} == {"Assess", "Advise"}


async def test_waiting_and_started_work_each_lead_to_their_own_cases(town):
    await town.upload(model(net("Net", "start > Check > end")))
    waits, started = str(await town.launch()), str(await town.launch())
    await call(town, "POST", f"/items/{started}:Check/start", json={})
    await counted(town)
    admin = await town.admin()
    await admin.get("/reports")
    links = admin.page.xpath("//*[@aria-label='Tasks']//td[contains(@data-label, ' now')]/a/@href")
    for link, case in zip(links, (waits, started), strict=True):
        await admin.get(link[link.index("/reports") :])
        assert admin.page.xpath("//tbody//a/text()") == [case]
    both = await call(town, "GET", "/reports/cases?figure=backlog&name=Net:Check")
    assert [one["id"] for one in both["items"]] == [waits, started]


async def test_tasks_stand_in_the_models_order_whichever_version_did_them(town):
    steps = net("Net", "start > First > Second > end")
    await town.upload(model(steps))
    number = await town.launch()
    await call(town, "POST", f"/items/{number}:First/complete", json={})
    await town.upload(model(steps, version="0.2"))
    await call(town, "POST", f"/cases/{number}/migrate", json={})
    await counted(town)
    report = await call(town, "GET", "/reports")
    assert [one["title"] for one in report["tasks"]] == ["First", "Second"]


async def configured(town, completed):
    await call(town, "POST", "/references/checks/configurations", json={})
    for _ in range(completed):
        await finish(town, await launch(town, "P1D"))
    await counted(town)


async def test_tenants_see_totals_only_of_those_who_share_and_only_while_they_share(town):
    path = "/references/checks/comparison"
    async with administered(town.fleet) as operator:
        assert (await operator.put("/references/checks", content=checks())).is_success
    small, closed = await PortalTenant.found(town.fleet), await PortalTenant.found(town.fleet)
    assert (await town.api("PUT", path)).status_code == 409
    for tenant, completed in ((town, 5), (small, 1), (closed, 0)):
        await configured(tenant, completed)
    for tenant in (town, small):
        await call(tenant, "PUT", path)
    assert (await closed.api("GET", path)).status_code == 409
    seen = {one["tenant"]: one for one in (await call(small, "GET", path))["tenants"]}
    assert seen.keys() == {town.added.name, small.added.name}
    theirs = seen[town.added.name]
    assert theirs["completed"]["count"] == theirs["worked"]["Decide"]["count"] == 5
    assert (seen[small.added.name]["completed"], seen[small.added.name]["worked"]) == (None, {})

    admin = await town.admin()
    await admin.get("/reports/comparison")
    assert "Fewer than 5 completed cases" in admin.text
    assert theirs["complete"] and "not counted" not in admin.text
    await admin.press("Stop sharing")
    assert small.added.name not in admin.text
    assert [one["own"] for one in (await call(small, "GET", path))["tenants"]] == [True]
    await call(small, "DELETE", path)
    for tenant in (small, closed):
        await tenant.close()


@needs_chromium
async def test_the_keyboard_leads_from_a_chart_to_a_case_and_to_sharing_on_a_phone(town):
    async with administered(town.fleet) as operator:
        await operator.put("/references/checks", content=checks())
    await configured(town, 5)
    async with browsing() as browser:
        page = await log_in(browser, town, "admin", town.added.yawl_password)

        async def press(target):
            await page.set_viewport_size(PHONE)
            await tab_to(page, target)
            await page.keyboard.press("Enter")

        await press(page.get_by_role("link", name="Reports"))
        await expect(page.get_by_role("heading", name="Frequent paths")).to_be_visible()
        await assert_usable(page)
        await press(page.get_by_role("link", name=": 5 cases").first)
        await expect(page.get_by_role("heading", name="Launched cases")).to_be_visible()
        await assert_usable(page)
        await press(page.get_by_role("link", name="5", exact=True))
        await page.wait_for_url("**/cases/5")
        await page.goto(f"{town.url}/reports/comparison")
        await press(page.get_by_role("button", name="Share our totals"))
        await press(page.get_by_role("button", name="Share", exact=True))
        await expect(page.get_by_text("Mean wait and work")).to_be_visible()
        await assert_usable(page)
    await call(town, "DELETE", "/references/checks/comparison")
