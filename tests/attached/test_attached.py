"""Attaching an engine, working through it, its failures, and its drain."""

import asyncio
import re

from marina.store.tenants import Quotas
from marina_router.attached import indexing, sync
from marina_router.attached.client import attached_engines
from testbed.fleet import eventually
from testbed.models import model, net, task
from testbed.town import PortalTenant
from tests.attached.stand_in import Site
from tests.management.admin import TOKEN, administered, items, marina
from tests.yawl.calling import failed, id_of, named, shares_a_fleet, tree
from tests.yawl.examples import CHECKED, ORDER, ORDER_DATA, REVIEWS, VOTERS

ORDERS = named("Order")
WITH_JAVA = ORDER.replace(
    "</processControlElements>",
    "</processControlElements><externalDataGateway>Ledger</externalDataGateway>",
)


async def running(caller):
    return sorted(one.text for one in tree(await caller.do("getAllRunningCases")).iter("caseID"))


async def live(caller):
    return sorted(map(id_of, tree(await caller.do("getLiveItems"))))


async def shared(site, *callers):
    stock = await site.stock()
    await stock.share(*callers)
    for caller in callers:
        await caller.upload(ORDER)
    return stock


async def test_a_site_moves_in_without_a_stop_and_is_drained(database_url, tmp_path):
    async with Site.running(database_url, tmp_path, routers=2) as site:
        stock, ede = await site.stock(), await site.tenant()
        worklist, ede.router = await site.service(stock.direct), 1
        await stock.direct.start(ORDER, ORDER_DATA)
        await stock.direct.launch(ORDERS, ORDER_DATA)
        await stock.direct.start(REVIEWS, f"<Reviews>{VOTERS}</Reviews>")
        numbers = await running(stock.direct)
        started = await stock.direct.check_out(f"{numbers[1]}:Check")

        assert (await stock.attach(ede))["open_cases"] == 3
        assert await live(ede) == await live(stock.direct)
        await until_found(site, ede, sorted(numbers[:2], key=int, reverse=True), q="rush")
        late = await stock.direct.launch(ORDERS, ORDER_DATA)  # its services have not switched yet
        new = await ede.launch(ORDERS, ORDER_DATA)
        assert new not in await running(stock.direct)
        await eventually(lambda: ede.items(late))
        assert await running(ede) == sorted([*numbers, late, new])

        await ede.finish("1:Check", CHECKED)
        await ede.finish("1:Ship")
        await worklist.hears("CaseCompleted 1")
        case = (await site.api(ede, "GET", "/cases/1")).json()
        assert case["state"] == "completed"
        before = await live(ede)
        listed = (await site.api(ede, "GET", "/items")).json()["items"]
        assert {one["id"] for one in listed} == set(before) - {f"{numbers[1]}:Check"}

        await stock.drain()
        assert await running(stock.direct) == []
        assert await live(ede) == before
        await ede.do("checkin", workItemID=started, data=CHECKED)
        await ede.finish(f"{numbers[1]}:Ship")
        await worklist.hears(f"CaseCompleted {numbers[1]}")
        assert worklist.heard.count("CaseCompleted 1") == 1
        assert not [line for line in worklist.heard if "Cancelled" in line]
        usage = (await site.admin.get(f"/tenants/{ede.tenant.name}")).json()["usage"]
        assert (usage["open_cases"], usage["launched_cases"]) == (3, 5)
        assert (await site.api(ede, "GET", "/cases/1")).json()["state"] == "completed"
        assert (await site.admin.get(f"/tenants/{ede.tenant.name}/archive")).status_code == 200


@shares_a_fleet
async def test_what_cannot_be_attached_is_refused_with_the_reason(site):
    stock, ede, urk = await site.stock(), await site.tenant(), await site.tenant()
    for changes, status, words in [
        ({"password": "wrong"}, 409, "cannot log in"),
        ({"yawl_url": "host/yawl"}, 422, "must look like"),
        ({"tenant": "nobody"}, 404, "no tenant"),
        ({"password": ""}, 422, "give password"),
        ({"yawl_url": ede.url}, 409, "Marina's own"),
    ]:
        response = await stock.post(ede, **changes)
        assert (response.status_code, words in response.text) == (status, True), response.text
    assert not [one for one in await items(site.admin, "/engines") if one.get("yawl_url")]
    await stock.attach(ede)
    assert "uses it already" in (await stock.post(ede)).text
    assert "another login" in (await stock.post(urk, password="wrong")).text
    assert "under another URL" in (await stock.post(urk, yawl_url=stock.direct.url)).text
    path = f"/tenants/{ede.tenant.name}"
    assert "Drain or detach" in (await site.admin.get(f"{path}/archive")).text
    removal = await site.admin.delete(path, params={"confirm": ede.tenant.name})
    assert "Drain or detach" in removal.text


