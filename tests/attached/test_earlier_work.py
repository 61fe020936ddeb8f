"""Four eyes and familiar tasks, in cases that were begun in YAWL."""

import contextlib
from urllib.parse import parse_qsl

import pytest
from starlette.requests import Request
from starlette.responses import Response

from marina.store.people import Kind
from marina.store.secrets import yawl_digest
from marina_router.services import people, worklists
from marina_router.services.resourcing.edits import PersonEntry
from marina_router.yawl_import.resource_log import participants_in
from testbed.fleet import eventually, serving
from testbed.models import model, net, offer, task
from testbed.town import PASSWORD, PortalTenant
from tests.yawl.calling import shares_a_fleet
from tests.yawl.test_yawl_import import finish_import, import_yawl

NOT_THE_ASSESSOR = {"SeparationOfDuties": {"familiarTask": "Assess"}}
GUARDED = model(
    net(
        "Guarded",
        "start > Assess > Approve > Inform > end",
        task("Assess", resourcing=offer("Clerk")),
        task("Approve", resourcing=offer("Clerk", constraints=NOT_THE_ASSESSOR)),
        task("Inform", resourcing=offer("Clerk", familiar="Assess")),
    )
)
SERVICE_PASSWORD = "the worklist's own"


def logged(*events):
    rows = (
        f"<event><taskid>{task}</taskid><resourceid>{who}</resourceid>"
        f"<eventtype>{kind}</eventtype><timestamp>{at}</timestamp></event>"
        for at, (task, kind, who) in enumerate(events, 8)
    )
    return f"<events>{''.join(rows)}</events>"


LOG = {
    "1": logged(("Assess", "start", "PA-ann"), ("Assess", "complete", "PA-ann")),
    "2": logged(("Assess", "complete", "PA-stranger")),
}


async def resource_service(scope, receive, send):
    form, reply = dict(parse_qsl((await Request(scope, receive).body()).decode())), "OK"
    if scope["path"] == "/resourceService/logGateway":
        reply = "<failure>No rows returned.</failure>"
        if form["action"] == "connect" and form["password"] == yawl_digest(SERVICE_PASSWORD):
            reply = "handle"
        elif form.get("sessionHandle") == "handle":
            reply = LOG.get(form["id"], reply)
    await Response(reply)(scope, receive, send)


@contextlib.asynccontextmanager
async def moving_in(site):
    """Cases 1 to 3 are assessed, and 4 is not. The log knows only the first two."""
    stock, ede = await site.stock(), await site.tenant()
    town = PortalTenant(site.fleet, ede.tenant)
    staff = [
        PersonEntry(login=one, alias=f"PA-{one}", password=PASSWORD, units={Kind.ROLE: ["Clerk"]})
        for one in ("ann", "bob")
    ]
    await people.put_people(await town.tenant(), staff, [])
    async with serving(resource_service, lifespan="off", interface="asgi3") as url:
        await stock.direct.register(f"{url}/resourceService/ib", password=SERVICE_PASSWORD)
        named = await stock.direct.upload(GUARDED)
        for number in "1234":
            await stock.direct.launch(named, caseid=number)
        for number in "123":
            await stock.direct.finish(f"{number}:Assess")

        async def to_the_portal():
            await ede.do("removeYAWLService", "ia", serviceURI=f"{url}/resourceService/ib")
            await finish_import(ede)
            await worklists.redistribute(await town.tenant())

        yield stock, ede, town, to_the_portal
    await town.close()


async def work_of(town, person):
    return [one["id"] for one in (await town.api("GET", f"/people/{person}/work")).json()["items"]]


async def is_offered(town, person, item):
    return item in await work_of(town, person)


async def complete(town, item, person):
    return await town.api("POST", f"/items/{item}/complete", json={"person": person})


@shares_a_fleet
@pytest.mark.parametrize("way", ["copied", "drained"])
async def test_nobody_approves_what_they_may_have_assessed_in_yawl(site, way):
    async with moving_in(site) as (stock, ede, town, to_the_portal):
        if way == "copied":
            result = await import_yawl(stock.url, stock.direct.tenant.yawl_password, ede)
            assert "does not tell who did the tasks of case 3" in result.stdout, result.output
        else:
            await stock.attach(ede)
            await stock.drain()
        await to_the_portal()
        assert (await town.case(4)).performers == {}

        assert "has done a task" in (await complete(town, "1:Approve", "ann")).text
        assert await is_offered(town, "bob", "1:Approve")
        assert (await complete(town, "1:Approve", "bob")).status_code == 200
        await eventually(lambda: is_offered(town, "ann", "1:Inform"))
        assert "1:Inform" not in await work_of(town, "bob")
        for item in ("2:Approve", "3:Approve"):
            refused = await complete(town, item, "bob")
            assert (refused.status_code, "has not told who" in refused.text) == (403, True)
            assert item not in await work_of(town, "bob")


@shares_a_fleet
async def test_an_administrator_overrides_for_one_person_after_work_in_yawls_worklist(site):
    async with moving_in(site) as (stock, ede, town, to_the_portal):
        await import_yawl(stock.url, stock.direct.tenant.yawl_password, ede)
        await ede.finish("4:Assess")  # in Marina, but through Interface B
        await to_the_portal()

        async def assign(to, **override):
            asked = {"person": "admin", "to": to} | override
            return await town.api("POST", "/items/4:Approve/delegate", json=asked)

        assert (await assign("bob")).status_code == 403
        admin = await town.admin()
        (path,) = [one for one in await admin.unassigned() if one.startswith("/work/4/")]
        await admin.get(path)
        assert "whoever did Assess may not do this task" in admin.text
        bob = (await people.organisation_of(await town.tenant())).person("bob")
        await admin.press("Assign", {"to": bob.id, "override_four_eyes": "on"})
        assert await is_offered(town, "bob", "4:Approve")
        assert (await assign("ann")).status_code == 403
        passed_on = await assign("ann", person="bob", override_four_eyes=True)
        assert passed_on.status_code == 403
        assert (await complete(town, "4:Approve", "bob")).status_code == 200
        history = await town.api("GET", "/cases/4/history")
        assert history.text.count("item.four_eyes_overridden") == 1

        asked = {"person": "admin", "to": "ann", "override_four_eyes": True}
        for item, status in (("1:Approve", 403), ("3:Approve", 200)):  # ann is known to have done 1
            answer = await town.api("POST", f"/items/{item}/delegate", json=asked)
            assert answer.status_code == status


def test_a_completion_that_is_not_logged_yet_counts_for_whoever_started_it():
    log = logged(("A", "start", "PA-1"), ("B", "start", "PA-2"), ("C", "skip", "PA-3"))
    assert participants_in(log, busy={"B"}) == {"A": ["PA-1"], "C": ["PA-3"]}
