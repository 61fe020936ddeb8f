"""Large data waits for room in its tenant's shares, which are made small here."""

import asyncio
import json
from urllib.parse import urlsplit

import httpx
import pytest
import pytest_asyncio

from benchmarks.floods import Receiver, notes, text
from marina.runtime.memory import SMALL, Hold
from testbed.fleet import Fleet, eventually
from tests.rest.api import Api

SIZE, SHARE = 200_000, 500_000


@pytest_asyncio.fixture
async def api(sqlite_url, monkeypatch):
    for name in (
        *(
            "marina_router.routing.memory.BODY_BYTES",
            "marina_router.routing.memory.REPLY_BYTES",
            "marina_router.routing.memory.DELIVERY_BYTES",
        ),
        *(
            "marina_engine.memory.STEP_BYTES",
            "marina_engine.memory.WRITE_BYTES",
            "marina_engine.memory.DELIVERY_BYTES",
        ),
        *(
            "marina_router.services.leases.PAGE_BYTES",
            "marina_router.services.case_logs.PAGE_BYTES",
        ),
        *("marina.store.process_logs.BYTES_PER_READ", "marina_engine.mailbox._BYTES_PER_READ"),
    ):
        monkeypatch.setattr(name, SHARE)
    async with (
        Fleet(sqlite_url, engines=1) as fleet,
        httpx.AsyncClient(timeout=90, trust_env=False) as http,
    ):
        api = await Api.of_new_tenant(fleet, http)
        yield api
        await eventually(lambda: not any(share.used for share in shares_of(api).values()))


def shares_of(api):
    router = api.fleet.router.tenants.traffic[api.tenant.id].shares
    [engine] = [one.epoch.context.shares for one in api.fleet.engines.values()]
    return {
        "bodies": router.bodies,
        "replies": router.replies,
        "delivering": router.deliveries,
        "steps": engine.steps[api.tenant.id],
        "writes": engine.writes[api.tenant.id],
        "owed": engine.deliveries[api.tenant.id],
    }


def peak(api, name):
    return shares_of(api)[name].peak


async def launch(api, count, size=SIZE):
    for _ in range(count):
        await api.launch_many(1, "Notes", {"text": text(size)})


async def loop(api, case, times):
    for _ in range(times):
        await api.post(f"/items/{case}:Edit/complete", {"data": {"text": text(SIZE)}})


async def test_launches_and_their_replies_wait_for_room(api):
    await api.upload(notes())
    texts = [text(SIZE) for _ in range(30)]
    cases = await asyncio.gather(*(api.launch("Notes", {"text": one}) for one in texts))
    assert [case["data"]["text"] for case in cases] == texts
    assert SIZE < peak(api, "bodies") < SHARE + SIZE + 30 * SMALL
    assert SIZE < peak(api, "replies") < 2 * SHARE + 3 * SIZE


async def test_a_command_whose_reply_has_to_wait_takes_effect_once(api):
    await api.upload(notes())
    await launch(api, 1)
    other_work = Hold(replies := shares_of(api)["replies"])
    await other_work.take(2 * SHARE)
    starting = asyncio.create_task(api.post("/items/1:Edit/start"))
    await eventually(lambda: replies.waiting)
    assert (await api.get("/items"))["items"][0]["status"] == "executing"
    other_work.close()
    assert len((await starting)["data"]["text"]) == SIZE
    assert [item["id"] for item in await api.all("/items")] == ["1.1:Edit"]


async def test_a_body_without_room_gets_429_while_small_ones_and_other_tenants_pass(
    api, monkeypatch
):
    monkeypatch.setattr("marina_router.routing.memory.HOLD_SECONDS", 0.05)
    other = await Api.of_new_tenant(api.fleet, api.http)
    for one in (api, other):
        await one.upload(notes())
    other_work = Hold(shares_of(api)["bodies"])
    await other_work.take(2 * SHARE)
    large = {"specification": "Notes", "data": {"text": text(SIZE)}}
    refused = await api.send("POST", "/cases", large)
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
    for face in (f"/yawl-{api.tenant.name}/ib", f"/portal/{api.tenant.name}/login"):
        reply = await api.http.post(api.fleet.url + face, data={"data": text(SIZE)})
        assert "Send fewer large requests" in reply.text
    await other.post("/cases", large)
    assert (await api.launch("Notes", {"text": "small"}))["id"] == "1"
    other_work.close()


