"""Moving cases to another version and repairing them, through routers, engines and the database."""

import asyncio
import xml.etree.ElementTree as ET

import pytest

from marina.store.secrets import yawl_digest
from marina.store.specifications import read_admissions
from marina.store.tenants import Quotas
from testbed.fleet import eventually, serving
from testbed.models import model, net, task
from tests.management.admin import administered
from tests.rest.api import Api
from tests.rest.test_webhooks import Receiver

pytestmark = pytest.mark.asyncio(loop_scope="module")

FIRST = model(
    net(
        "Permit",
        "start > Register > Check > Decide > end",
        task("Register", writes="cost"),
        task("Check", reads="cost", writes="cost"),
        locals={"cost": "long=1"},
    )
)
SECOND = model(
    net(
        "Request",
        "start > Assess > Advise > Decide > end",
        task("Assess", reads="fee", writes="fee"),
        task("Advise", reads="zone"),
        locals={"fee": "decimal", "zone": "string"},
    ),
    uri="Permit",
    version="0.2",
)
MOVE = {"version": "0.2", "tasks": {"Check": "Assess"}, "variables": {"cost": "fee"}}


async def registered(api, count=1):
    """Cases that wait at Check, with the second version loaded."""
    await api.upload(FIRST)
    cases = await api.launch_many(count, "Permit", {})
    for case in cases:
        await api.post(f"/items/{case}:Register/complete", {"data": {"cost": 120}})
    await api.upload(SECOND)
    return cases


def versions(history):
    return [(one["type"], one["specification"]["version"]) for one in history]


async def test_a_case_moves_with_its_lease_and_each_event_keeps_its_version(any_api):
    api = any_api
    [case] = await registered(api)
    [lease] = await api.lease("Check", via=1)  # so this router has the old version cached
    moved = await api.post(f"/cases/{case}/migrate", MOVE | {"data": {"zone": "North"}})
    assert (moved["specification"]["version"], moved["can_finish"]) == ("0.2", True)
    [listed] = await api.all("/items", specification="Permit", version="0.2")
    assert listed["task"] == "Assess"
    assert await api.all("/cases", specification="Permit", version="0.1") == []
    await api.call("DELETE", "/specifications/Permit?version=0.1")
    await api.post(f"/leases/{lease['id']}/complete", {"data": {"fee": 99.5}}, via=1)
    assert (await api.get(f"/items/{case}:Advise"))["data"] == {"zone": "North"}
    history = await api.all(f"/cases/{case}/history", limit=3)
    move = [one["type"] for one in history].index("case.migrated")
    assert {version for _, version in versions(history[:move])} == {"0.1"}
    assert {version for _, version in versions(history[move:])} == {"0.2"}
    assert history[move]["previous_version"] == "0.1"
    assert [one["output"] for one in history if "output" in one] == [{"cost": 120}, {"fee": 99.5}]


async def test_a_dry_run_sorts_cases_and_changes_nothing(api):
    [movable] = await registered(api)
    early = (await api.launch("Permit", {}, version="0.1"))["id"]
    preview = await api.post(f"/cases/{early}/migrate", MOVE | {"dry_run": True})
    assert preview["possible"] is False
    assert "Register is enabled" in preview["refusal"]
    body = MOVE | {"ids": [movable, early, "999"]}
    for dry_run, expected in ((True, []), (False, [movable])):
        results = (await api.post("/cases/batch/migrate", body | {"dry_run": dry_run}))["results"]
        assert [one["ok"] for one in results] == [True, False, False]
        assert "Register is enabled" in results[1]["problem"]["detail"]
        found = await api.all("/cases", specification="Permit", version="0.2")
        assert [one["id"] for one in found] == expected


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"version": "0.2"}, 409, "Check is enabled"),
        (MOVE | {"version": "0.9"}, 404, "version 0.9"),
        (MOVE | {"tasks": {"Chek": "Assess"}}, 422, "has no task Chek"),
        (MOVE | {"data": {"fee": "much"}}, 422, "fee"),
        (MOVE | {"data": {"nope": None}}, 422, "nope"),
        (MOVE | {"subnet_data": {"Sub": {}}}, 422, "has no net Sub"),
    ],
)
async def test_a_wrong_move_is_refused_with_its_cause(api, body, status, cause):
    [case] = await registered(api)
    before = await api.get(f"/cases/{case}")
    assert cause in (await api.post(f"/cases/{case}/migrate", body, status))["detail"]
    assert await api.get(f"/cases/{case}") == before


async def test_versions_share_a_quota_which_a_move_does_not_need(any_deployed):
    api = await Api.of_new_tenant(*any_deployed, quotas=Quotas(open_cases_per_specification=5))
    left, *cases = await registered(api, 4)
    await api.launch("Permit", {})
    assert "at most 5 open cases per specification" in str(
        await api.post("/cases", {"specification": "Permit"}, 429)
    )
    await api.fleet.change_settings(api.tenant.id, quotas=Quotas(open_cases_per_specification=1))
    results = (await api.post("/cases/batch/migrate", MOVE | {"ids": cases}))["results"]
    assert [one["ok"] for one in results] == [True] * 3
    assert not (await api.post(f"/cases/{left}/migrate", MOVE | {"dry_run": True}))["refusal"]
    await api.post(f"/items/{left}:Check/complete", {"data": {"cost": 5}})
    counts = await api.fleet.database.read(read_admissions, api.tenant.id)
    assert [counts[key].open_cases for key in sorted(counts)] == [5, 1, 4, 5]
    await api.call("DELETE", "/specifications/Permit?version=0.2", status=409)