@shares_a_fleet
async def test_no_second_tenants_case_starts_while_the_first_ones_worklist_would_hear(site):
    stock, ede, urk = await site.stock(), await site.tenant(), await site.tenant()
    worklist = await site.service(stock.direct)
    await stock.direct.upload(ORDER)
    for caller in (ede, urk):
        await stock.attach(caller)
        await site.keep(caller, "Order")
    await urk.upload(ORDER)
    assert "pointed its default worklist" in await urk.call("ib", "launchCase", **ORDERS)
    own = await ede.launch(ORDERS, ORDER_DATA)
    assert await running(stock.direct) == [own]
    await worklist.hears(f"ItemEnabled {own}:Check")

    await stock.direct.register((await stock.shown())["worklist_url"])
    await stock.until(lambda shown: shown.get("exclusive"))
    another = await ede.launch(
        ORDERS, ORDER_DATA
    )  # its tasks may name a service, which hears this id
    assert await running(stock.direct) == [own, another]


@shares_a_fleet
async def test_equal_ids_of_two_tenants_never_meet(site):
    ede, urk = await site.tenant(), await site.tenant()
    await shared(site, ede, urk)
    heard = {one: await site.service(one) for one in (ede, urk)}
    for caller in (ede, urk):
        data = ORDER_DATA.replace("rush", caller.tenant.name)
        assert await caller.launch(ORDERS, data) == "1"
    await ede.finish("1:Check", CHECKED)
    await heard[ede].hears("ItemEnabled 1:Ship")
    await heard[urk].hears("ItemEnabled 1:Check")
    assert (await live(ede), await live(urk)) == (["1:Ship"], ["1:Check"])
    assert "1 enabled" in await urk.do("reannounceEnabledWorkItems", "ia")
    await eventually(lambda: heard[urk].heard.count("ItemEnabled 1:Check") == 2)
    assert heard[ede].heard.count("ItemEnabled 1:Check") == 1

    said = [str(heard[urk].forms), await urk.do("checkout", workItemID="1:Check")]
    fields = {"caseID": "1", "workItemID": "1.1:Check", "idType": "spec", "id": "Order", **ORDERS}
    for action in (
        *("getLiveItems", "getAllRunningCases", "getCaseInstanceSummary", "exportAllCaseStates"),
        *("getCaseState", "getWorkItemInstanceSummary", "getWorkItemsWithIdentifier"),
        *("getCasesForSpecification", "getWorkItem", "exportCaseState"),
    ):
        said.append(await urk.do(action, **fields))
        assert re.search(r'[>"]1[<".:]', said[-1]), action
    said.append(await urk.call("ib", "checkout", workItemID="1:Check"))
    assert not re.search(rf"marina-|\b[0-9]{{15}}\b|{ede.tenant.name}\b|Ship<", "".join(said))


@shares_a_fleet
async def test_the_json_api_reads_and_cancels_and_says_what_it_cannot_do(site):
    ede = await site.tenant(quotas=Quotas(open_cases=1))
    stock = await shared(site, ede)
    body = {"specification": "Order", "reference": "R1", "data": {"note": "rush", "cost": 12}}
    first, again = [await site.api(ede, "POST", "/cases", "key", json=body) for _ in "12"]
    assert first.json() == again.json()
    number = first.json()["id"]
    assert [one["id"] for one in first.json()["items"]] == [f"{number}:Check"]
    assert (first.json()["reference"], first.json()["data"]["cost"]) == ("R1", 12)
    assert "at most 1 open cases" in await ede.call("ib", "launchCase", **ORDERS)
    assert stock.wire.actions.count("launchCase") == 1
    assert "cannot be delayed" in await ede.call("ib", "launchCase", mSec="60000", **ORDERS)
    assert "1 open cases" in await ede.call("ia", "unload", **ORDERS)

    reason = f"attached YAWL engine {stock.id}"
    for method, path in ("POST", f"/cases/{number}/suspend"), ("GET", f"/cases/{number}/history"):
        refused = await site.api(ede, method, path)
        assert (refused.status_code, reason in refused.text) == (409, True), refused.text
    assert reason in await ede.call("ix", "updateCaseData", caseID=number, data=ORDER_DATA)
    assert reason in await ede.call("logGateway", "getCompleteCaseLog", caseid=number)
    town = PortalTenant(site.fleet, ede.tenant)
    visitor = await town.admin()
    for path, words in [("", "R1"), (f"/{number}", "Check"), (f"/{number}/timeline", reason)]:
        await visitor.get(f"/cases{path}")
        assert words in visitor.text
    await town.close()
    shares = await items(site.admin, f"/engines/{stock.id}/tenants")
    assert shares == [{"name": ede.tenant.name, "open_cases": 1}]

    cancelled = await site.api(ede, "POST", f"/cases/{number}/cancel")
    assert cancelled.json()["state"] == "cancelled"
    assert await running(stock.direct) == []
    await ede.launch(ORDERS, ORDER_DATA)


