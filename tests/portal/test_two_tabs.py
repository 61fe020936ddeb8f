"""A save changes only what its user changed, and a true conflict is shown."""

import copy

import pytest

from marina.core.commands import UpdateCaseData, UpdateItemData
from marina.store.people import Kind
from marina.store.reference_models import read_choices
from marina_router.services import tenant_settings
from marina_router.services.people import organisation_of
from testbed.town import APPLICATION, PERMIT
from tests.analysis.test_on_the_server import publish
from tests.portal.test_forms import paper
from tests.portal.test_typed_work import at_work, form_of

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def two_tabs(visitor, path):
    await visitor.get(path)
    other = copy.copy(visitor)
    await other.get(path)
    return visitor, other


async def test_two_tabs_on_one_draft(town):
    clerk = await at_work(town)
    first, second = await two_tabs(clerk, clerk.path)
    await first.press("Save draft", {"data/note": "first"})
    await second.press("Save draft", {"data/cost": "5"})
    assert (form_of(second)["data/note"], form_of(second)["data/cost"]) == ("first", "5")
    await first.press("Complete", {"data/cost": "6"})
    assert "Cost is now “5”" in first.text and (await town.case(1)).state == "running"
    await first.press("Complete")
    data = (await town.case(1)).data
    assert "<cost>6</cost>" in data and "<note>first</note>" in data


@pytest.mark.parametrize("drafted", [False, True])
async def test_an_open_form_or_a_draft_does_not_undo_a_change_to_the_items_data(town, drafted):
    clerk = await at_work(town)
    if drafted:
        await clerk.press("Save draft", {"data/note": "mine"})
    await town.run(1, UpdateItemData(".1:Report", "<Report><cost>84000</cost></Report>"))
    await clerk.press("Complete", {"data/note": "mine"})
    assert "<cost>84000</cost>" in (await town.case(1)).data


async def test_a_drafted_value_that_was_changed_elsewhere_is_a_conflict(town):
    clerk = await at_work(town)
    await clerk.press("Save draft", {"data/cost": "50000"})
    await town.run(1, UpdateItemData(".1:Report", "<Report><cost>84000</cost></Report>"))
    await clerk.press("Complete")
    assert "Cost is now “84000”" in clerk.text
    await clerk.press("Complete")
    assert "<cost>50000</cost>" in (await town.case(1)).data


async def test_two_tabs_on_one_correction(town):
    await town.upload(PERMIT)
    await town.launch(APPLICATION)
    first, second = await two_tabs(await town.admin(), "/cases/1/correct?variable=site")
    third = copy.copy(first)
    await first.press("Save correction", {"data/site/street": "Dike"})
    await second.press("Save correction", {"data/site/town": "Urk"})
    await third.press("Save correction", {"data/site/town": "Ens"})
    assert "Town is now “Urk”" in third.text and form_of(third)["data/site/town"] == "Ens"
    assert "<street>Dike</street><number>12</number><town>Urk" in (await town.case(1)).data


async def test_a_correction_that_comes_between_the_check_and_the_write_is_kept(town, monkeypatch):
    await town.upload(PERMIT)
    await town.launch(APPLICATION)
    first, second = await two_tabs(await town.admin(), "/cases/1/correct?variable=site")

    async def run_after_the_first(engine_id, message, call=town.fleet.router.engines.call):
        if isinstance(getattr(message, "command", None), UpdateCaseData):
            monkeypatch.undo()
            await first.press("Save correction", {"data/site/street": "Dike"})
        return await call(engine_id, message)

    monkeypatch.setattr(town.fleet.router.engines, "call", run_after_the_first)
    await second.press("Save correction", {"data/site/town": "Urk"})
    assert "has just changed" in second.text
    await second.press("Save correction")
    assert "<street>Dike</street><number>12</number><town>Urk" in (await town.case(1)).data


def bill(*lines):
    rows = (f"<line><what>{what}</what><price>{price}</price></line>" for what, price in lines)
    return f"<bill>{''.join(rows)}</bill>"


