import asyncio
import logging
from decimal import Decimal
from typing import get_args
from uuid import uuid4

import pytest
from lxml import etree

from marina.core.events import AnyEvent
from marina.schemas.cases import State
from marina.schemas.events import EventType
from marina.schemas.items import Status
from marina.store.search import STATES
from marina.store.tenants import Quotas
from marina_router.services import search
from marina_router.services.representations.cases import STATUS_NAMES
from testbed.models import instances, list_type, model, net, task, var
from tests.rest.api import HELLO, REQUEST, Api

pytestmark = pytest.mark.asyncio(loop_scope="module")

BILL = model(
    net(
        "Bill",
        "start > Pay > end",
        task("Pay", reads="prices", writes="total"),
        inputs={"prices": "Prices", "note": var(attributes={"optional": "true"})},
        outputs={"total": "decimal"},
    ),
    schema=list_type("Prices", "price", "xs:decimal"),
)


def pointers(problem):
    return [error.get("pointer") or error["parameter"] for error in problem["errors"]]


async def test_a_case_runs_from_launch_to_output_and_leaves_a_history(api):
    case = await api.launch(reference="order 1")
    assert (case["id"], case["state"], case["items"][0]["id"]) == ("1", "running", "1:Check")
    assert (await api.get("/items/1:Check"))["data"] == REQUEST
    started = await api.post("/items/1:Check/start")
    assert (started["id"], started["status"]) == ("1.1:Check", "executing")
    assert (await api.post("/items/1.1:Check/release"))["status"] == "fired"
    await api.post("/items/1.1:Check/complete", {"data": {"complete": True}})
    await api.post("/items/1:Approve/complete", {"data": {"approved": True}}, via=1)
    case = await api.get("/cases/1")
    assert (case["state"], case["output"]) == ("completed", {"approved": True})
    history = await api.all("/cases/1/history", limit=2)
    assert history == await api.all("/cases/1/history", limit=1000)
    assert (history[0]["type"], history[-1]["type"]) == ("case.started", "case.completed")
    assert {"complete": True} in [event.get("output") for event in history]


async def test_a_page_of_large_events_is_cut_short_and_the_next_goes_on(api, monkeypatch):
    await api.launch(data=REQUEST | {"applicant": "A" * 20_000})
    await api.post("/items/1:Check/complete", {"data": {"complete": True}})
    whole = await api.all("/cases/1/history")
    monkeypatch.setattr("marina_router.services.search.PAGE_BYTES", 10_000)
    assert 0 < len((await api.get("/cases/1/history"))["items"]) < len(whole)
    assert await api.all("/cases/1/history") == whole


async def test_a_case_and_a_specification_give_their_event_logs(api):
    for case in await api.launch_many(2):
        await api.post(f"/items/{case}:Check/skip")
    for path, traces in (("/cases/1/xes", 1), ("/specifications/hello/xes", 2)):
        log = etree.fromstring((await api.send("GET", path)).content)
        assert len(log.findall("{*}trace")) == traces
    await api.get("/specifications/other/xes", 404)


async def test_a_case_begun_on_one_face_is_finished_on_the_other(api):
    async def yawl(action, **fields):
        url = f"{api.fleet.url}/yawl-{api.tenant.name}/ib"
        reply = await api.http.post(url, data={"action": action, **fields})
        assert "<failure>" not in reply.text
        return etree.fromstring(reply.content)

    password = api.tenant.yawl_password
    handle = (await yawl("connect", userid="admin", password=password, encrypt="true")).text
    data = "<Hello><applicant>Ada</applicant><cost>120</cost></Hello>"
    key = {"specidentifier": "UID_marina_hello", "specuri": "hello", "specversion": "1.0"}
    first = (await yawl("launchCase", sessionHandle=handle, caseParams=data, **key)).text
    await yawl("checkout", sessionHandle=handle, workItemID=f"{first}:Check")
    await api.post(f"/items/{first}.1:Check/complete", {"data": {"complete": True}})
    await api.post(f"/items/{first}:Approve/complete", {"data": {"approved": True}})
    second = (await api.launch())["id"]
    await api.post(f"/items/{second}:Check/skip")
    item = await api.post(f"/items/{second}:Approve/start")
    data = "<Approve><approved>true</approved></Approve>"
    await yawl("checkin", sessionHandle=handle, workItemID=item["id"], data=data)
    for case in (first, second):
        assert (await api.get(f"/cases/{case}"))["output"] == {"approved": True}


