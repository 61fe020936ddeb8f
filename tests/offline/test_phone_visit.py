from playwright.async_api import expect

from marina_router.services.offline import phones
from testbed.town import PortalTenant
from tests.browser import needs_chromium, phone_with
from tests.offline.clinic import CLINIC, api_of, schedule_visit
from tests.offline.phones import (
    Network,
    assert_accessible,
    choose_work,
    do,
    log_in,
    open_task,
    sees,
)
from tests.portal.test_in_a_browser import PATIENCE, button, complete


@needs_chromium
async def test_the_clinic_visit_survives_a_restart_and_is_returned_twice_with_one_effect(
    fleet, tmp_path, monkeypatch
):
    town = await PortalTenant.found(fleet)
    await town.upload(CLINIC)
    await town.enrol("doctor1", "Doctor")
    number = await schedule_visit(town)
    async with Network(fleet) as network:
        portal = f"{network.url}/portal/{town.added.name}"
        async with phone_with(tmp_path / "profile") as page:
            await log_in(page, portal, "doctor1")
            await choose_work(page, "Look up the client")
            await assert_accessible(page)
            await button(page, "Keep on this device").click()
            await sees(page, "The work is on this device")
            tools = await page.context.new_cdp_session(page)
            assert await tools.send("Page.getInstallabilityErrors") == {"installabilityErrors": []}
            await fleet.stop()

            await open_task(page, "Look up the client")
            await sees(page, "Asthma")
            await page.get_by_label("Identity confirmed").check()
            await complete(page)
            await do(page, "Record the visit", {"Weight": "61,5", "Observations": "<b>Cough"})
            await open_task(page, "Stored plasma")
            await page.get_by_label("Label of the sample").fill("S-17")
            await sees(page, "Draft saved.")

        async with phone_with(tmp_path / "profile") as page:
            await page.goto(f"{portal}/")
            await sees(page, "There is no connection")
            await sees(page, "<b>Cough")
            await assert_accessible(page)
            await do(page, "Stored plasma")
            await open_task(page, "Plasma HIV-1 RNA")
            await page.get_by_label("Viral load").fill("high")
            await button(page, "Complete").click()
            await sees(page, "Viral load must be a whole number.")
            await assert_accessible(page)
            await page.get_by_label("Viral load").fill("400")
            await complete(page)
            await open_task(page, "Prescribe")
            await expect(page.locator("dd")).to_have_text(["C-1", "61,5", "400"], **PATIENCE)
            await page.get_by_label("Prescription").fill("Rest")
            await complete(page)
            await sees(page, "Waiting to be sent")

            returns, return_work = [], phones.return_work

            async def losing_the_first_reply(*arguments):
                returned = await return_work(*arguments)
                await town.settled()
                returns.append((returned.repeated, await api.all(f"/cases/{number}/history")))
                if len(returns) == 1:
                    network.hang_up()
                return returned

            monkeypatch.setattr(phones, "return_work", losing_the_first_reply)
            network.cut()
            await fleet.start()
            town = PortalTenant(fleet, town.added)
            api = api_of(town)
            await network.restore(page)  # its login went with the browser, and it needs none
            await network.restore(page)
            await sees(page, "had already been returned")
            await assert_accessible(page)
            assert "Cough" not in await page.content()
    case = await api.get(f"/cases/{number}")
    await town.close()
    assert [repeated for repeated, _ in returns] == [False, True]
    assert returns[0][1] == returns[1][1]
    assert [item["task"] for item in case["items"]] == ["Review"]
    wanted = {"identified": True, "weight": 61.5, "sample": "S-17", "prescription": "Rest"}
    assert {name: case["data"][name] for name in wanted} == wanted
