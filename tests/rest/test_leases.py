import asyncio
import contextlib
import random
import re
from collections import Counter

import httpx
import pytest

from marina_router.services import leases, long_polls
from testbed.fleet import eventually
from testbed.models import model, net, task
from tests.rest.api import HELLO

pytestmark = pytest.mark.asyncio(loop_scope="module")

CHECKED = {"data": {"complete": True}}


async def until_waiting(api, workers, via=0, among=None):
    traffic = (await api.fleet.routers[via].tenant(api.tenant.id)).traffic

    def waiters():
        room = long_polls._by_tenant.get(traffic)
        return len(room.backlog("Check", among).waiters) if room else 0

    await eventually(lambda: waiters() == workers)


async def test_a_backlog_is_leased_and_completed_in_batches(api, monkeypatch):
    monkeypatch.setattr(long_polls, "_WINDOW", 4)
    await api.launch_many(10)
    leased = []
    while batch := await api.lease("Check", "Other", limit=3, specification="hello"):
        leased += batch
    assert len({lease["item"]["case"] for lease in leased}) == len(leased) == 10
    results = [{"id": lease["id"], **CHECKED} for lease in leased]
    results[0]["data"] = {"complete": "yes"}
    done = await api.post("/leases/batch/complete", {"leases": results})
    assert done["failed"] == 1
    assert done["results"][0]["problem"]["errors"][0]["pointer"] == "#/data/complete"
    await api.post(f"/leases/{leased[0]['id']}/complete", CHECKED)
    assert await api.lease("Approve", specification="another") == []
    assert len(await api.lease("Approve", limit=100)) > 0


async def test_an_expired_lease_frees_its_item_and_its_late_result_is_refused(api):
    await api.launch()
    [late] = await api.lease("Check", lease_seconds=1)

    async def refused():
        for verb, body in (("complete", CHECKED), ("fail", {"reason": "late"}), ("extend", {})):
            await api.post(f"/leases/{late['id']}/{verb}", body, 409)
        await api.post(f"/leases/{late['id']}/release", status=409)

    await eventually(lambda: api.all("/items", status="fired"))
    await refused()
    [second] = await api.lease("Check", wait_seconds=30)
    await refused()
    await api.post(f"/items/{second['item']['id']}/complete", CHECKED, 403)
    extended = await api.post(f"/leases/{second['id']}/extend", {"lease_seconds": 7200})
    assert extended["expires_at"] > second["expires_at"]
    first = await api.post(f"/leases/{second['id']}/complete", CHECKED)
    assert await api.post(f"/leases/{second['id']}/complete", CHECKED, via=1) == first
    await api.post(f"/leases/{second['id']}/complete", {"data": {"complete": False}}, 404)


async def test_failures_back_off_and_end_in_an_incident_that_can_be_retried(api):
    await api.launch()
    failure = {"reason": "no answer", "retries": 2, "backoff_seconds": 0.02}
    for failures in range(3):
        [lease] = await api.lease("Check", wait_seconds=30)
        assert lease["item"]["failures"] == failures
        for _ in range(2):  # the repeat does not count
            assert (await api.post(f"/leases/{lease['id']}/fail", failure))["blocked"]
    [incident] = await api.all("/incidents")
    assert (incident["message"], incident["item"]) == ("no answer", lease["item"]["id"])
    assert await api.lease("Check") == []
    await api.post(f"/incidents/{incident['id']}/retry")
    [lease] = await api.lease("Check")
    failure = {"id": lease["id"], "reason": "later", "backoff_seconds": 3600}
    assert (await api.post("/leases/batch/fail", {"leases": [failure]}))["failed"] == 0
    assert await api.lease("Check") == await api.all("/incidents") == []


async def test_an_item_whose_input_cannot_be_made_does_not_starve_the_rest(api):
    count = task("Count", inputs={"n": "long"}, starting={"n": "<n>{/Sum/text/text()}</n>"})
    await api.upload(model(net("Sum", "start > Count > end", count, inputs={"text": "string"})))
    await api.launch_many(3, "Sum", {"text": "many"})
    good = await api.launch("Sum", {"text": "3"})
    leased = [*await api.lease("Count"), *await api.lease("Count")]
    assert [lease["item"]["case"] for lease in leased] == [good["id"]]
    incident, *others = await api.all("/incidents", limit=2)
    assert len(others) == 2
    await api.call("PATCH", f"/cases/{incident['case']}/data", {"data": {"text": "4"}})
    await api.post(f"/incidents/{incident['id']}/retry")
    assert (await api.lease("Count"))[0]["item"]["data"] == {"n": 4}


