"""Bulk jobs in the portal, and reassigning people's work."""

import pytest

from testbed.models import model, net, offer, task
from tests.browser import assert_usable, browsing, needs_chromium
from tests.rest.test_case_changes import FIRST, SECOND

pytestmark = pytest.mark.asyncio(loop_scope="module")

FOUR_EYES = {"SeparationOfDuties": {"familiarTask": "Check"}}
TWO_STEPS = model(
    net(
        "Net",
        "start > Check > Sign > end",
        task("Check", resourcing=offer("Clerk")),
        task("Sign", resourcing=offer("Clerk", constraints=FOUR_EYES)),
    )
)


async def finish(town, admin):
    job = admin.path.rpartition("/")[2]
    await town.api("GET", f"/bulk-jobs/{job}?wait_seconds=30")
    await admin.get(admin.path)


async def test_work_is_reassigned_unless_four_eyes_forbid_it_or_is_offered_again(town):
    await town.upload(TWO_STEPS)
    ada, bo = [await town.hire(login, "Clerk") for login in ("ada", "bo")]
    barred = await town.launch()
    await bo.do((await bo.offered())[0])
    await town.launch()
    for path in await ada.offered():
        await ada.post(f"{path}/start")
    await town.launch()
    admin = await town.admin()

    async def reassign(to):
        await admin.get("/cases/bulk?state=running")
        await admin.post("/cases/bulk/reassign?state=running", from_person="ada", to_person=to)
        assert "Nothing has changed yet" in admin.text
        await admin.press("Reassign work in 3 cases")
        await finish(town, admin)

    await reassign("bo")
    assert f"{barred} Failed bo may not do Sign" in admin.text
    assert "Skipped ada has no such work" in admin.text
    assert len(await bo.held()) == len(await ada.held()) == 1
    await reassign("")
    await town.settled()
    assert await ada.held() == [] and len(await ada.offered()) == 2
    assert await ada.get("/cases/jobs") == await ada.post("/cases/bulk/erase") == 403


async def test_a_job_takes_only_the_cases_of_the_search_that_its_action_is_for(town):
    await town.upload(FIRST)
    ended, _, _ = [await town.launch(reference=one) for one in ("a", "a", "b")]
    await town.api("POST", f"/cases/{ended}/cancel")
    admin = await town.admin()
    await admin.get("/cases/bulk?q=a")
    await admin.post("/cases/bulk/migrate?q=a", tasks="Check", _page="/cases/bulk?q=a")
    assert "Old=New" in admin.text and admin.path == "/cases/bulk"
    await admin.press("Erase")
    await admin.press("Erase 1 case")
    await finish(town, admin)
    assert len((await town.api("GET", "/cases")).json()["items"]) == 2
    await admin.get("/cases/jobs")
    assert "Erase 1 case Finished" in admin.text


@needs_chromium
async def test_an_administrator_moves_what_a_search_finds(town):
    await town.upload(FIRST)
    for number in [await town.launch() for _ in range(3)][1:]:
        await town.api("POST", f"/items/{number}:Register/complete", json={"data": {"cost": 1}})
    await town.upload(SECOND)
    async with browsing() as browser:
        page = await browser.visitor()
        await page.goto(f"{town.url}/cases")
        await page.fill("[name=login]", "admin")
        await page.fill("[name=password]", town.added.yawl_password)
        await page.keyboard.press("Enter")
        await page.get_by_role("link", name="Act on all found").click()
        await page.get_by_role("heading", name="3 open cases").wait_for()
        await assert_usable(page)
        await page.get_by_role("button", name="Change version").click()
        await page.get_by_label("Tasks with another id").fill("Check = Assess\n")
        await page.get_by_label("Variables with another name").fill("cost=fee")
        await page.get_by_label("Values for new variables").fill('{"zone": "North"}')
        await page.get_by_role("button", name="Continue").click()
        await page.get_by_role("button", name="Move 3 cases").click()
        await page.get_by_text("The job has started").wait_for()
        job = (await town.api("GET", "/bulk-jobs/1?wait_seconds=30")).json()
        assert (job["done"], job["failed"]) == (2, 1)
        await page.reload()
        await page.get_by_text("Cannot move").wait_for()
        await assert_usable(page)
