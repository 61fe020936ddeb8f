"""A form acts once, however often it is sent."""

import asyncio

import pytest

from marina.core.refusals import Cause, Refusal
from marina.store.search import CaseFilter
from marina_router.services import cases
from marina_router.services.search import find_cases
from testbed.models import model, net, offer, task, var
from testbed.town import values_of

pytestmark = pytest.mark.asyncio(loop_scope="module")
SIMPLE = model(
    net(
        "Net",
        "start > A > end",
        task("A", resourcing=offer("Clerk")),
        inputs={"note": "string", "file": var("YDocumentType", attributes={"optional": "true"})},
    )
)
FILE = {"data/file": ("plan.pdf", b"%PDF")}


async def launch_form(town):
    record, admin = await town.upload(SIMPLE), await town.admin()
    await admin.get(f"/launch/{record.id}")
    return admin, str(admin.response.url).removeprefix(town.url)


async def count_cases(town):
    return len((await find_cases(await town.tenant(), CaseFilter())).rows)


async def test_launch_pressed_again_on_a_slow_line_makes_one_case(any_town):
    admin, _ = await launch_form(any_town)
    sent = values_of(admin.page.forms[-1]) | {"do": "submit", "data/note": "once"}
    posts = (admin.http.post(admin.path, data=sent, files=FILE) for _ in range(4))
    places = {answer.headers["location"] for answer in await asyncio.gather(*posts)}
    assert len(places) == 1 and await count_cases(any_town) == 1


async def test_launch_after_back_makes_no_second_case_unless_that_is_confirmed(town):
    admin, address = await launch_form(town)
    for _ in range(2):
        await admin.get(address)
        await admin.press("Launch case", {"data/note": "once"}, FILE)
        assert admin.path == "/cases/1"
    await admin.get(address)
    await admin.press("Launch case", {"data/note": "other"})
    assert "already launched case 1" in admin.text and await count_cases(town) == 1
    await admin.press("Launch case")
    assert "<note>other</note>" in (await town.case(2)).data


async def test_a_new_launch_form_makes_a_new_case_of_the_same_values(town):
    admin, _ = await launch_form(town)
    for number in (1, 2):
        await admin.get(f"/launch/{town.model.id}")
        await admin.press("Launch case", {"data/note": "same"})
        assert admin.path == f"/cases/{number}"


async def test_a_launch_whose_reply_was_lost_is_not_made_again(town, monkeypatch):
    async def cut_off(*arguments, launch=cases.launch_as):
        await launch(*arguments)
        raise Refusal(Cause.UNAVAILABLE, "The engine is away.")

    admin, _ = await launch_form(town)
    with monkeypatch.context() as patch:
        patch.setattr(cases, "launch_as", cut_off)
        await admin.press("Launch case", {"data/note": "once"})
    await admin.press("Launch case")
    assert admin.path == "/cases/1" and await count_cases(town) == 1


async def test_any_form_gets_its_first_reply_again(town):
    admin, _ = await launch_form(town)
    await town.launch()
    await admin.get("/cases/1")
    opened = admin.page
    await admin.press("Suspend")
    await admin.press("Resume")
    admin.page = opened
    await admin.press("Suspend")
    assert "sent twice" in admin.text and (await town.case(1)).state == "running"


async def test_a_refused_form_may_be_sent_again(town):
    record, admin = await town.upload(SIMPLE), await town.admin()
    await town.launch()
    opened = admin.page
    await admin.post(f"/models/{record.id}/unload")
    assert admin.page.find_class("bad")
    await admin.post("/cases/1/state/cancel")
    admin.page = opened
    await admin.post(f"/models/{record.id}/unload")
    assert "is unloaded" in admin.text
