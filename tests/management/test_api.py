import asyncio
import re

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from marina.core.refusals import Cause, Refusal
from marina.store.holds import set_held
from marina.store.nodes import Node, Role, record_hosting_heartbeat, record_node_heartbeat
from marina.store.usage import add_up_usage
from marina_management.services import tenants
from testbed.fleet import eventually
from tests.engine.driving import Recipient, TenantDriver
from tests.management.admin import can_log_in, items, status_with_key


async def test_a_new_tenant_works_until_it_is_suspended_or_its_secrets_are_rotated(admin):
    fleet = admin.fleet
    response = await admin.post("/tenants", content='{"name": "ede"}')
    first = response.json()
    assert (response.status_code, first["yawl_url"]) == (201, f"{fleet.url}/yawl-ede")
    assert await status_with_key(fleet, first["api_key"]) == 200
    assert await can_log_in(fleet, "ede", first["yawl_password"])

    assert (await admin.post("/tenants/ede/suspend")).json()["state"] == "suspended"
    assert await status_with_key(fleet, first["api_key"]) == 403
    await admin.post("/tenants/ede/resume")

    gently = {"secrets": ["api_key"], "grace_seconds": 600}
    second = (await admin.post("/tenants/ede/rotate", json=gently)).json()
    assert "yawl_password" not in second
    assert [await status_with_key(fleet, one["api_key"]) for one in (first, second)] == [200, 200]

    third = (await admin.post("/tenants/ede/rotate")).json()
    keys = [one["api_key"] for one in (first, second, third)]
    assert [await status_with_key(fleet, key) for key in keys] == [401, 401, 200]
    assert not await can_log_in(fleet, "ede", first["yawl_password"])
    assert await can_log_in(fleet, "ede", third["yawl_password"])

    log = await items(admin, "/audit", subject="tenant/ede", limit=2)
    actions = [entry["action"].removeprefix("tenant.") for entry in log]
    assert actions == ["rotate", "rotate", "resume", "suspend", "add"]
    assert not any(secret in str(log) for secret in (*keys, third["yawl_password"]))


async def test_a_held_tenant_stays_held_through_a_suspension_and_a_transfer(admin):
    async def state_after(verb, name="ede"):
        return (await admin.post(f"/tenants/{name}/{verb}")).json()["state"]

    await admin.post("/tenants", json={"name": "ede"})
    router = admin.fleet.router
    tenant = await router.tenant((await admin.get("/tenants/ede")).json()["id"])
    await tenant.change(set_held, True, "admin")
    await admin.patch("/tenants/ede", json={"title": "Ede"})
    states = [await state_after(verb) for verb in ("resume", "suspend", "resume")]
    assert states == ["held", "suspended", "held"]

    archive = (await admin.get("/tenants/ede/archive")).content
    copy = await admin.post("/imports", params={"name": "copy", "live": True}, content=archive)
    assert copy.is_success, copy.text
    assert (await admin.get("/tenants/copy")).json()["state"] == "held"

    await tenant.change(set_held, False, "admin")
    assert [await state_after(verb) for verb in ("suspend", "resume")] == ["suspended", "active"]


async def test_every_route_needs_the_token(admin):
    paths = (await admin.get(f"{admin.url}/openapi.json")).json()["paths"]
    routes = [(method, path) for path, methods in paths.items() for method in methods]
    assert len(routes) > 25
    async with httpx.AsyncClient(base_url=admin.url) as stranger:
        for method, path in [*routes, ("get", "/metrics")]:
            response = await stranger.request(method, re.sub("{.*?}", "1", path))
            assert response.status_code == 401, path
        wrong = await stranger.get("/api/v1/tenants", headers={b"authorization": b"Bearer \xe9"})
        assert wrong.status_code == 401
        tenant = await stranger.get("/api/v1/cases", headers={"authorization": "Bearer mk_1"})
        assert "operator's port" in tenant.json()["detail"]
        assert (await stranger.get("/healthz")).status_code == 200


