"""Deadlines and the calendar, through the portal, the JSON API, webhooks and an engine."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from marina.core.notations.files import check_model
from testbed.fleet import Fleet, eventually, serving
from testbed.town import PortalTenant
from tests.management.admin import administered, until_no_jobs
from tests.rest.test_webhooks import Receiver

pytestmark = pytest.mark.asyncio(loop_scope="module")

PERMIT = check_model("""model: permit
due: $term
input:
  term: text
tasks:
  Assess: {role: Clerk}
  Decide: {role: Clerk, not_by: Assess, due: $term, remind: 2 days, escalate_to: Manager}
""").yawl


async def launched(town, term):
    return await town.launch(f"<Permit><term>{term}</term></Permit>")


async def found(town, path):
    return [one["id"] for one in (await town.api("GET", path)).json()["items"]]


async def test_overdue_work_is_announced_marked_found_and_offered_to_another_role(any_town):
    town, receiver = any_town, Receiver()
    clerk, manager = await town.hire("ann", "Clerk", "Manager"), await town.hire("bob", "Manager")
    await town.upload(PERMIT)
    async with serving(receiver, lifespan="off") as url:
        wanted = ["deadline.reminder", "deadline.passed", "deadline.moved"]
        await town.api("POST", "/webhooks", json={"url": url, "events": wanted})
        late, in_time = await launched(town, "P1D"), await launched(town, "P9D")
        await clerk.do((await clerk.offered())[0])
        await eventually(lambda: receiver.heard)
        assert not await manager.offered() and not await found(town, "/items?overdue=true")
        await town.api("PATCH", f"/cases/{late}/data", json={"data": {"term": "2020-02-02"}})
        await eventually(lambda: len(receiver.heard) == 5)
    await eventually(manager.offered)
    assert "Overdue" in manager.text and len(await clerk.offered()) == 1  # four eyes

    heard = [json.loads(body)["data"] for body, _ in receiver.heard]
    of_item = [one for one in heard if "item" in one]
    assert [one["type"] for one in of_item] == [wanted[0], wanted[2], wanted[1]]
    assert [one["item"]["overdue"] for one in of_item] == [False, True, True]
    assert of_item[2]["due_at"] == "2020-02-02T23:59:59Z"
    assert await found(town, "/items?overdue=true") == [f"{late}:Decide"]
    assert await found(town, "/cases?overdue=true") == [str(late)]
    assert await found(town, "/cases?overdue=false") == [str(in_time)]

    admin = await town.admin()
    for path in ("/cases?overdue=true", "/work/all?show=overdue", f"/cases/{late}"):
        await admin.get(path)
        assert admin.page.xpath("//*[@class='badge bad'][.='Overdue']"), path
    await admin.get(f"/cases/{late}/timeline")
    assert "The deadline of Decide has passed, so it is offered to Manager too" in admin.text
    await manager.do((await manager.offered())[0])
    case = (await town.api("GET", f"/cases/{late}")).json()
    assert (case["state"], case["overdue"], case["due_at"][:4]) == ("completed", False, "2020")
    assert not await found(town, "/cases?overdue=true")


async def test_deadlines_pages_and_date_filters_follow_the_calendar(town):
    admin = await town.admin()
    await town.upload(PERMIT)
    before = await launched(town, "2031-07-01T09:00")
    await admin.get("/settings/calendar")
    typed = {"zone": "Pacific/Kiritimati", "working_days": ["mon", "sat"], "holidays": "nl"}
    assert await admin.press("Save", typed | {"days_off": "24-12-2031"}) == 422
    assert "not a date" in admin.text
    await admin.press("Save", typed | {"days_off": "2031-12-24\r\n"})
    calendar = (await town.api("GET", "/calendar?year=2031")).json()
    assert (calendar["working_days"], calendar["holidays"]) == (["mon", "sat"], "NL")
    assert {"day": "2031-12-24", "holiday": None} in calendar["closed"]
    assert {"day": "2031-12-25", "holiday": "Christmas Day"} in calendar["closed"]

    after = await launched(town, "2031-07-01T09:00")
    cases = [(await town.api("GET", f"/cases/{number}")).json() for number in (before, after)]
    assert [one["due_at"] for one in cases] == ["2031-07-01T09:00:00Z", "2031-06-30T19:00:00Z"]
    await admin.get(f"/cases/{after}")
    assert "due 01 Jul 2031, 09:00 +14" in admin.text

    # At any time, the day in one of these zones is not that of UTC.
    started = datetime.fromisoformat(cases[1]["started_at"]).astimezone(UTC)
    for zone, hours in (("Pacific/Kiritimati", 14), ("Etc/GMT+12", -12)):
        await town.api("PATCH", "/calendar", json={"zone": zone})
        day = (started + timedelta(hours=hours)).date()
        await admin.get(f"/cases?q={after}&from={day}&until={day}")
        assert "No case fits" not in admin.text
        await admin.get(f"/cases?q={after}&from={day + timedelta(1)}")
        assert "No case fits" in admin.text


async def test_a_calendar_and_a_running_deadline_survive_export_and_import(town, tmp_path):
    await town.api("PATCH", "/calendar", json={"zone": "Asia/Tokyo", "days_off": ["2031-12-24"]})
    await town.upload(PERMIT)
    number, name = await launched(town, "2031-07-01"), town.added.name
    async with administered(town.fleet) as admin:
        archive = (await admin.get(f"/tenants/{name}/archive")).content
    async with Fleet(f"sqlite:///{tmp_path}/other.db") as fleet, administered(fleet) as admin:
        assert (await admin.post("/imports?live=true", content=archive)).is_success
        await until_no_jobs(admin)
        moved = PortalTenant(fleet, town.added)
        assert (await moved.api("GET", "/calendar")).json()["days_off"] == ["2031-12-24"]
        [case] = (await moved.api("GET", "/cases")).json()["items"]
        assert case["due_at"] == "2031-07-01T14:59:59Z"
        await moved.api("PATCH", f"/cases/{number}/data", json={"data": {"term": "2020-02-02"}})
        assert await found(moved, "/cases?overdue=true") == [str(number)]
        await moved.close()
