import asyncio
import contextlib
import signal
import sys

from playwright.async_api import expect

from testbed.corpus import ROOT
from testbed.town import PortalTenant
from tests.browser import assert_usable, browsing, needs_chromium
from tests.offline.clinic import CLINIC, api_of, schedule_visit
from tests.portal.test_in_a_browser import PATIENCE, button, complete, log_in


@contextlib.asynccontextmanager
async def runner(file, ending):
    command = (sys.executable, "-m", "marina", "offline", file)
    process = await asyncio.create_subprocess_exec(
        *command, stdout=asyncio.subprocess.PIPE, cwd=ROOT
    )
    try:
        yield (await process.stdout.readline()).decode().strip()
    finally:
        process.send_signal(ending)
        await process.wait()


async def do(page, task, answers):
    await page.get_by_role("link", name=f"Open {task}").click()
    for label, text in answers.items():
        await page.get_by_label(label).fill(text)
    await complete(page)


@needs_chromium
async def test_the_clinic_visit_is_done_with_the_server_stopped_and_returned_twice(fleet, tmp_path):
    town, file = await PortalTenant.found(fleet), tmp_path / "visit.offline"
    await town.upload(CLINIC)
    await town.enrol("doctor1", "Doctor")
    number = await schedule_visit(town)
    async with browsing() as browser:
        page = await log_in(browser, town, "doctor1")
        await page.get_by_role("link", name="Look up the client").click()
        await page.get_by_role("link", name="Take offline").click()
        await assert_usable(page)
        await button(page, "Check out").click()
        async with page.expect_download() as download:
            await page.get_by_role("link", name="Download the file").click()
        await (await download.value).save_as(file)
        await page.goto(f"{town.url}/work")
        await expect(page.get_by_text(f"work of case {number} offline")).to_be_visible(**PATIENCE)
        admin = await log_in(browser, town, "admin", town.added.yawl_password)
        await admin.goto(f"{town.url}/cases/{number}")
        await expect(admin.get_by_text("Reserved for offline work")).to_be_visible(**PATIENCE)
        await admin.close()
        await fleet.stop()

        async with runner(file, signal.SIGKILL) as url:
            await page.goto(url)
            await page.get_by_role("link", name="Open Look up the client").click()
            await expect(page.get_by_text("Asthma")).to_be_visible(**PATIENCE)
            await page.get_by_label("Identity confirmed").check()
            await complete(page)
            await do(page, "Record the visit", {"Weight": "61,5", "Observations": "A cough"})
        async with runner(file, signal.SIGTERM) as url:
            await page.goto(url)
            await assert_usable(page)
            await do(page, "Stored plasma", {"Label of the sample": "S-17"})
            await do(page, "Plasma HIV-1 RNA", {"Viral load": "400"})
            await do(page, "Prescribe", {"Prescription": "Rest"})
            await expect(page.get_by_text("All done")).to_be_visible(**PATIENCE)

        await fleet.start()
        town, histories = PortalTenant(fleet, town.added), []
        api = api_of(town)
        for answer in ("has taken your 5 completed tasks", "had already been returned"):
            await page.goto(f"{town.url}/offline")
            await page.get_by_label("The file that you worked in").set_input_files(file)
            await button(page, "Return").click()
            await expect(page.get_by_role("status")).to_contain_text(answer, **PATIENCE)
            await town.settled()
            histories.append(await api.all(f"/cases/{number}/history"))
        await assert_usable(page)
    case = await api.get(f"/cases/{number}")
    await town.close()
    assert histories[0] == histories[1]
    assert [item["task"] for item in case["items"]] == ["Review"]
    wanted = {"identified": True, "weight": 61.5, "viral_load": 400, "prescription": "Rest"}
    assert {name: case["data"][name] for name in wanted} == wanted
