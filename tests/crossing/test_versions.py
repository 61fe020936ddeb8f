"""What a move to another version must not lose, show or allow."""

import pytest

from testbed.fleet import eventually
from testbed.models import model, net, var
from tests.citizens.test_public_forms import citizen_of
from tests.crossing.permit import OPTIONAL, call, complete, item_of, launch, permit

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def move(town, case, status=None, **asked):
    return await call(town, "POST", f"/cases/{case}/migrate", asked, status)


async def test_the_case_page_can_map_a_finished_task_for_four_eyes(town):
    await town.upload(permit())
    await town.enrol("ann", "Clerk")
    await complete(town, case := await launch(town), "Check", "ann")
    await town.upload(permit("2.0", check="Review"))
    admin = await town.admin()
    await admin.get(f"/cases/{case}/migrate")
    assert "Review" in admin.page.xpath("//select[@name='task.Check']/option/@value")
    await admin.get(f"/cases/{case}/migrate?task.Check=Review")
    await admin.press("Move to version 2.0")
    await complete(town, case, "Visit", "ann", {"seen": "A shed"})
    await call(town, "POST", "/messages", {"name": "paid", "data": {"amount": 80}})
    assert "four eyes" in (await complete(town, case, "Approve", "ann", status=403))["detail"]


async def test_four_eyes_is_not_lost_with_a_finished_task_that_is_renamed(town):
    await town.upload(permit())
    await town.enrol("ann", "Clerk")
    case, forced = await launch(town), await launch(town)
    for one in (case, forced):
        await complete(town, one, "Check", "ann")
    await town.upload(permit("2.0", check="Review"))

    refusal = (await move(town, case, 409))["detail"]
    assert "four eyes" in refusal and "Check" in refusal and "Review" in refusal
    assert "four eyes" in " ".join((await move(town, forced, force=True))["warnings"])
    await move(town, case, tasks={"Check": "Review"})
    await complete(town, case, "Visit", "ann", {"seen": "A shed"})
    await call(town, "POST", "/messages", {"name": "paid", "data": {"amount": 80}})
    await complete(town, case, "Approve", "ann", status=403)


async def test_a_form_that_was_open_during_a_move_loses_nothing_that_was_typed(town):
    await town.upload(permit())
    ann, cases = await town.hire("ann", "Clerk"), [await launch(town), await launch(town)]
    await town.upload(permit("2.0", remark="finding"))
    unsaved, saved = await ann.offered()

    await ann.post(f"{unsaved}/start")
    await move(town, cases[0], variables={"remark": "finding"})
    await ann.press("Complete", {"data/remark": "Too <high>"})
    assert "has changed" in ann.text and "Too <high>" in ann.text
    await ann.press("Complete", {"data/finding": "Too high"})

    await ann.post(f"{saved}/start")
    await ann.press("Save", {"data/remark": "Too high"})
    await move(town, cases[1], variables={"remark": "finding"})
    await ann.press("Complete")
    assert "has changed" in ann.text
    await ann.press("Complete")

    for case in cases:
        assert (await call(town, "GET", f"/cases/{case}"))["data"]["finding"] == "Too high"


async def test_a_citizen_is_told_if_a_new_version_drops_an_answer(town):
    def asking(name, version):
        inputs = {"name": "string", name: var(attributes=OPTIONAL)}
        return model(net("Permit", "start > A > end", inputs=inputs), version=version)

    await town.upload(asking("wish", "1.0"))
    await call(town, "PUT", "/specifications/Permit/public-form", {})
    await (citizen := citizen_of(town)).get("/forms/permit")
    await town.upload(asking("request", "2.0"))
    assert await citizen.press("Send", {"data/name": "Zoë", "data/wish": "A ramp"}) == 409
    assert "A ramp" in citizen.text and not (await call(town, "GET", "/cases"))["items"]
    await citizen.press("Send", {"data/request": "A ramp"})
    assert (await call(town, "GET", "/cases/1"))["data"] == {"name": "Zoë", "request": "A ramp"}


async def test_what_a_new_version_hides_leaves_the_search_and_the_timeline(town):
    await town.upload(permit())
    await town.enrol("ann", "Clerk")
    desk, case = await town.hire("desk", "Desk"), await launch(town)
    await call(town, "PUT", "/rights", {"role": "Desk", "look_up": ["Permit"]})
    await complete(town, case, "Check", "ann", {"remark": "Bankrupt"})
    await item_of(town, case, "Visit")

    async def search_finds(count):
        return len((await town.api("GET", "/cases?q=bankrupt")).json().get("items", "??")) == count

    await eventually(lambda: search_finds(1))
    await desk.get(f"/cases/{case}/timeline")
    assert "Bankrupt" in desk.text
    await town.upload(permit("2.0").replace('optional="true"', 'optional="true" blackout="true"'))
    await move(town, case)

    await eventually(lambda: search_finds(0))
    for page in ("data", "timeline"):
        assert await desk.get(f"/cases/{case}/{page}") == 200 and "Bankrupt" not in desk.text
