"""What somebody has typed outlives whatever happens while their form is open."""

import pytest

from marina.core import commands
from marina.core.refusals import Cause, Refusal
from marina_router.services import work
from testbed.fleet import eventually
from testbed.models import model, net, offer, task, timer
from testbed.town import PASSWORD, values_of

pytestmark = pytest.mark.asyncio(loop_scope="module")
TEXT = "Two hours of <b>work</b>,\nin two lines."


def report(**options):
    only = task("Report", resourcing=offer("Clerk"), reads="cost", writes="note cost", **options)
    variables = {"inputs": {"cost": "decimal"}, "locals": {"note": "string"}}
    return model(net("Net", "start > Report > end", only, **variables))


async def at_work(town, **options):
    """A clerk with the form of a started item open."""
    await town.upload(report(**options))
    clerk = await town.hire("clerk1", "Clerk")
    await town.launch("<Net><cost>48000</cost></Net>")
    await clerk.post(f"{(await clerk.offered())[0]}/start")
    return clerk


def texts(visitor):
    """Of all the page's fields."""
    areas = [(area.text or "").strip() for area in visitor.page.iter("textarea")]
    return areas + visitor.page.xpath("//input[not(@type='hidden')]/@value")


def form_of(visitor):
    return values_of(visitor.page.xpath("//form[@data-generated]")[0])


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        ("/cases/1/state/cancel", "has been cancelled"),
        ("{item}/delegate", "reassigned to admin"),
        ("{item}/release", "has been released"),
        ("{item}/skip", "skipped or withdrawn"),
        ("{item}/suspend", "is suspended"),
        ("/cases/1/state/suspend", "suspended"),
    ],
)
async def test_the_cause_is_named_and_the_text_stays(town, act, cause):
    clerk, admin = await at_work(town), await town.admin()
    item = clerk.path
    await admin.post(act.format(item=item), to="admin")
    await clerk.press("Complete", {"data/note": TEXT})
    assert cause.lower() in clerk.text.lower() and TEXT in texts(clerk)
    await clerk.get(item)
    assert TEXT in texts(clerk)


async def test_text_typed_after_a_release_is_back_when_the_item_is_taken_again(town):
    clerk, admin = await at_work(town), await town.admin()
    item = clerk.path
    await admin.post(f"{item}/release")
    await clerk.press("Save draft", {"data/note": TEXT})
    await clerk.post(f"{item}/start")
    assert form_of(clerk)["data/note"] == TEXT


async def test_a_saved_draft_can_be_read_after_a_timeout_and_only_by_its_writer(any_town):
    town = any_town
    clerk = await at_work(town, timer=timer("PT2S", trigger="OnExecuting"))
    item = clerk.path
    await clerk.press("Save draft", {"data/note": TEXT})

    async def has_ended():
        return (await town.case(1)).state == "completed"

    await eventually(has_ended)
    await clerk.get("/work")
    assert clerk.listed("Drafts that were left") == [item]
    await clerk.get(item)
    assert "has run out" in clerk.text and TEXT in texts(clerk)
    colleague = await town.hire("clerk2", "Clerk")
    assert await colleague.get(item) == 404
    assert "run out" not in colleague.text and TEXT not in texts(colleague)
    await clerk.press("Discard")
    assert clerk.listed("Drafts that were left") == []


async def test_completed_work_leaves_no_draft(town):
    clerk = await at_work(town)
    await clerk.press("Save draft", {"data/note": TEXT})
    await clerk.press("Complete")
    assert clerk.path == "/work" and clerk.listed("Drafts that were left") == []


@pytest.mark.parametrize("ending", ["new password", "no cookies"])
async def test_after_logging_in_again_the_same_form_has_the_text(town, ending):
    clerk = await at_work(town)
    item = clerk.path
    if ending == "new password":
        await town.enrol("clerk1", "Clerk")
    else:
        clerk.http.cookies.clear()
    assert await clerk.press("Complete", {"data/note": TEXT}) == 401
    assert "login has ended" in clerk.text and TEXT in texts(clerk)
    await clerk.press("Log in", {"login": "clerk1", "password": "mistyped"})
    await clerk.press("Log in", {"password": PASSWORD})
    assert (clerk.path, form_of(clerk)["data/note"]) == (item, TEXT)
    assert (await town.case(1)).state == "running"
    await clerk.press("Complete")
    assert "Two hours" in (await town.case(1)).data


@pytest.mark.parametrize(
    ("path", "button", "typed"),
    [
        ("/launch/{model}", "Launch case", {"data/cost": "77", "reference": "Quay 12"}),
        ("/cases/1/correct?variable=cost", "Save correction", {"data/cost": "77"}),
        ("/settings", "Save settings", {"title": "Zoë & <co>", "days": "77"}),
        ("/people/new", "Save", {"login": "new1", "name": "New one", "administrator": "on"}),
        ("/people/units/role", "Add", {"name": "Night shift"}),
    ],
)
async def test_any_form_comes_back_after_a_login_in_another_tab(town, path, button, typed):
    await at_work(town)
    admin = await town.admin()
    await admin.get(path.format(model=town.model.id))
    opened, address = admin.page, admin.response.url
    await admin.post("/login", login="admin", password=town.added.yawl_password)
    admin.page = opened
    assert await admin.press(button, typed | {"password": "never shown"}) == 403
    assert "logged in or out" in admin.text and set(typed.values()) <= set(texts(admin))
    assert "never shown" not in admin.response.text
    await admin.press("Back to the form")
    assert admin.response.url == address
    assert any(values_of(form).items() >= typed.items() for form in admin.page.forms)


async def test_another_site_cannot_fill_in_a_form(town):
    stranger, sent = town.stranger(), {"login": "planted", "_page": "/people/new"}
    for headers in ({"Sec-Fetch-Site": "cross-site"}, {"Origin": "http://127.0.0.2"}):
        answer = await stranger.http.post("/people/new", data=sent, headers=headers)
        assert answer.status_code == 403 and "planted" not in answer.text


async def test_the_text_outlasts_an_engine_that_is_away(town, monkeypatch):
    async def away(*_):
        raise Refusal(Cause.UNAVAILABLE, "The engine is away.")

    clerk = await at_work(town)
    with monkeypatch.context() as patch:
        patch.setattr(work, "run", away)
        assert await clerk.press("Complete", {"data/note": TEXT}) == 503
        assert await clerk.press("Back to the form") == 503
        assert "engine is away" in clerk.text and TEXT in texts(clerk)
    await clerk.press("Back to the form")
    assert form_of(clerk)["data/note"] == TEXT


async def test_a_correction_stays_readable_when_its_case_has_ended(town):
    await at_work(town)
    admin = await town.admin()
    await admin.get("/cases/1/correct?variable=note")
    await town.run(1, commands.CancelCase())
    await admin.press("Save correction", {"data/note": TEXT})
    assert "is cancelled" in admin.text and TEXT in texts(admin)
