"""Work is always in somebody's list, or among the incidents."""

import pytest

from marina.core import commands
from marina.core.items import Status
from marina.core.refusals import Cause, Refusal
from marina.store.people import edit_roster
from marina_router.services import offering, people, person_removal
from marina_router.services.search import find_incidents
from testbed.fleet import Fleet, eventually
from testbed.models import model, net, offer, task
from testbed.town import API, PortalTenant

pytestmark = pytest.mark.asyncio(loop_scope="module")

AUTOMATIC = offer("Clerk", allocator="RandomChoice", start="system")
RATIO = {"inputs": {"r": "long"}, "starting": {"r": "<r>{12 idiv xs:long(/Net/n)}</r>"}}


def one_task(resourcing, **options):
    only = task("A", resourcing=resourcing, **options)
    return model(net("Net", "start > A > end", only, locals={"n": "long=0"}))


async def person(town, login):
    return (await people.organisation_of(await town.tenant())).by_login[login]


async def incidents(town):
    return (await find_incidents(await town.tenant())).rows


async def statuses(town, number):
    await town.settled()
    return [item.status for item in (await town.case(number)).items]


@pytest.mark.parametrize("act", ["claim", "start"])
@pytest.mark.parametrize("how", ["removed", "released"])
async def test_a_suspended_item_is_offered_again_when_its_holder_goes(town, act, how):
    await town.upload(one_task(offer("Clerk", privileges=["canSuspend", "canDeallocate"])))
    leaver, other = [await town.hire(f"clerk{n}", "Clerk") for n in (1, 2)]
    await town.launch()
    await leaver.post(f"{(await leaver.offered())[0]}/{act}")
    [path] = await leaver.held()
    await leaver.post(f"{path}/suspend")
    if how == "removed":
        tenant = await town.tenant()
        await person_removal.remove_person(tenant, await person(town, "clerk1"), API)
    else:
        await leaver.post(f"{path}/release")
    assert await other.offered() == [path]
    await other.do(path)


async def test_items_in_nobodys_list_wait_in_the_administrators_queue(any_town):
    town, admin = any_town, await any_town.admin()
    await town.upload(one_task(offer("Clerk")))
    _, other = [await town.hire(f"clerk{n}", "Clerk") for n in (1, 2)]
    suspended, orphaned, kept = [await town.launch() for _ in range(3)]
    leaver = await person(town, "clerk1")
    await town.run(suspended, commands.SuspendItem(":A"))
    await town.run(orphaned, commands.AssignItem(":A", leaver.holder))
    await town.run(kept, commands.AssignItem(":A", (await person(town, "clerk2")).holder))
    await (await town.tenant()).change(edit_roster, lambda roster: roster.people.pop(leaver.id))
    waiting = await admin.unassigned()
    assert [int(path.split("/")[2]) for path in waiting] == [suspended, orphaned]
    await admin.press("Release")
    await admin.press("Resume")
    assert (await admin.unassigned(), await other.offered()) == ([], waiting)


@pytest.mark.parametrize("failure", [Refusal(Cause.UNAVAILABLE, "Away."), ConnectionResetError()])
async def test_an_item_is_started_even_if_the_first_delivery_ends_after_allocating(
    town, monkeypatch, failure
):
    failures, start_for = [failure], offering.start_for

    async def fails_once(*arguments):
        if failures:
            raise failures.pop()
        return await start_for(*arguments)

    monkeypatch.setattr(offering, "start_for", fails_once)
    await town.upload(one_task(AUTOMATIC))
    await town.enrol("clerk1", "Clerk")
    assert await statuses(town, await town.launch()) == [Status.PARENT, Status.EXECUTING]
    assert not failures


async def test_an_item_allocated_in_a_suspended_case_is_started_on_resuming(town):
    tasks = task("A"), task("B", resourcing=AUTOMATIC)
    await town.upload(model(net("Net", "start > A > B > end", *tasks)))
    await town.enrol("clerk1", "Clerk")
    number, complete = await town.launch(), commands.CompleteItem(":A", start=True)
    await town.run(number, commands.Together([complete, commands.SuspendCase()]))
    assert await statuses(town, number) == [Status.ENABLED]
    await town.run(number, commands.ResumeCase())
    assert await statuses(town, number) == [Status.PARENT, Status.EXECUTING]


async def test_an_item_that_the_system_cannot_start_is_an_incident_and_starts_when_cured(town):
    await town.upload(one_task(AUTOMATIC, **RATIO))
    await town.enrol("clerk1", "Clerk")
    number = await town.launch()
    assert [(one.number, one.task) for one in await incidents(town)] == [(number, "A")]
    await town.run(number, commands.UpdateCaseData("<Net><n>4</n></Net>"))
    assert await statuses(town, number) == [Status.PARENT, Status.EXECUTING]
    assert await incidents(town) == []


@pytest.mark.parametrize("who", ["clerk", "api", "worker", "service"])
async def test_whoever_runs_into_an_obstacle_leaves_one_incident(town, who):
    await town.upload(one_task(offer("Clerk"), **RATIO))
    clerk, admin = await town.hire("clerk1", "Clerk"), await town.admin()
    number = await town.launch()
    if who == "clerk":
        await clerk.post(f"{(await clerk.offered())[0]}/start")
    elif who == "api":
        assert (await town.api("POST", f"/items/{number}:A/start")).status_code == 422
    elif who == "worker":
        await town.api("POST", "/leases", json={"worker": "one", "tasks": ["A"]})
    else:
        assert "<failure>" in await town.yawl("ib", "checkout", workItemID=f"{number}:A")
    [incident] = (await town.api("GET", "/incidents")).json()["items"]
    assert incident["item"] == f"{number}:A"
    await admin.get("/cases/incidents")
    assert "Cannot map the input r of A" in admin.text


@pytest.mark.parametrize("item", [":A", ".1:A"])
async def test_an_item_that_its_service_rejects_is_an_incident_until_it_is_done(town, item):
    await town.upload(one_task(""))
    number = await town.launch()
    if item != ":A":
        await town.yawl("ib", "checkout", workItemID=f"{number}:A")
    await town.yawl("ib", "rejectAnnouncedEnabledTask", workItemID=f"{number}{item}")
    [incident] = await incidents(town)
    assert (incident.item, "rejected A" in incident.message) == (item, True)
    await town.run(number, commands.CompleteItem(item, start=True))
    assert await incidents(town) == []


async def test_a_deadlock_that_was_stored_without_an_incident_gets_one(tmp_path, monkeypatch):
    tasks = task("A", empty=True, when={"b": "true()"}), task("J", join="and")
    async with Fleet(f"sqlite:///{tmp_path}/marina.db", engines=1) as fleet:
        town = await PortalTenant.found(fleet)
        await town.upload(model(net("Net", "start > A > b, c > J > end", *tasks)))
        with monkeypatch.context() as earlier:
            earlier.setattr("marina.core.kernel.settle.report_deadlock", lambda step: None)
            number = await town.launch()
        assert await incidents(town) == []
        await fleet.restart()
        [incident] = await eventually(lambda: incidents(town))
        assert "deadlocked" in incident.message
        await town.run(number, commands.CancelCase())
        assert await incidents(town) == []
