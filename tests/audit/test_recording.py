"""What each face leaves in a tenant's audit log."""

import asyncio
import json

import msgspec
import pytest
from sqlalchemy import event
from sqlalchemy.engine import Engine

from marina.core.refusals import Cause, Refusal
from marina.store import audit
from marina.store.people import Kind
from marina_router.rest import ROUTES
from marina_router.rest.auditing import ABOUT_CASES
from marina_router.routing import audit_log
from marina_router.services import cases
from marina_router.services.audit import failed_login
from marina_router.yawl.auditing import RECORDED_READS
from marina_router.yawl.calls import ACTIONS
from testbed.town import PASSWORD, PortalTenant
from tests.rest.api import HELLO

pytestmark = pytest.mark.asyncio(loop_scope="module")
MARKER = "Jansen-van-Dam"


async def entries(town, **filters):
    """The oldest first."""
    reply = await town.api("GET", "/audit", params={"limit": 1000, **filters})
    assert reply.status_code == 200, reply.text
    return reply.json()["items"][::-1]


async def told(town, *fields, **filters):
    return [tuple(one[name] for name in fields) for one in await entries(town, **filters)]


async def counted(town, *fields, **filters):
    """How often each thing was done, though the hour may have turned meanwhile."""
    totals = {}
    for *what, times in await told(town, *fields, "times", **filters):
        totals[*what,] = totals.get((*what,), 0) + times
    return totals


async def launched(town):
    await town.api("POST", "/specifications", content=HELLO)
    body = {"specification": "hello", "data": {"applicant": MARKER, "cost": 1}, "reference": MARKER}
    return (await town.api("POST", "/cases", json=body)).json()["id"]


async def test_logins_are_recorded_but_not_what_was_typed(town):
    await town.enrol("ada")
    ada = await town.log_in("ada")
    await ada.post("/logout")
    await town.log_in("ADA", "a wrong password")
    await town.log_in(PASSWORD, "ada")
    await town.yawl("ib", "disconnect")
    wrong = {"action": "connect", "userid": "admin", "password": "wrong"}
    await ada.http.post(f"{town.fleet.url}/yawl-{town.added.name}/ib", data=wrong)

    assert await told(town, "action", "actor", "via", "address", kind="login") == [
        ("login", "ada", "portal", "127.0.0.1"),
        ("logout", "ada", "portal", "127.0.0.1"),
        ("login", "admin", "yawl", "127.0.0.1"),
        ("logout", "admin", "yawl", "127.0.0.1"),
    ]
    assert set(await told(town, "actor", "via", "outcome", action="login.fail")) == {
        ("ada", "portal", "refused"),
        ("(unknown name)", "portal", "refused"),
        ("admin", "yawl", "refused"),
    }


async def test_a_flood_of_failed_logins_is_counted_in_few_entries(town, monkeypatch):
    monkeypatch.setattr(audit_log, "now_ms", lambda: 1_800_000_000_000)
    tenant = await town.tenant()
    for attempt in range(3000):
        failed_login(tenant, None, "portal", f"address {attempt % 1000}")
    found = await entries(town, kind="refusal")
    assert len(found) == audit_log.MOST_REFUSALS + 1
    assert sum(one["times"] for one in found) == 3000


async def test_people_roles_keys_and_models_are_recorded_without_secrets(any_town):
    town = any_town
    await town.enrol("ada", "Clerk")
    person = {"login": "ada", "administrator": True, "roles": ["Lead"], "password": PASSWORD * 2}
    assert (await town.api("POST", "/people", json={"items": [person]})).is_success
    await town.api("DELETE", "/people/ada")
    key = (await town.api("POST", "/keys", json={"name": "reports"})).json()
    await town.api("DELETE", f"/keys/{key['id']}")
    hook = (
        await town.api("POST", "/webhooks", json={"url": f"http://127.0.0.1:9/{MARKER}"})
    ).json()
    await town.api("DELETE", f"/webhooks/{hook['id']}")
    await town.api("PUT", "/secrets/token", json={"value": MARKER, "hosts": ["127.0.0.1:9"]})
    await town.yawl("ia", "upload", specXML=HELLO.decode())
    await town.api("DELETE", "/specifications/hello")
    await town.yawl("ia", "createAccount", userID="robot", password=PASSWORD)

    changes = await entries(town, kind="change")
    assert [(one["action"], one["subject"], one["via"]) for one in changes] == [
        ("person.add", "person/ada", "marina"),
        ("role.add", f"{Kind.ROLE}/Clerk", "marina"),
        ("person.change", "person/ada", "api"),
        ("role.add", "role/Lead", "api"),
        ("person.remove", "person/ada", "api"),
        ("key.create", f"key/{key['id']}", "api"),
        ("key.revoke", f"key/{key['id']}", "api"),
        ("webhook.put", f"webhook/{hook['id']}", "api"),
        ("webhook.remove", f"webhook/{hook['id']}", "api"),
        ("secret.put", "secret/token", "api"),
        ("model.upload", "model/hello", "yawl"),
        ("model.unload", "model/hello", "api"),
        ("account.add", "account/robot", "yawl"),
    ]
    assert changes[2]["details"] == {
        "administrator": True,
        "joined": ["role/Lead"],
        "left": ["role/Clerk"],
        "set": ["password"],
    }
    text = json.dumps(changes)
    assert not any(one in text for one in (PASSWORD, "argon", key["key"], hook["secret"], MARKER))


