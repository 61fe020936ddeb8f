import pytest

from marina.core.commands import FailItem, SuspendCase
from testbed.corpus import YAWL, needs_shared
from testbed.fleet import eventually
from testbed.town import APPLICATION, PERMIT
from tests.portal.test_report_totals import counted

DRAWINGS = {"data/drawings": ("drawings.pdf", b"%PDF")}

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_a_model_is_uploaded_downloaded_and_unloaded(town):
    admin = await town.admin()
    await admin.get("/models")
    broken = PERMIT.replace(b'<nextElementRef id="Check"', b'<nextElementRef id="Nowhere"')
    assert await admin.press("Upload", files={"file": ("permit.yawl", broken)}) == 422
    assert "Nowhere" in admin.text
    await admin.press("Upload", files={"file": ("permit.yawl", PERMIT)})
    assert "for which you have nobody" in admin.text
    assert (await admin.http.get(f"{admin.path}/file")).content == PERMIT
    await admin.press("Unload")
    assert "No models yet" in admin.text


async def test_cases_are_found_by_number_reference_state_and_day(any_town):
    town, admin = any_town, await any_town.admin()
    await town.upload(PERMIT)
    numbers = [await town.launch(APPLICATION, reference) for reference in ("A", "B", "1")]
    await admin.get(f"/cases/{numbers[1]}")
    await admin.press("Cancel case")

    async def found(query):
        await admin.get(f"/cases?{query}")
        return [link.rpartition("· ")[2] for link in admin.page.xpath("//td[1]/a/text()")]

    async def all_are_indexed():
        return await found("q=garden") == ["1", "B", "A"]

    await eventually(all_are_indexed)
    assert await found("q=B") == await found("state=cancelled") == ["B"]
    assert await found("q=1") == ["A", "1", "B"]  # by number, by reference, and by its data
    assert await found("q=2&state=cancelled") == ["B"]
    for other in ("state=running", "until=2020-01-01", "model=another"):
        assert await found(f"q=2&{other}") == []
    assert await found("from=2020-01-01") == ["1", "B", "A"]
    assert await found("until=2020-01-01") == []


async def test_data_is_corrected_and_the_timeline_says_by_whom(town):
    await town.upload(PERMIT)
    admin, number = await town.admin(), await town.launch(APPLICATION)
    await admin.get(f"/cases/{number}/correct?variable=applicant")
    assert await admin.press("Save", {"data/applicant/born": "soon"}) == 422
    await admin.press("Save", {"data/applicant/born": "1999-09-09"})
    assert "1999-09-09" in admin.text and "A garden room" in admin.text
    await admin.get(f"/cases/{number}/timeline")
    assert "Data was corrected: applicant · admin" in admin.text


async def test_an_incident_is_listed_and_retried(town):
    await town.upload(PERMIT)
    admin, number = await town.admin(), await town.launch(APPLICATION)
    await town.run(number, FailItem(":Register", "The printer is on fire."))
    for path in (f"/cases/{number}", "/cases/incidents"):
        await admin.get(path)
        assert "The printer is on fire." in admin.text
    await admin.press("Retry")
    assert "No incidents" in admin.text


async def test_a_suspended_case_keeps_what_a_clerk_has_typed(town):
    await town.upload(PERMIT)
    clerk, admin = await town.hire("clerk1", "Front office"), await town.admin()
    number = await town.launch(APPLICATION)
    await clerk.post(f"{(await clerk.offered())[0]}/start")
    await admin.post(f"/cases/{number}/state/suspend")
    await clerk.press("Complete", {"data/summary": "Typed with care"}, DRAWINGS)
    assert "The case is suspended" in clerk.text
    await clerk.get(clerk.path)
    assert "Typed with care" in clerk.text


async def test_a_models_page_colours_the_tasks_that_have_waited(any_town):
    town = any_town
    record = await town.upload(PERMIT)
    clerk, admin = await town.hire("clerk1", "Front office"), await town.admin()
    await town.launch(APPLICATION)
    await clerk.do((await clerk.offered())[0])
    await admin.get(f"/models/{record.id}")
    assert admin.page.xpath("//*[@fill='#ee7a62']")
    await counted(town)
    await admin.get("/reports")
    rows = admin.page.xpath("//*[@aria-label='Tasks']//tbody/tr")
    cells = {row[0].text: [cell.text_content().strip() for cell in row[1:]] for row in rows}
    done, waiting = cells["Register application"], cells["Check plans"]
    assert (done[0] != "—", done[2], done[4]) == (True, "1", "0")
    assert (waiting[0], waiting[2], waiting[4][:4]) == ("—", "0", "1for")


@needs_shared
async def test_models_that_people_wrote_get_their_pages(town):
    admin = await town.admin()
    for file in sorted((YAWL / "specs" / "samples").iterdir())[::8]:
        record = await town.upload(file.read_bytes())
        for path in (f"/models/{record.id}", f"/models/{record.id}/people", f"/launch/{record.id}"):
            assert await admin.get(path) == 200, file
        await admin.post(f"/models/{record.id}/unload")


async def test_work_of_a_suspended_case_has_no_button_that_would_be_refused(town):
    await town.upload(PERMIT)
    clerk, admin = await town.hire("clerk1", "Front office"), await town.admin()
    await town.run(await town.launch(APPLICATION), SuspendCase())
    [item] = await clerk.offered()
    assert "Start" not in clerk.text
    await admin.get(item)
    assert "resumes its case" in admin.text
    assert not any(label in admin.text for label in ("Start", "Skip", "Take offline"))