async def test_decimals_survive_exactly_and_curl_needs_no_content_type(api):
    await api.upload(BILL)
    prices = "[0.10, 12345678901234567.891, 3]"
    case = await api.post(
        "/cases", f'{{"specification": "Bill", "data": {{"prices": {{"price": {prices}}}}}}}'
    )
    reply = await api.send("GET", f"/items/{case['id']}:Pay")
    assert prices.replace(" ", "") in reply.text
    await api.post(f"/items/{case['id']}:Pay/complete", '{"data": {"total": 0.30}}')
    total = (await api.get(f"/cases/{case['id']}"))["output"]["total"]
    assert total.as_tuple() == Decimal("0.30").as_tuple()


async def test_large_data_makes_the_round_trip(api):
    data = REQUEST | {"applicant": "é<&" * 100_000}
    assert (await api.launch(data=data))["data"]["applicant"] == data["applicant"]


async def test_problems_point_at_the_field(api):
    await api.upload(BILL)
    launch = {"specification": "Bill", "data": {"prices": {"price": [1, "two"]}}}
    assert pointers(await api.post("/cases", launch, 422)) == ["#/data/prices/price/1"]
    missing = await api.post("/cases", {"specification": "hello"}, 422)
    assert pointers(missing) == ["#/data/applicant", "#/data/cost"]
    misspelt = {"specification": "hello", "refrence": "x", "start_at": "tomorrow"}
    assert set(pointers(await api.post("/cases", misspelt, 422))) == {"#/refrence", "#/start_at"}
    assert pointers(await api.post("/cases", {"specification": "no"}, 404)) == ["#/specification"]
    assert pointers(await api.get("/cases", 422, limit=0, stat="x")) == ["limit", "stat"]
    broken = await api.post("/specifications", HELLO.replace(b'"Approve"/>', b'"No"/>', 1), 422)
    assert broken["errors"][0]["line"] > 1
    assert await api.all("/cases") == []


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"{", 422),
        (b"\xff{}", 422),
        (b"", 422),
        (b'{"specification": "\\ud800"}', 422),
        (b'{"specification": "hello", "data": {"cost": 1e99999999999999999999}}', 422),
        (b'{"specification": "hello", "wait_seconds": 1e999}', 422),
        (b'{"specification": "hello", "data": {"cost": ' + b"9" * 5000 + b"}}", 422),
        (b"[" * 100_000, 413),
        (b'{"specification": "hello", "data": ' + b'{"a":' * 800 + b"1" + b"}" * 801, 422),
        (b" " * (11 << 20), 413),
    ],
    ids=range(10),
)
async def test_a_bad_body_is_refused(api, body, status):
    await api.post("/cases", body, status)


@pytest.mark.parametrize("depth", [900, 1_400, 9_000, 40_000])
async def test_deep_json_is_refused_however_deep_this_python_parses(api, depth):
    item = f"/items/{(await api.launch())['id']}:Check"
    for deep in (b"[" * depth + b"]" * depth, b'{"a":' * depth + b"1" + b"}" * depth):
        for path, body in (
            ("/cases", b"%b"),
            ("/cases", b'{"specification": %b}'),
            ("/cases", b'{"specification": "hello", "data": {"applicant": %b, "cost": 1}}'),
            ("/leases", b'{"tasks": [%b]}'),
            (f"{item}/complete", b'{"data": {"complete": %b}}'),
        ):
            for key in (None, uuid4().hex):
                reply = await api.send("POST", path, body % deep, key=key)
                assert reply.status_code in (413, 422), (path, body, reply.text)