BAD_CALLS = [
    ("POST", "/tenants", {"name": "ede"}, 409, "already"),
    ("POST", "/tenants", {"name": "Ede West"}, 422, "lower-case"),
    ("POST", "/tenants", {"name": "a\0"}, 422, "name"),
    ("POST", "/tenants", {"name": "a", "title": "x" * 2_000_000}, 413, "Large"),
    ("POST", "/tenants", {"name": "a", "engines": [9]}, 409, "engine 9"),
    ("PATCH", "/tenants/ede", {"quotas": {"open_cases": -1}}, 422, "open_cases"),
    ("PATCH", "/tenants/ede", {"quotas": {"open_cases": 10**30}}, 422, "open_cases"),
    ("PATCH", "/tenants/ede", {"quotas": {"open_cases": True}}, 422, "open_cases"),
    ("PATCH", "/tenants/ede", {"quota": {}}, 422, "quota"),
    ("PATCH", "/tenants/ede", {"colour": "red;}"}, 422, "colour"),
    ("PATCH", "/tenants/ede", {"keep_finished_days": 0}, 422, "keep_finished_days"),
    ("PATCH", "/tenants/ede", {"engines": [1, 2]}, 409, "no engine for the tenants"),
    ("PATCH", "/tenants/nobody", {}, 404, "nobody"),
    ("POST", "/tenants/%00/suspend", None, 404, "no tenant"),
    ("DELETE", "/tenants/ede", None, 422, "Confirm"),
    ("DELETE", "/tenants/ede?confirm=yes", None, 422, "Confirm"),
    ("GET", "/tenants?containing=%00", None, 422, "containing"),
    ("GET", "/tenants/ede/specifications/7/cases", None, 404, "specification 7"),
    ("GET", f"/audit?after={10**30}", None, 422, "after"),
    ("GET", "/incidents?after=x", None, 422, "after"),
    ("POST", "/engines", {"node": "nowhere"}, 409, "nowhere"),
    ("DELETE", "/engines/9", None, 404, "no engine 9"),
    ("DELETE", f"/engines/{10**30}", None, 422, "engine"),
    ("POST", "/routers/1/disable", None, 409, "none would be serving"),
    ("POST", "/imports", {}, 422, "not a Marina archive"),
    ("PUT", "/tenants", None, 405, "Not Allowed"),
    ("GET", "/nothing", None, 404, "Not Found"),
]


async def test_a_refusal_names_its_cause_and_changes_nothing(any_admin):
    await any_admin.post("/tenants", json={"name": "ede"})
    before = [await items(any_admin, path) for path in ("/tenants", "/audit")]
    for method, path, body, status, cause in BAD_CALLS:
        response = await any_admin.request(method, path, json=body)
        assert (response.status_code, cause in response.text) == (status, True), response.text
    for raw in (b"{", b"\xff", rb'{"name": "\ud800"}', rb'{"name": "a", "\ud800": 1}'):
        response = await any_admin.post("/tenants", content=raw)
        assert response.status_code == 422, raw
    too_deep = await any_admin.post("/tenants", content=b"[" * 100_000)
    assert (too_deep.status_code, "levels deep" in too_deep.text) == (413, True)
    assert [await items(any_admin, path) for path in ("/tenants", "/audit")] == before


async def test_a_change_whose_audit_entry_cannot_be_written_is_not_made(admin):
    desk = await TenantDriver.open(admin.fleet)
    await desk.sql("DROP TABLE audit")
    with pytest.raises(Refusal):
        await tenants.set_suspended(admin.office, "test", "ede", True)
    assert (await admin.get("/tenants/ede")).json()["state"] == "active"


async def test_a_quota_holds_on_return_and_leaves_other_settings_alone(admin):
    desk = await TenantDriver.open(admin.fleet, title="Ede")
    await admin.patch("/tenants/ede", json={"quotas": {"specifications": 3}})
    await admin.patch("/tenants/ede", json={"quotas": {"open_cases_per_specification": 1}})
    await desk.launch()
    with pytest.raises(Refusal) as refused:
        await desk.launch()
    assert refused.value.cause is Cause.QUOTA

    lifted = {"quotas": {"open_cases_per_specification": None}}
    tenant = (await admin.patch("/tenants/ede", json=lifted)).json()
    assert (tenant["title"], tenant["quotas"]["specifications"]) == ("Ede", 3)
    await desk.launch()