async def found(site, caller, **query):
    reply = await site.api(caller, "GET", "/cases", params=query)
    return [one["id"] for one in reply.json().get("items", ())]


async def until_found(site, caller, numbers, **query):
    async def fits():
        return await found(site, caller, **query) == numbers

    await eventually(fits)


@shares_a_fleet
async def test_reports_logs_and_webhooks_say_that_they_leave_attached_cases_out(site):
    stock, ede = await site.stock(), await site.tenant()
    hook = {"url": (await site.service()).url}
    assert "warning" not in (await site.api(ede, "POST", "/webhooks", json=hook)).json()
    await stock.direct.start(ORDER, ORDER_DATA)
    await stock.direct.launch(ORDERS, ORDER_DATA, caseid="7")
    await stock.attach(ede)
    await ede.launch(ORDERS, ORDER_DATA)
    await ede.do("cancelCase", caseID="7")

    async def report(**query):
        return (await site.api(ede, "GET", "/reports", params=query)).json()

    assert (await report())["attached_cases"] == 2
    assert "attached_cases" not in await report(last_day="2020-01-01")
    assert "events of 2 case(s)" in (await site.api(ede, "GET", "/specifications/Order/xes")).text
    (listed,) = (await site.api(ede, "GET", "/webhooks")).json()["items"]
    town = PortalTenant(site.fleet, ede.tenant)
    admin = await town.admin()
    await admin.get("/settings")
    assert listed["warning"] in admin.text
    for path in ("/reports", "/reports/cases"):
        await admin.get(path)
        assert "leave out 2 cases" in admin.text

    async def is_counted():
        return (await report())["complete"]

    shared = "/references/order/comparison"
    ship = task("Ship", xml="<configuration><join/><split/></configuration>")
    reference = model(net("Order", "start > Ship > end", ship), version="0.9")
    async with administered(site.fleet) as operator:
        assert (await operator.put("/references/order", content=reference)).is_success
    await site.api(ede, "POST", "/references/order/configurations", json={})
    await site.api(ede, "PUT", shared)
    await eventually(is_counted)
    assert not (await site.api(ede, "GET", shared)).json()["tenants"][0]["complete"]
    await admin.get("/reports/comparison")
    assert "Some cases are not counted" in admin.text
    await town.close()
    await stock.drain()
    assert (await report())["attached_cases"] == 1


@shares_a_fleet
async def test_a_case_is_found_by_its_reference_and_its_latest_data(site, monkeypatch):
    ede, other = await site.tenant(), await site.tenant()
    stock = await shared(site, ede, other)
    asked = {"specification": "Order", "reference": "Z-77", "data": {"note": "rush", "cost": 12}}
    number = (await site.api(ede, "POST", "/cases", json=asked)).json()["id"]
    await until_found(site, ede, [number], q="z 77 rus", where="cost>10")
    assert await found(site, other, q="rush") == []

    await ede.finish(f"{number}:Check", CHECKED)
    await until_found(site, ede, [number], q="fine")
    assert await found(site, ede, q="rush") == []
    await ede.finish(f"{number}:Ship")

    later = await other.launch(ORDERS, ORDER_DATA)
    await until_found(site, other, [later], q="rush")
    (local_id,) = await running(stock.direct)
    await stock.direct.finish(f"{local_id}:Check", CHECKED)  # past Marina
    monkeypatch.setattr(indexing, "STALE_SECONDS", 0)
    await until_found(site, other, [later], q="fine")
    await stock.drain()
    assert await found(site, ede, q="77 fine") == [number]
    assert await found(site, other, q="fine") == [later]