async def test_a_body_of_unknown_length_is_cut_off_at_the_limit(api):
    async def chunks():
        for _ in range(11):
            yield b" " * (1 << 20)

    headers = {"Authorization": f"Bearer {api.tenant.api_key}"}
    reply = await api.http.post(f"{api.fleet.url}/api/v1/cases", content=chunks(), headers=headers)
    assert reply.status_code == 413


async def test_unknown_paths_and_methods_are_problems_with_a_request_id(api):
    await api.get("/nothing", 404)
    await api.get("/cases/1.1", 404)
    await api.get("/cases/%00", 404)
    reply = await api.send("DELETE", "/cases")
    assert (reply.status_code, reply.headers["allow"]) == (405, "GET, POST")
    assert reply.json()["request_id"] == reply.headers["x-request-id"]


async def test_a_fault_of_the_server_is_logged_under_the_request_id(api, monkeypatch, caplog):
    monkeypatch.setattr(search, "find_cases", None)
    with caplog.at_level(logging.ERROR):
        problem = await api.get("/cases", 500)
    assert problem["request_id"] in caplog.text


async def test_specifications_have_versions_schemas_and_drawings(api):
    await api.upload(HELLO.replace(b"<version>1.0", b"<version>1.5"))
    await api.post("/specifications", HELLO, 409)
    listed = await api.all("/specifications", limit=1)
    assert listed == await api.all("/specifications/hello/versions")
    assert (await api.launch())["specification"]["version"] == "1.5"
    assert (await api.get("/specifications/UID_marina_hello"))["open_cases"] == 1
    assert (await api.send("GET", "/specifications/hello/document?version=1.0")).content == HELLO
    drawing = await api.send("GET", "/specifications/hello/drawing")
    assert etree.fromstring(drawing.content).tag == "{http://www.w3.org/2000/svg}svg"
    schemas = await api.get("/specifications/hello/tasks/Check/schema")
    assert schemas["output"]["properties"]["complete"]["type"] == "boolean"
    await api.call("DELETE", "/specifications/hello", status=409)
    await api.call("DELETE", "/specifications/hello?version=1.5", status=409)
    await api.post("/cases/1/cancel")
    await api.call("DELETE", "/specifications/hello?version=1.5", status=204)
    assert [case["id"] for case in await api.all("/cases", specification="hello")] == ["1"]
    assert (await api.get("/cases/1"))["state"] == "cancelled"


async def test_a_specification_whose_uri_has_a_slash_can_be_named(api):
    await api.upload(model("start > A > end", uri="a/b", identifier=""))
    assert (await api.get("/specifications/a~b"))["id"] == "a/b"


async def test_data_is_corrected_in_the_root_net_and_in_a_subnet(api):
    inner = net("Inner", "start > B > end", locals={"n": "long=1"})
    hint = var(initial="old", attributes={"optional": "true"})
    outer = net("Outer", "start > A > end", task("A", subnet="Inner"), locals={"hint": hint})
    await api.upload(model(outer, inner))
    case = await api.launch("Outer", {})
    assert [one["id"] for one in case["nets"]] == ["1", "1.1"]
    assert await api.call("PATCH", "/cases/1.1/data", {"data": {"n": 2}}) == {"data": {"n": 2}}
    assert await api.call("PATCH", "/cases/1/data", {"data": {"hint": None}}) == {
        "data": {"hint": ""}
    }
    wrong = await api.call("PATCH", "/cases/1.1/data", {"data": {"n": 10**30}}, 422)
    assert pointers(wrong) == ["#/data/n"]
    await api.post("/cases/1.1/cancel", status=404)


async def test_tasks_of_one_name_in_two_nets_each_get_their_own_types(api):
    inner = net("Inner", "start > B > end", task("B", decomposition="In", outputs={"x": "long"}))
    tasks = task("A", subnet="Inner"), task("B", outputs={"x": "boolean"})
    await api.upload(model(net("Outer", "start > A > B > end", *tasks), inner))
    await api.launch("Outer", {})
    await api.post("/items/1.1:B/complete", {"data": {"x": 5}})
    await api.post("/items/1:B/complete", {"data": {"x": True}})