async def test_events_that_were_queued_before_a_move_are_sent_as_they_happened(api):
    receiver = Receiver()
    async with serving(receiver, lifespan="off") as url:
        webhook = await api.post("/webhooks", {"url": f"{url}/old"})
        [case] = await registered(api)
        await api.post(f"/cases/{case}/migrate", MOVE)
        await api.post(f"/items/{case}:Assess/complete", {"data": {"fee": 1}})
        history = await api.all(f"/cases/{case}/history")
        await api.call("PUT", f"/webhooks/{webhook['id']}", {"url": url})

        def heard():
            messages = receiver.verified(webhook["secret"])
            return list({one["data"]["sequence"]: one["data"] for one in messages}.values())

        await eventually(lambda: len(heard()) == len(history))
    assert heard() == history


async def test_a_moved_case_is_in_the_logs_and_keeps_its_history_in_another_tenant(api):
    [case] = await registered(api)
    await api.post(f"/items/{case}:Check/start")
    await api.post(f"/cases/{case}/migrate", MOVE | {"reason": "New law"})
    await api.post(f"/items/{case}.2:Assess/complete", {"data": {"fee": 1}})
    await api.post(f"/cases/{case}/repair", {"back_to": "Assess", "reason": "Once more"})
    log = ET.fromstring((await api.send("GET", f"/cases/{case}/xes")).content)
    names = [one.get("value") for one in log.iterfind("trace/event/*[@key='concept:name']")]
    assert list(dict.fromkeys(names))[:3] == ["Register", "Check", "CaseMigration"]
    assert "CaseRepair" in names

    async def yawl(interface, **form):
        url = f"{api.fleet.url}/yawl-{api.tenant.name}/{interface}"
        text = (await api.http.post(url, data=form)).text
        assert "<failure>" not in text
        return text.removeprefix("<response>").removesuffix("</response>")

    password = yawl_digest(api.tenant.yawl_password)
    handle = await yawl("ib", action="connect", userid="admin", password=password)
    asked = {"sessionHandle": handle, "caseID": case, "caseid": case}
    assert "New law" in await yawl("logGateway", action="getCompleteCaseLog", **asked)
    summary = await yawl("ib", action="getWorkItemInstanceSummary", **asked)
    assert "<taskid>Register</taskid>" in summary
    async with administered(api.fleet) as admin:
        archive = (await admin.get(f"/tenants/{api.tenant.name}/archive")).content
        name = f"{api.tenant.name}copy"
        await admin.post("/imports", params={"name": name, "live": True}, content=archive)
        key = (await admin.post(f"/tenants/{name}/rotate")).json()["api_key"]
    copied = await api.call("GET", f"/cases/{case}/history", token=key)
    assert copied == await api.get(f"/cases/{case}/history")


async def test_cases_move_while_they_are_worked_on(any_api):
    api, flows = any_api, "start > " + " > ".join(f"T{n}" for n in range(4))
    await api.upload(model(f"{flows} > end"))
    cases = await api.launch_many(30, "Net", {})
    await api.upload(model(f"{flows} > Extra > end", version="0.2"))

    async def work(case):
        for n in range(3):
            await api.post(f"/items/{case}:T{n}/complete", via=1)

    moving = (api.post(f"/cases/{case}/migrate", {}) for case in cases)
    await asyncio.gather(*map(work, cases), *moving)
    items = await api.all("/items", specification="Net", version="0.2")
    assert [item["task"] for item in items] == ["T3"] * 30


async def test_a_repair_takes_effect_once_and_a_cancellation_has_its_reason(api):
    [case] = await registered(api)
    body = {"cancel": ["Check"], "enable": [f"{case}:Decide"], "reason": "Checked on paper"}
    preview = await api.post(f"/cases/{case}/repair", body | {"dry_run": True})
    assert preview["nets"][0]["tokens"] == {"c{Check_Decide}": 1}
    first = await api.post(f"/cases/{case}/repair", body, key="once")
    assert (first["cancelled"], first["enabled"]) == ([f"{case}:Check"], [f"{case}:Decide"])
    assert await api.post(f"/cases/{case}/repair", body, key="once", via=1) == first
    assert "Check is not enabled" in (await api.post(f"/cases/{case}/repair", body, 409))["detail"]
    await api.post(f"/cases/{case}/repair", {"enable": ["999:Check"], "reason": "x"}, 422)
    await api.post(f"/cases/{case}/cancel", {"reason": "Withdrawn"})
    notes = [(one["type"], one.get("note")) for one in await api.all(f"/cases/{case}/history")]
    assert [note for note in notes if note[1]] == [
        ("case.repaired", "Checked on paper"),
        ("case.cancelled", "Withdrawn"),
    ]
    await api.post(f"/cases/{case}/migrate", MOVE, 409)


async def test_a_repeat_after_a_move_gets_the_reply_of_the_earlier_version(api):
    [case] = await registered(api)
    started = await api.post(f"/items/{case}:Check/start", key="once")
    await api.post(f"/cases/{case}/migrate", MOVE | {"data": {"zone": "North"}})
    assert await api.post(f"/items/{case}:Check/start", key="once", via=1) == started
    assert (started["task"], started["data"]) == ("Check", {"cost": 120})