async def test_a_change_without_an_entry_of_its_own_is_recorded_as_its_request(town):
    await launched(town)
    assert (await town.api("PUT", "/specifications/hello/public-form", json={})).is_success
    assert await told(town, "subject", action="request") == [
        ("PUT /api/v1/specifications/hello/public-form",)
    ]


async def test_looks_through_every_face_are_folded_and_outlive_their_case(any_town):
    town = any_town
    case, admin = await launched(town), await town.admin()
    for path in (f"/cases/{case}", f"/cases/{case}/history", f"/items/{case}:Check"):
        await town.api("GET", path)
        await entries(town)  # so that the next is folded in the database
    await town.api("GET", "/cases/999")
    await town.api("GET", "/cases", params={"q": MARKER})
    await admin.get(f"/cases/{case}/data")
    await admin.get("/cases/export")
    await town.yawl("ib", "getCaseData", caseID=case)
    await town.yawl("logGateway", "getCaseEvents", caseid=case)
    await town.yawl("ib", "exportCaseState", caseID=case)
    await town.api("GET", f"/cases/{case}/xes")
    await town.api("PATCH", f"/cases/{case}/data", json={"data": {"applicant": MARKER * 2}})
    await town.yawl("ib", "cancelCase", caseID=case)
    await town.api("POST", f"/cases/{case}/suspend")
    assert (await town.api("DELETE", f"/cases/{case}")).is_success

    assert await counted(town, "action", "via", "case", kind="look") == {
        ("case.view", "api", case): 3,
        ("case.view", "portal", case): 1,
        ("case.view", "yawl", case): 2,
        ("case.list", "api", None): 1,
        ("case.list", "portal", None): 1,  # the worklist, after the login
    }
    assert len(await entries(town, kind="look", actor="KEY ", case=case)) < 3
    assert set(await told(town, "subject", "case", kind="export")) == {
        ("/cases/export", None),
        ("exportCaseState", case),
        (f"/cases/{case}/xes", case),
    }
    done = await told(town, "action", "via", "outcome", case=case, action="case")
    assert [one for one in done if one[0] != "case.view"] == [
        ("case.correct", "api", "done"),
        ("case.cancel", "yawl", "done"),
        ("case.suspend", "api", "refused"),
        ("case.erase", "api", "done"),
    ]
    assert MARKER not in (await town.api("GET", "/audit/export")).text


async def test_a_cases_log_shows_who_was_kept_from_it(town):
    case, ada = await launched(town), await town.hire("ada")
    made = await town.api("POST", "/keys", json={"name": "site", "scopes": ["launch"]})
    headers = {"authorization": f"Bearer {made.json()['key']}"}
    paths = [f"/cases/{case}", f"/items/{case}:Check"]
    for path in (*paths, "/cases/none"):
        reply = await ada.http.get(f"{town.fleet.url}/api/v1{path}", headers=headers)
        assert reply.status_code == 403
    assert [await ada.get(f"/cases/{number}") for number in (case, 10**30)] == [403, 403]
    assert set(await told(town, "subject", action="deny", case=case)) == {
        (f"GET /cases/{case}",),
        *((f"GET /api/v1{path}",) for path in paths),
    }


