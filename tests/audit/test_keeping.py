"""Reading a long audit log, its retention, and what operators add to it and do with it."""

import json
from datetime import UTC, datetime

import pytest
from sqlalchemy import insert

from marina import AsyncClient
from marina.core.commands import RaiseIncident
from marina.runtime.background import now_ms
from marina.store.audit import Kind, new_entry, tenant_audit
from marina.store.audit_search import AuditFilter, find_entries
from marina_management.audit_retention import trim_audit_logs
from tests.audit.test_recording import entries, launched, told
from tests.management.admin import administered

pytestmark = pytest.mark.asyncio(loop_scope="module")
DAY = 86_400_000


async def fill(town, kind, times):
    common = {"tenant_id": town.added.id, "kind": kind, "outcome": "done", "details": {}}
    rows = [common | {"at": at, "times": 1, "subject": f"{kind}/{n}"} for n, at in enumerate(times)]
    await town.fleet.database.write(lambda c: c.execute(insert(tenant_audit), rows))


async def test_pages_and_exports_have_each_entry_once_and_in_order(any_town):
    now = now_ms()
    await fill(any_town, "look", [now - n // 3 for n in range(700)])
    await fill(any_town, "change", [now - n for n in range(500)])
    async with AsyncClient(any_town.fleet.url, any_town.added.api_key) as client:
        listed = [one async for one in client.audit.list()]
        before = datetime.fromtimestamp(now // 1000 + 1, UTC)
        lines = b"".join([piece async for piece in client.audit.export(before=before)])
        since = [one async for one in client.audit.list("change", since=listed[100].at)]
    assert len({one.id for one in listed}) == len(listed) == 1200
    assert [one.at for one in listed] == sorted((one.at for one in listed), reverse=True)
    exported = [one for one in map(json.loads, lines.splitlines()) if one["kind"] != "export"]
    assert [one["id"] for one in exported] == [one.id for one in listed]
    assert since == [one for one in listed if one.kind == "change" and one.at >= listed[100].at]


@pytest.mark.parametrize("number", [10**30, -(10**30)])
async def test_a_number_that_no_case_can_have_costs_no_other_entry(any_town, number):
    log = any_town.fleet.router.audit
    for case in (number, 7):
        log.note(new_entry(any_town.added.id, "case.view", kind=Kind.LOOK, case=case))
    await log.flush()
    async with AsyncClient(any_town.fleet.url, any_town.added.api_key) as client:
        assert "7" in [one.case async for one in client.audit.list("look")]


async def test_entries_go_when_they_are_old_and_a_flood_pushes_out_only_its_own_kind(any_town):
    now = now_ms()
    await fill(any_town, "change", [now - 731 * DAY, now - 729 * DAY])
    await fill(any_town, "look", [now - 1000 + n for n in range(30)])
    await trim_audit_logs(any_town.fleet.database, most=20)
    assert await told(any_town, "subject", kind="look") == [(f"look/{n}",) for n in range(10, 30)]
    assert await told(any_town, "subject", "action", "details", kind="change") == [
        ("change/1", "", {}),
        ("", "audit.trim", {"kind": "look", "entries": 10}),
    ]


async def test_the_log_shows_what_operators_do_and_moves_with_its_tenant(town):
    name = town.added.name
    await fill(town, "login", [now_ms() - 31 * DAY, now_ms() - 29 * DAY])
    async with administered(town.fleet) as admin:
        assert (
            await admin.patch(f"/tenants/{name}", json={"keep_audit_days": 29})
        ).status_code == 422
        changed = await admin.patch(f"/tenants/{name}", json={"keep_audit_days": 30})
        assert changed.json()["keep_audit_days"] == 30
        await trim_audit_logs(town.fleet.database)
        archive = (await admin.get(f"/tenants/{name}/archive")).content
        before = await entries(town)
        await admin.delete(f"/tenants/{name}", params={"confirm": name})
        assert (await admin.post("/imports?live=true", content=archive)).is_success
    assert [(one["action"], one["subject"], one["via"]) for one in before] == [
        ("", "login/1", ""),
        ("tenant.configure", "", "management"),
        ("tenant.export", "", "management"),
    ]
    *moved, imported = await entries(town)
    assert [one | {"id": ""} for one in moved] == [one | {"id": ""} for one in before]
    assert imported["action"] == "tenant.import"


async def test_a_tenant_is_told_when_an_operator_sees_its_incident(town):
    case = await launched(town)
    await town.run(int(case), RaiseIncident("register", "Jansen is unknown."))
    async with administered(town.fleet) as admin:
        assert "Jansen" in (await admin.get("/incidents")).text
    assert await told(town, "action", "case", "actor", kind="look") == [
        ("incident.view", case, "Operator: API from 127.0.0.1")
    ]


async def test_a_cases_entries_are_found_without_reading_the_others(town):
    def steps_taken(connection):
        steps = []
        connection.connection.driver_connection.set_progress_handler(lambda: steps.append(1), 100)
        found = find_entries(connection, town.added.id, AuditFilter(case_number=7), None, 50)
        connection.connection.driver_connection.set_progress_handler(None, 0)
        return len(found), len(steps)

    look = {"tenant_id": town.added.id, "kind": "look", "outcome": "done", "details": {}}
    rows = [look | {"case_number": number} for number in range(1, 5000)]
    await town.fleet.database.write(lambda c: c.execute(insert(tenant_audit), rows))
    found, hundreds_of_steps = await town.fleet.database.read(steps_taken)
    assert (found, hundreds_of_steps < 10) == (1, True)