async def test_a_notice_wakes_one_waiting_worker_and_a_suspended_case_none(api, monkeypatch):
    monkeypatch.setattr(long_polls, "LOOK_SECONDS", 100)
    monkeypatch.setattr(leases, "LOOK_SECONDS", 100)
    tried, attempt = [], leases._try
    monkeypatch.setattr(leases, "_try", lambda *args: tried.append(args) or attempt(*args))
    await api.post(f"/cases/{(await api.launch())['id']}/suspend")
    polls = [asyncio.create_task(api.lease("Check", wait_seconds=60)) for _ in range(6)]
    await until_waiting(api, 6)
    await api.launch_many(5)
    await eventually(lambda: sum(poll.done() for poll in polls) == 5)
    await api.post("/cases/1/resume")
    assert [len(leased) for leased in await asyncio.wait_for(asyncio.gather(*polls), 30)] == [1] * 6
    assert len(tried) == 6


async def test_a_poll_whose_caller_has_gone_or_lost_its_key_takes_nothing(api):
    key = await api.post("/keys", {"name": "worker"})
    poll = {"tasks": ["Check"], "wait_seconds": 60}
    revoked = asyncio.create_task(api.post("/leases", poll, 401, token=key["key"]))
    gone = asyncio.create_task(api.post("/leases", poll))
    await until_waiting(api, 2)
    gone.cancel()
    await api.call("DELETE", f"/keys/{key['id']}")
    await api.launch()
    await revoked
    await until_waiting(api, 0)
    assert [item["status"] for item in await api.all("/items")] == ["enabled"]


async def test_a_waiting_poll_gets_the_work_of_a_version_that_is_loaded_meanwhile(api):
    tenant = await api.fleet.routers[0].tenant(api.tenant.id)
    poll = asyncio.create_task(api.lease("Check", specification="hello", wait_seconds=60))
    await until_waiting(api, 1, among=tuple(tenant.specifications))
    await api.upload(re.sub(rb"<version>[^<]*", b"<version>2.0", HELLO))
    await api.launch()
    assert [lease["item"]["specification"]["version"] for lease in await poll] == ["2.0"]


async def test_a_router_that_stops_ends_its_polls(api):
    router = await api.fleet.start_router()
    poll = asyncio.create_task(api.lease("Check", wait_seconds=60, via=2))
    await until_waiting(api, 1, via=2)
    await api.fleet.stop_router(router)
    assert await poll == []


async def test_killed_workers_and_dropped_replies_leave_every_item_completed_once(any_api):
    api, chance = any_api, random.Random(4)
    cases, accepted = await api.launch_many(30), Counter()

    async def unreliably(path, body):
        key = chance.choice([None, str(chance.random())])
        while True:
            sending = api.send("POST", path, body, key=key, via=chance.randrange(2))
            if chance.random() > 0.3:
                return await sending
            with contextlib.suppress(TimeoutError, httpx.TransportError):
                await asyncio.wait_for(sending, chance.random() * 0.03)

    async def work():
        poll = {"tasks": ["Check", "Approve"], "limit": 2, "lease_seconds": 1, "wait_seconds": 1}
        while True:
            for lease in (await unreliably("/leases", poll)).json()["items"]:
                name = "complete" if lease["item"]["task"] == "Check" else "approved"
                reply = await unreliably(f"/leases/{lease['id']}/complete", {"data": {name: True}})
                assert reply.status_code in (200, 404, 409), reply.text
                accepted[lease["item"]["id"]] += reply.is_success

    async def kill_one():
        await asyncio.sleep(0.15)
        victim = workers.pop(chance.randrange(len(workers)))
        assert victim.cancel(), victim.exception()
        workers.append(asyncio.create_task(work()))
        return not await api.all("/cases", state="open")

    workers = [asyncio.create_task(work()) for _ in range(5)]
    try:
        await eventually(kill_one, 120)
    finally:
        for worker in workers:
            worker.cancel()
    assert max(accepted.values()) == 1
    for case in cases:
        history = await api.all(f"/cases/{case}/history")
        done = [event["item"]["task"] for event in history if "item" in event and "output" in event]
        assert done == ["Check", "Approve"]