async def test_a_caller_that_stops_reading_is_let_go(api, monkeypatch):
    monkeypatch.setattr("marina_router.routing.memory._SLICE_SECONDS", 0.2)
    await api.upload(notes())
    await launch(api, 1, 4_000_000)
    await api.post("/items/1:Edit/start")
    address = urlsplit(api.fleet.url)
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    head = f"GET /api/v1/cases/1/xes HTTP/1.1\r\nAuthorization: Bearer {api.tenant.api_key}\r\n\r\n"
    await api.post("/items/1.1:Edit/complete")
    await api.post("/items/1:Edit/complete")
    writer.write(head.encode())
    await reader.readuntil(b"\r\n\r\n")
    await eventually(lambda: not shares_of(api)["replies"].used)
    assert b"</log>" not in await reader.read()
    writer.close()


@pytest.mark.parametrize("sizes", [[SIZE] * 8, [10] * 6 + [SIZE, 10] * 6, [10, 2 * SHARE, 10]])
async def test_a_poll_leases_only_what_its_page_holds(api, sizes):
    await api.upload(notes())
    for size in sizes:
        await launch(api, 1, size)
    leased = 0
    while page := await api.lease("Edit", limit=1000):
        leased += len(page)
        assert len(page) == 1 or sum(len(one["item"]["data"]["text"]) for one in page) <= SHARE
        assert len(await api.all("/items", status="executing")) == leased
    assert leased == len(sizes)


async def test_a_poll_for_small_items_is_not_cut_short(api):
    await api.upload(notes())
    await api.launch_many(300, "Notes", {"text": "small"})
    assert len(await api.lease("Edit", limit=1000)) == 300


async def test_a_batch_on_a_model_with_a_large_initial_value_is_committed_in_parts(api):
    await api.upload(notes(text(SIZE)))
    assert len(await api.launch_many(40, "Notes", {})) == 40
    assert SIZE < peak(api, "writes") < 2 * SHARE + SIZE


async def test_webhooks_that_come_back_get_their_backlog_a_little_at_a_time(api):
    receiver = Receiver()
    async with await asyncio.start_server(receiver.serve, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        await api.upload(notes())
        for _ in range(2):
            await api.post("/webhooks", {"url": url})
        await launch(api, 6)
        for case in range(1, 7):
            await loop(api, case, 2)
        owed = 2 * 6 * len(await api.all("/cases/1/history"))
        receiver.up = True
        await eventually(lambda: len(+receiver.accepted) >= owed, 90)
    assert set(receiver.accepted.values()) == {1}
    assert SIZE < peak(api, "owed") < 2 * SHARE + 3 * SIZE
    assert SIZE < peak(api, "delivering") < 2 * SHARE + 3 * SIZE


async def test_a_long_history_gives_the_same_log_as_if_it_were_read_at_once(api, monkeypatch):
    await api.upload(notes())
    await launch(api, 1)
    await loop(api, 1, 6)
    await api.call("PATCH", "/cases/1/data", {"data": {"text": "corrected"}})
    await loop(api, 1, 1)

    async def logs():
        return [(await api.send("GET", f"/cases/1/xes?data={data}")).text for data in (0, 1)]

    shares_of(api)["replies"].peak = 0
    in_pages = await logs()
    assert peak(api, "replies") < SHARE + 3 * SIZE < 12 * SIZE < len(in_pages[1])
    monkeypatch.setattr("marina_router.services.case_logs.MOST_BYTES", 1000)
    refusal = json.loads((await logs())[0])
    assert refusal["status"] == 413 and "The log of case 1" in refusal["detail"]
    monkeypatch.setattr("marina.store.process_logs.BYTES_PER_READ", 100 * SHARE)
    assert in_pages == await logs()


async def test_a_tenant_with_many_models_loses_only_its_own_from_the_cache(api, monkeypatch):
    monkeypatch.setattr("marina.store.model_cache._TENANT_BYTES", SHARE)
    other, models = await Api.of_new_tenant(api.fleet, api.http), api.fleet.router.models
    await other.upload()
    await other.launch()
    for number in range(5):
        await api.upload(notes(text(SIZE)).replace("Notes", f"Notes{number}"))
        await api.launch(f"Notes{number}", {})

    async def cached(one):
        tenant = await api.fleet.router.tenant(one.tenant.id)
        return [bool(models.cached(tenant.id, id)) for id in sorted(tenant.specifications)]

    assert await cached(api) == [False, False, False, True, True]
    assert await cached(other) == [True]