async def test_every_correction_of_a_batch_has_its_entry(any_town):
    await launched(any_town)
    launches = {"specification": "hello", "cases": [{"data": {"applicant": "A", "cost": 1}}] * 20}
    results = (await any_town.api("POST", "/cases/batch/launch", json=launches)).json()["results"]
    ids = [one["id"] for one in results]
    await any_town.api("POST", "/cases/batch/cancel", json={"ids": ids})
    found = await told(any_town, "case", "outcome", action="case.cancel")
    assert sorted(found) == sorted((one, "done") for one in ids)


async def test_a_correction_that_is_cut_off_stays_in_the_log(town, monkeypatch):
    case = await launched(town)

    async def lost(attempt):
        await attempt()
        raise Refusal(Cause.UNAVAILABLE, "The engine's answer was lost.")

    monkeypatch.setattr(cases, "with_retries", lost)
    assert (await town.api("POST", f"/cases/{case}/cancel")).status_code == 503
    assert await told(town, "action", "outcome", kind="correction") == [("case.cancel", "unknown")]


async def test_nothing_is_changed_if_its_entry_cannot_be_written(town):
    case = await launched(town)

    def fail(connection, cursor, statement, *_):
        assert not statement.startswith("INSERT INTO tenant_audit")

    event.listen(Engine, "before_cursor_execute", fail)
    try:
        made = await town.api("POST", "/keys", json={"name": "unseen"})
        cancelled = await town.api("POST", f"/cases/{case}/cancel")
    finally:
        event.remove(Engine, "before_cursor_execute", fail)
    assert (made.status_code, cancelled.status_code) == (500, 500)
    assert "unseen" not in (await town.api("GET", "/keys")).text
    assert (await town.case(int(case))).state == "running"


async def test_looks_wait_out_an_outage_and_are_written_when_a_router_stops(town, monkeypatch):
    case, router = await launched(town), await town.fleet.start_router()
    headers = {"authorization": f"Bearer {town.added.api_key}"}

    def away(*_):
        raise Refusal(Cause.UNAVAILABLE, "The database is not available.")

    with monkeypatch.context() as patch:
        patch.setattr(audit, "fold_entries", away)
        await town.stranger().http.get(
            f"{town.fleet.urls[-1]}/api/v1/cases/{case}", headers=headers
        )
        with pytest.raises(Refusal):
            await router.audit.flush()
    await town.fleet.stop_router(router)
    assert await told(town, "case", "times", kind="look") == [(case, 1)]


async def test_only_a_tenants_own_administrators_read_its_log(town, shared_fleet):
    await launched(town)
    ada, admin, other = await asyncio.gather(
        town.hire("<b>ada"), town.admin(), PortalTenant.found(shared_fleet)
    )
    assert [await ada.get(f"/settings/audit{path}") for path in ("", "/export")] == [403, 403]
    assert await entries(other) == []
    await other.close()

    await admin.get("/settings/audit?kind=refusal&actor=ADA")
    assert "GET /settings/audit/export" in admin.text and "<b>ada" in admin.text
    assert "model.upload" not in admin.text
    assert await admin.get("/settings/audit?from=yesterday") == 422
    exported = await admin.http.get("/settings/audit/export?action=model")
    assert [line.split(",")[5] for line in exported.text.splitlines()] == [
        '"action"',
        '"model.upload"',
    ]


async def test_each_route_that_shows_cases_or_items_is_recorded():
    showing = {
        route.operation.path
        for route in ROUTES.routes
        if route.operation.method == "GET"
        and {"Case", "CaseSummary", "Item", "ItemSummary", "WorklistEntry"}
        & msgspec.json.schema(route.operation.reply).get("$defs", {}).keys()
    }
    assert "/people/{login}/work" in showing
    assert [path for path in showing if not path.startswith(ABOUT_CASES)] == []


async def test_each_of_yawls_reads_is_recorded_or_shows_no_case():
    about_no_case = {
        *("getSpecificationPrototypesList", "getSpecificationData", "getSpecification"),
        *("getSpecificationDataSchema", "getResourcingSpecs", "getMITaskAttributes"),
        *("getSpecificationIDForCase", "getSpecificationForCase", "getWorkItemExpiryTime"),
    }
    reads = {name for name in ACTIONS["ib"] if name.startswith(("get", "export"))}
    assert reads - RECORDED_READS.keys() == about_no_case
    assert RECORDED_READS.keys() <= {name for actions in ACTIONS.values() for name in actions}