@shares_a_fleet
async def test_after_a_lost_reply_the_router_finds_out_and_sends_nothing_twice(site, monkeypatch):
    ede = await site.tenant()
    stock = await shared(site, ede)
    changes = ("launchCase", "checkout", "checkin", "cancelCase")
    stock.wire.faults = dict.fromkeys(changes, "lose the reply")
    number = await ede.launch(ORDERS, ORDER_DATA)
    await ede.finish(f"{number}:Check", CHECKED)
    assert await ede.items(number) == {f"{number}:Ship": "Enabled"}
    stock.wire.faults["checkout"] = "lose the call"
    assert "may or may not" in await ede.call("ib", "checkout", workItemID=f"{number}:Ship")
    await ede.do("cancelCase", caseID=number)
    assert [stock.wire.actions.count(one) for one in changes] == [1, 1, 1, 1]

    stock.wire.faults["launchCase"] = "lose the call"
    body = {"specification": "Order", "data": {"note": "rush", "cost": 12}}
    for _ in "12":
        unknown = await site.api(ede, "POST", "/cases", "key", json=body)
        assert (unknown.status_code, "may yet start" in unknown.text) == (503, True)
    assert stock.wire.actions.count("launchCase") == 1
    monkeypatch.setattr(sync, "UNSETTLED_MS", 0)
    await stock.until(lambda shown: shown["open_cases"] == 0)


@shares_a_fleet
async def test_an_engine_that_is_down_fails_only_what_needs_it(site):
    ede, urk = await site.tenant(), await site.tenant()
    stock = await shared(site, ede, urk)
    there = await ede.launch(ORDERS, ORDER_DATA)
    await site.keep(ede)
    stock.wire.is_down = True
    here = await ede.launch(ORDERS, ORDER_DATA)
    await ede.finish(f"{here}:Check", CHECKED)
    assert await live(urk) == []
    reason = f"attached engine {stock.id} is not available"
    assert reason in await ede.call("ib", "checkout", workItemID=f"{there}:Check")
    assert reason in await ede.call("ib", "getLiveItems")
    assert reason in await urk.call("ib", "launchCase", **ORDERS)
    assert (await site.api(ede, "GET", "/items")).status_code == 503
    assert reason in (await stock.until(lambda shown: shown["state"] == "silent"))["problem"]

    detach = f"/engines/{stock.id}/detach"
    assert "1 open cases" in (await site.admin.post(detach, json={})).text
    assert (await site.admin.post(detach, json={"tenant": urk.tenant.name})).status_code == 204
    assert (await site.admin.post(detach, json={"abandon_cases": True})).status_code == 204
    assert await live(ede) == [f"{here}:Ship"]
    assert (await site.api(ede, "GET", f"/cases/{there}")).json()["state"] == "cancelled"


@shares_a_fleet
async def test_announcements_wait_for_a_service_and_an_unannounced_end_is_found(site):
    ede = await site.tenant()
    stock, worklist = await shared(site, ede), await site.service(ede)
    worklist.status = 500
    number = await ede.launch(ORDERS, ORDER_DATA)
    await ede.finish(f"{number}:Check", CHECKED)
    await eventually(lambda: worklist.calls > 1)
    worklist.status = 200
    await worklist.hears(f"ItemEnabled {number}:Ship")
    assert worklist.heard[:2] == [f"CaseStarted {number}", f"ItemEnabled {number}:Check"]

    url = (await stock.shown())["worklist_url"]
    forged = re.sub("[0-9a-f]{32}", "0" * 32, url)
    assert (await site.http.request("POST", forged, b"action=announceCaseCancelled")).status == 404
    await stock.direct.do("holdTenant", "ia")  # so that it announces nothing
    await ede.finish(f"{number}:Ship")
    await stock.until(lambda shown: shown["open_cases"] == 0)
    assert (await site.api(ede, "GET", f"/cases/{number}")).json()["state"] == "completed"
    await stock.direct.do("releaseTenant", "ia")
    await worklist.hears(f"CaseCompleted {number}")
    assert (await site.api(ede, "GET", f"/cases/{number}")).json()["output"] == {"note": "fine"}