@pytest.mark.parametrize(
    ("theirs", "merged"),
    [
        ([("a", 1), ("b", 1), ("c", 3)], [("a", 9), ("b", 1), ("c", 3)]),
        ([("a", 1), ("b", 2)], [("a", 9), ("b", 2)]),
        ([("b", 1)], None),
    ],
)
async def test_a_change_never_lands_in_another_row(theirs, merged):
    opened = paper(bill(("a", 1), ("b", 1)), bill="Bill").fields
    sheet = paper(bill(*theirs), bill="Bill")
    document = await sheet.send(opened | {"data/bill/line[1]/price": "9"})
    assert document == (merged and f"<T>{bill(*merged)}</T>")


async def test_two_tabs_on_the_settings(town):
    first, second = await two_tabs(await town.admin(), "/settings")
    third = copy.copy(first)
    await first.press("Save settings", {"days": "30"})
    await first.press("Save and delete")
    await second.press("Save settings", {"title": "Ede"})
    assert await third.press("Save settings", {"title": "Urk"}) == 409
    settings = (await town.tenant()).record.settings
    assert (settings.title, settings.keep_finished_days) == ("Ede", 30)
    assert "Name is now “Ede”" in third.text
    await third.press("Save settings")
    settings = (await town.tenant()).record.settings
    assert (settings.title, settings.keep_finished_days) == ("Urk", 30)


async def test_a_save_between_the_merge_and_the_write_is_not_overwritten(town, monkeypatch):
    admin, change = await town.admin(), tenant_settings.change
    await admin.get("/settings")

    async def overtaken(tenant, changes):
        monkeypatch.undo()
        await change(await town.tenant(), {"title": "Ede"})
        await change(tenant, changes)

    monkeypatch.setattr(tenant_settings, "change", overtaken)
    assert await admin.press("Save settings", {"title": "Urk"}) == 409
    assert (await town.tenant()).record.settings.title == "Ede"
    assert await admin.press("Save settings") == 409 and "Name is now “Ede”" in admin.text
    await admin.press("Save settings")
    assert (await town.tenant()).record.settings.title == "Urk"


async def organisation(town):
    return await organisation_of(await town.tenant())


async def test_two_tabs_on_one_person(town):
    await town.enrol("clerk1", "Clerk", launches=True)
    path = f"/people/{(await organisation(town)).by_login['clerk1'].id}"
    first, second = await two_tabs(await town.admin(), path)
    for box in first.page.xpath("//input[@type='checkbox']"):
        box.checked = False
    await first.press("Save", {"new_roles": "Manager"})
    await second.press("Save", {"email": "clerk1@example.org"})
    now = await organisation(town)
    person = now.by_login["clerk1"]
    assert (person.email, person.launches) == ("clerk1@example.org", False)
    assert [role.name for role in now.of_kind(Kind.ROLE, person)] == ["Manager"]


async def test_two_tabs_on_one_role_and_on_a_models_names(town):
    record = await town.upload(PERMIT)
    await town.enrol("clerk1", "Desk", "Staff")
    desk, staff = (role.id for role in (await organisation(town)).of_kind(Kind.ROLE))
    first, second = await two_tabs(await town.admin(), f"/people/units/role?edit={desk}")
    await first.press("Save", {"parent": staff})
    await second.press("Save", {"name": "Counter"})
    role = (await organisation(town)).units[desk]
    assert (role.name, role.parent) == ("Counter", staff)
    first, second = await two_tabs(first, f"/models/{record.id}/people")
    await first.press("Save mapping", {"to0": desk})
    await second.press("Save mapping", {"to1": staff})
    assert second.page.xpath("//option[@selected]/@value") == [desk, staff]


async def test_two_tabs_on_the_choices_in_a_reference_model(town):
    def choose(visitor, task, setting):
        lists = visitor.page.xpath("//tr[th[contains(., $task)]]//select/@name", task=task)
        return visitor.press("Use this model", {lists[0]: setting})

    await publish(town.fleet)
    first, second = await two_tabs(await town.admin(), "/references/permit")
    await choose(first, "payment", "hidden")
    await choose(second, "heritage", "blocked")
    saved = await town.fleet.database.read(read_choices, town.added.id)
    assert set(saved["permit"]) == {"Payment", "Heritage"}