async def test_every_tenant_keeps_an_engine_and_the_deployment_a_router(any_admin):
    admin, fleet = any_admin, any_admin.fleet
    drains = await asyncio.gather(admin.delete("/engines/1"), admin.delete("/engines/2"))
    assert sorted(one.status_code for one in drains) == [202, 409]
    for engine in (1, 2):
        assert (await admin.post(f"/engines/{engine}/resume")).json()["state"] == "serving"

    desk = await TenantDriver.open(fleet)
    await admin.patch("/tenants/ede", json={"engines": [2]})
    assert {(await desk.place(await desk.launch())).engine_id for _ in range(4)} == {2}
    assert [one["pinned_tenants"] for one in await items(admin, "/engines")] == [[], ["ede"]]
    assert [(await admin.delete(f"/engines/{one}")).status_code for one in (1, 2)] == [409, 409]

    await fleet.start_router()
    both = await asyncio.gather(*(admin.post(f"/routers/{one}/disable") for one in (1, 2)))
    assert sorted(one.status_code for one in both) == [200, 409]
    for router in (1, 2):
        assert (await admin.post(f"/routers/{router}/enable")).json()["state"] == "serving"

    node = Node("local", (Role.ENGINE,), "127.0.0.1", 1, 2, 2, 0, (), (), ())

    async def add_on_that_node():
        await fleet.database.write(
            lambda c: (record_node_heartbeat(c, node), record_hosting_heartbeat(c, "local"))
        )
        return (await admin.post("/engines", json={"node": "local"})).status_code == 201

    await eventually(add_on_that_node)
    assert [one["engines"] for one in await items(admin, "/nodes")] == [[1, 2, 3]]


async def test_both_views_lead_page_by_page_to_the_same_cases(any_admin):
    admin = any_admin
    ede, other = [await TenantDriver.open(admin.fleet, name) for name in ("ede", "venlo")]
    numbers = [await ede.launch() for _ in range(7)]
    await other.launch()
    await ede.count_to(numbers[0], -1)

    listed = await items(admin, "/tenants", limit=1)
    assert [(one["name"], one["usage"]["open_cases"]) for one in listed] == [
        ("ede", 6),
        ("venlo", 1),
    ]
    (specification,) = await items(admin, "/tenants/ede/specifications")
    assert (specification["open_cases"], specification["launched"]) == (6, 7)
    path = f"/tenants/ede/specifications/{specification['id']}/cases"
    cases = await items(admin, path, limit=3)
    assert [one["number"] for one in cases] == numbers[::-1]

    for engine in (1, 2):
        expected = [one for one in cases if one["engine_id"] == engine and not one["ended_at"]]
        shares = await items(admin, f"/engines/{engine}/tenants", limit=1)
        assert shares[0] == {"name": "ede", "open_cases": len(expected)}
        (there,) = await items(admin, f"/engines/{engine}/tenants/ede/specifications")
        assert there["open_cases"] == len(expected)
        assert await items(admin, f"/engines/{engine}{path}", limit=2) == expected


async def test_usage_trouble_and_metrics_show_what_happened(any_admin):
    admin, fleet = any_admin, any_admin.fleet
    desk = await TenantDriver.open(fleet)
    Recipient(fleet).refuses = lambda delivery: True
    await desk.subscribe()
    numbers = [await desk.launch() for _ in range(3)]
    for number in numbers:
        await desk.sql(f"INSERT INTO incidents VALUES ({desk.id}, {number}, 1, 5, 'no', 'Add', '')")
    key = (await admin.post("/tenants/ede/rotate")).json()["api_key"]
    for _ in range(5):
        await status_with_key(fleet, key)

    async def all_counted():
        await fleet.database.write(add_up_usage)
        return (await admin.get("/tenants/ede")).json()["usage"]["requests"] >= 5

    await eventually(all_counted)
    await fleet.database.write(add_up_usage)
    assert sum(one["requests"] for one in await items(admin, "/tenants/ede/usage", days=2)) == 5
    assert [one["number"] for one in await items(admin, "/incidents", limit=2)] == numbers
    (failing,) = await eventually(lambda: items(admin, "/deliveries"))
    assert (failing["name"], failing["waiting_cases"]) == ("DefaultWorklist", 3)

    families = text_string_to_metric_families((await admin.get(f"{admin.url}/metrics")).text)
    values = {(one.name, *one.labels.values()): one.value for f in families for one in f.samples}
    assert values["marina_router_requests_total", "1", "ede"] == 5
    assert values["marina_router_latency_seconds_count", "1"] == 5
    assert values["marina_tenant_open_cases", "ede"] == 3
    assert values["marina_tenant_incidents", "ede"] == 3
    assert values["marina_tenant_failing_destinations", "ede"] == 1
    assert values["marina_engine_state", "2", "local", "serving"] == 1