@shares_a_fleet
async def test_a_drain_waits_for_a_call_under_way_and_loses_no_work(site):
    ede, urk = await site.tenant(), await site.tenant()
    stock, worklist = await shared(site, ede, urk), await site.service(ede)
    slow, *others = [await ede.launch(ORDERS, ORDER_DATA) for _ in range(6)]
    body = {"specification": "Order", "reference": "R1", "data": {"note": "rush", "cost": 12}}
    await site.api(urk, "POST", "/cases", json=body)
    item = await ede.check_out(f"{slow}:Check")
    stock.wire.faults["checkin"] = arrives = asyncio.Event()
    checking_in = asyncio.create_task(ede.do("checkin", workItemID=item, data=CHECKED))
    await eventually(lambda: "checkin" in stock.wire.actions)
    draining = asyncio.create_task(stock.drain())
    for number in others:
        await ede.finish(f"{number}:Check", CHECKED)
        assert await running(ede) == sorted([slow, *others])
    await stock.until(lambda shown: shown["open_cases"] <= 1)
    arrives.set()
    await asyncio.gather(checking_in, draining)
    assert await live(ede) == sorted(f"{number}:Ship" for number in (slow, *others))
    assert "fine" in await ede.do("getCaseData", caseID=slow)
    assert (await site.api(urk, "GET", "/cases/1")).json()["reference"] == "R1"
    assert await stock.direct.do("getList", "ia") == ""
    assert not [line for line in worklist.heard if "Cancelled" in line]


@shares_a_fleet
async def test_a_case_that_cannot_move_holds_up_the_drain_and_is_named(site):
    ede = await site.tenant()
    stock = await shared(site, ede)
    number = await ede.launch(ORDERS, ORDER_DATA)
    await site.fleet.change_settings(ede.tenant.id, quotas=Quotas(open_cases=0))
    await site.admin.delete(f"/engines/{stock.id}")
    shown = await stock.until(lambda shown: shown.get("problem"))
    assert f"Case {number} of {ede.tenant.name} stays" in shown["problem"]
    await site.admin.post(f"/engines/{stock.id}/resume")
    await ede.finish(f"{number}:Check", CHECKED)
    assert len(await running(stock.direct)) == 1


@shares_a_fleet
async def test_a_model_that_needs_java_is_taken_only_with_an_attached_engine_and_goes_there(site):
    stock, ede = await site.stock(), await site.tenant()
    assert failed(await ede.call("ia", "upload", specXML=WITH_JAVA))
    await stock.share(ede)
    await site.keep(ede)
    await ede.upload(WITH_JAVA)
    # The stand-in has no Java either, so its refusal shows where the launch went.
    assert f"engine {stock.id} refuses Order" in await ede.call("ib", "launchCase", **ORDERS)


@shares_a_fleet
async def test_a_case_that_ends_while_the_engine_lists_it_stays_ended(site, monkeypatch):
    ede = await site.tenant()
    stock, listing = await shared(site, ede), sync.running_cases
    router = site.fleet.router

    async def list_with_a_short_case(*arguments):
        monkeypatch.undo()
        number = await ede.launch(ORDERS, ORDER_DATA)
        listed = await listing(*arguments)
        await ede.do("cancelCase", caseID=number)
        return listed

    engine = (await attached_engines(router).current())[stock.id]
    monkeypatch.setattr(sync, "running_cases", list_with_a_short_case)
    assert await sync.sync_cases(router, engine) == []
    assert (await stock.shown())["open_cases"] == 0


@shares_a_fleet
async def test_the_command_line_attaches_and_drains(site):
    stock, ede = await site.stock(), await site.tenant()
    await stock.direct.start(ORDER, ORDER_DATA)
    settings = {"MARINA_ADMIN_URL": site.admin.url, "MARINA_ADMIN_TOKEN": TOKEN}
    settings["MARINA_SOURCE_PASSWORD"] = stock.direct.tenant.yawl_password
    _, out, errors = await marina(
        "engines", "attach", f"{stock.url}/ib", ede.tenant.name, **settings
    )
    found = re.match(r"Engine (\d+) is serving, with 1 open cases", out)
    assert found, out + errors
    _, out, errors = await marina("engines", "drain", found[1], **settings)
    assert out == f"Engine {found[1]} is removed.\n", errors
    assert await ede.items("1") == {"1:Check": "Enabled"}
