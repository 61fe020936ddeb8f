"""Programs that act as a person, and those that name nobody at a task under four eyes."""

import asyncio

import pytest
import pytest_asyncio

from marina import AsyncClient, Worker
from testbed.fleet import eventually
from testbed.models import model, net, offer, task
from testbed.town import PortalTenant
from tests.rest.api import Api

pytestmark = pytest.mark.asyncio(loop_scope="module")

APART = {"SeparationOfDuties": {"familiarTask": "Check"}}
GRANT = model(
    net(
        "Grant",
        "start > Check > Sign > File > end",
        task("Check", writes="cost", resourcing=offer("Clerk", privileges=["canDelegate"])),
        task("Sign", resourcing=offer("Clerk", constraints=APART)),
        task("File", resourcing=offer("Clerk")),
        locals={"cost": "integer"},
    )
)
OUTPUT = {"data": {"cost": 5}}
OVERRIDDEN = "item.four_eyes_overridden"


@pytest_asyncio.fixture(loop_scope="module")
async def office(deployed):
    api = await Api.of_new_tenant(*deployed)
    await api.upload(GRANT)
    clerks = [{"login": login, "roles": ["Clerk"]} for login in ("ann", "bob")]
    await api.post("/people", {"items": [*clerks, {"login": "eve"}]})
    return api


async def launch(api):
    return (await api.launch("Grant", {}))["id"]


async def work_of(api, login, **query):
    return [one["id"] for one in await api.all(f"/people/{login}/work", **query)]


async def overrides(api, case):
    history = await api.all(f"/cases/{case}/history")
    return [(one["item"]["task"], one["actor"]) for one in history if one["type"] == OVERRIDDEN]


async def test_work_is_listed_claimed_delegated_and_completed_by_the_worklists_rules(office):
    first, second = [f"{await launch(office)}:Check" for _ in range(2)]
    assert await work_of(office, "ann", limit=1) == [first, second]
    assert await work_of(office, "eve") == []
    await office.get("/people/nobody/work", 404)
    refused = await office.post(f"/items/{first}/claim", {"person": "eve"}, 403)
    assert refused["detail"] == "Check is not offered to eve."

    await office.post(f"/items/{first}/claim", {"person": "Ann"})
    assert await work_of(office, "ann") == [first, second]
    assert await work_of(office, "ann", queue="held") == [first]
    assert await work_of(office, "ann", queue="offered") == await work_of(office, "bob") == [second]
    await office.post(f"/items/{first}/complete", {"person": "bob"} | OUTPUT, 403)
    refused = await office.post(f"/items/{first}/skip", {"person": "ann"}, 403)
    assert refused["detail"].endswith("does not give you the privilege canSkip.")
    refused = await office.post(f"/items/{second}/delegate", {"person": "ann", "to": "bob"}, 403)
    assert refused["detail"] == "You cannot delegate this item: claim it first."

    await office.post(f"/items/{first}/delegate", {"person": "ann", "to": "eve"})
    wrong = {"person": "eve", "data": {"cost": "many"}}
    problem = await office.post(f"/items/{first}/complete", wrong, 422)
    assert problem["errors"][0]["pointer"] == "#/data/cost"
    assert (await office.get(f"/items/{first}"))["status"] == "enabled"
    done = await office.post(f"/items/{first}/complete", {"person": "eve"} | OUTPUT)
    history = await office.all(f"/cases/{done['case']}/history")
    [completion] = (one for one in history if one.get("output"))
    assert (completion["actor"], completion["output"]) == ("eve", {"cost": 5})
    assert completion["note"] == "Done through the API key first key"


async def test_a_worklist_has_the_titles_that_the_portal_shows(office):
    await office.upload(
        "model: titled\nitem_title: Permit for {name}\ninput: {name: text}\n"
        "tasks:\n  Check plan: {role: Clerk, next: end}\n"
    )
    await office.post("/cases", {"specification": "titled", "data": {"name": "Ada"}}, 201)
    (entry,) = await eventually(lambda: office.all("/people/ann/work"))
    assert (entry["task_title"], entry["title"]) == ("Check plan", "Permit for Ada")


async def test_one_person_cannot_do_both_halves(office):
    case = await launch(office)
    await office.post(f"/items/{case}:Check/complete", {"person": "ann"} | OUTPUT)
    assert await work_of(office, "ann") == []
    for action in ("claim", "start", "complete"):
        refused = await office.post(f"/items/{case}:Sign/{action}", {"person": "ann"}, 403)
        assert "four eyes" in refused["detail"]
    await office.post(f"/items/{case}:Sign/delegate", {"person": "admin", "to": "ann"}, 403)
    both = {"person": "ann", "override_four_eyes": True}
    await office.post(f"/items/{case}:Sign/complete", both, 422)
    started = await office.post(f"/items/{case}:Sign/start", {"person": "bob"})
    await office.post(f"/items/{started['id']}/complete", {"person": "bob"})
    await office.post(f"/items/{case}:File/complete")  # no rule is about this one
    assert (await office.get(f"/cases/{case}"))["state"] == "completed"
    assert await overrides(office, case) == []