async def test_an_instance_is_added(api):
    many = task("A", instances=instances("all", type="long", dynamic=True))
    root = net("Many", "start > A > end", many, inputs={"all": "List"})
    await api.upload(model(root, schema=list_type(type="xs:long")))
    await api.launch("Many", {"all": {"item": [1]}})
    await api.post("/items/1:A/start")
    assert pointers(await api.post("/items/1:A/instances", {"value": "x"}, 422)) == ["#/value"]
    added = (await api.post("/items/1:A/instances", {"value": 2}, 201))["item"]
    assert (await api.get(f"/items/{added['id']}"))["data"] == {"item": 2}


async def test_a_batch_is_checked_without_launching_and_launched_entry_by_entry(api):
    cases = [
        {"data": REQUEST, "reference": "a"},
        {"cells": {"applicant": "Bo", "cost": "much"}},
        {"data": REQUEST | {"cost": 10**30}},
        {"cells": {"Applicant": "Bo", "cost": " 7 "}},
    ]
    batch = {"specification": "hello", "cases": cases}
    checked = await api.post("/cases/batch/check", batch)
    assert [one["ok"] for one in checked["results"]] == [True, False, False, True]
    assert pointers(checked["results"][2]["problem"]) == ["#/data/cost"]
    assert await api.all("/cases") == []
    launched = (await api.post("/cases/batch/launch", batch))["results"]
    assert [one.get("problem") for one in launched] == [
        one.get("problem") for one in checked["results"]
    ]
    assert (await api.get(f"/cases/{launched[3]['id']}/data"))["data"]["cost"] == 7


async def test_cases_are_steered_in_bulk_and_found_by_state(api):
    ids = await api.launch_many(4)
    assert (await api.post("/cases/batch/suspend", {"ids": [*ids[:3], "99"]}))["failed"] == 1
    await api.post("/cases/batch/resume", {"ids": ids[:1]})
    await api.post("/cases/batch/cancel", {"ids": ids[1:2]})
    for state, expected in {"suspended": [2], "cancelled": [1], "open": [0, 2, 3]}.items():
        found = await api.all("/cases", state=state, limit=1)
        assert {case["id"] for case in found} == {ids[n] for n in expected}
    assert len(await api.all("/cases", ended_from="2020-01-01T01:00:00+01:00")) == 1
    assert len(await api.all("/items", task="Check", status="enabled", limit=2)) == 3


async def test_a_launch_can_wait_for_the_end_or_be_put_off(api):
    waiting = asyncio.create_task(api.launch(wait_seconds=60))
    for name, data in (("Check", {"complete": True}), ("Approve", {"approved": True})):
        [lease] = await api.lease(name, wait_seconds=60, via=1)
        await api.post(f"/leases/{lease['id']}/complete", {"data": data})
    assert (await waiting)["output"] == {"approved": True}
    assert (await api.launch(wait_seconds=0.05))["state"] == "running"
    later = await api.launch(start_at="2999-01-01T00:00:00Z")
    assert (later["state"], later["started_at"]) == ("scheduled", "2999-01-01T00:00:00Z")


async def test_a_tenant_over_its_rate_is_told_to_slow_down(deployed):
    api = await Api.of_new_tenant(*deployed, quotas=Quotas(requests_per_second=0))
    reply = await api.send("GET", "/cases")
    assert (reply.status_code, reply.headers["retry-after"]) == (429, "1")


async def test_every_state_status_and_event_has_a_public_name():
    assert set(get_args(State)) == set(STATES)
    assert set(get_args(Status)) == set(STATUS_NAMES.values())
    assert set(EventType.__members__) == {kind.__name__ for kind in get_args(AnyEvent)}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_a_body_is_read_as_windows_saves_it(api, encoding):
    body = '{"specification": "hello",\r\n"data": {"applicant": "Zoë", "cost": 1}}\r\n'
    assert (await api.post("/cases", body.encode(encoding)))["data"]["applicant"] == "Zoë"