@pytest.mark.parametrize("check", [offer("Clerk"), ""], ids=["offered", "unassigned"])
async def test_one_person_cannot_do_parallel_halves_in_either_order_or_at_once(office, check):
    tasks = (
        task("Check", resourcing=check),
        task("Sign", resourcing=offer("Clerk", constraints=APART)),
    )
    flows = "start > Fork > Check > Join > end; Fork > Sign > Join"
    ends = task("Fork", empty=True), task("Join", join="and", empty=True)
    await office.upload(model(net("Both", flows, *ends, *tasks)))

    def complete(case, name, person="admin"):
        return office.send("POST", f"/items/{case}:{name}/complete", {"person": person})

    async def forked():
        return (await office.launch("Both", {}))["id"]

    for first, second in (("Sign", "Check"), ("Check", "Sign")):
        case = await forked()
        assert (await complete(case, first)).is_success
        for action in ("start", "complete"):
            refused = await office.post(
                f"/items/{case}:{second}/{action}", {"person": "admin"}, 403
            )
            assert "four eyes" in refused["detail"]
    assert (await complete(case, "Sign", "bob")).is_success
    case = await forked()
    replies = await asyncio.gather(complete(case, "Sign"), complete(case, "Check"))
    assert sorted(reply.status_code for reply in replies) == [200, 403]


async def test_a_repeat_gets_the_first_reply_and_a_race_has_one_winner(office):
    item = f"/items/{await launch(office)}:Check"
    claims = (office.send("POST", f"{item}/claim", {"person": one}) for one in ("ann", "bob"))
    ann, bob = await asyncio.gather(*claims)
    assert ann.is_success != bob.is_success
    body = {"person": "ann" if ann.is_success else "bob"} | OUTPUT
    done = await office.post(f"{item}/complete", body, key="once")
    assert await office.post(f"{item}/complete", body, key="once", via=1) == done


@pytest.mark.parametrize("action", ["complete", "skip", "throw"])
async def test_a_caller_who_names_nobody_must_override_and_history_shows_it(office, action):
    case = await launch(office)
    body = {"complete": OUTPUT, "skip": {}, "throw": {"error": "Declined"}}[action]
    before = await office.all(f"/cases/{case}/history")
    refused = await office.post(f"/items/{case}:Check/{action}", body, 403)
    assert "override_four_eyes" in refused["detail"]
    assert await office.all(f"/cases/{case}/history") == before
    await office.post(f"/items/{case}:Check/{action}", body | {"override_four_eyes": True})
    assert await overrides(office, case) == [("Check", "first key")]


async def test_a_lease_must_override_too_alone_or_in_a_batch(office):
    case = await launch(office)
    await office.post(f"/items/{case}:Check/complete", {"person": "ann"} | OUTPUT)
    [lease] = await office.lease("Sign", override_four_eyes=True)
    await office.post(f"/cases/{case}/suspend")  # a result is then kept, and takes effect later
    for action, body in (("complete", {}), ("throw", {"error": "Declined"})):
        await office.post(f"/leases/{lease['id']}/{action}", body, 403)
        many = await office.post(
            f"/leases/batch/{action}", {"leases": [{"id": lease["id"]} | body]}
        )
        assert many["results"][0]["problem"]["status"] == 403
    await office.post(f"/leases/{lease['id']}/complete", {"override_four_eyes": True})
    assert await overrides(office, case) == [("Sign", "first key")]


async def test_a_worker_that_does_not_override_leaves_an_incident_and_does_no_work(office):
    case, done = await launch(office), []

    async def work_until(condition, **options):
        async with AsyncClient(office.fleet.url, office.tenant.api_key) as client:
            worker = Worker(client, **options)
            worker.task("Check")(lambda job: done.append(job.item.case) or {"cost": 5})
            serving = asyncio.create_task(worker.serve())
            await eventually(condition)
            worker.stop()
            await serving

    await work_until(lambda: office.all("/incidents"))
    [incident] = await office.all("/incidents")
    assert "Check is under four eyes" in incident["message"]
    assert done == []
    await office.post(f"/incidents/{incident['id']}/retry")
    await work_until(lambda: overrides(office, case), override_four_eyes=True)
    assert done == [case]


async def test_offline_work_under_four_eyes_needs_a_person(office):
    tasks = [task(name, resourcing=offer("Clerk")) for name in ("Visit", "Check")]
    sign = task("Sign", resourcing=offer("Clerk", constraints=APART))
    await office.upload(model(net("Site", "start > Visit > Check > Sign > end", *tasks, sign)))
    [visit] = (await office.launch("Site", {}))["items"]
    path, both = f"/items/{visit['id']}/checkout", {"exit": "Check"}
    assert "is under four eyes" in (await office.post(path, both, 409))["detail"]
    await office.post(path, both | {"person": "ann"})


async def test_interface_b_needs_no_person_and_the_timeline_shows_an_override(office):
    case, town = await launch(office), PortalTenant(office.fleet, office.tenant)
    await office.post(f"/items/{case}:Check/complete", OUTPUT | {"override_four_eyes": True})
    await town.yawl("ib", "checkout", workItemID=f"{case}:Sign")
    [item] = await office.all("/items")
    assert "success" in await town.yawl("ib", "checkin", workItemID=item["id"], data="<Sign/>")
    assert await overrides(office, case) == [("Check", "first key")]
    admin = await town.admin()
    await admin.get(f"/cases/{case}/timeline")
    await town.close()
    assert "Check had its four-eyes rule overridden" in admin.text
