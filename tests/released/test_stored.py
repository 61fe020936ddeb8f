"""What 0.1.0 stored opens whole, and its cases can be finished."""

import json
import random
from collections import Counter

import pytest

from marina.cli.demo.towns import answer
from marina.store.specifications import list_specifications, read_admissions
from marina.store.tenants import all_versions
from marina.web.json_encoding import encode
from testbed.fleet import eventually, serving
from tests.management.admin import can_log_in
from tests.offline.clinic import VISIT, api_of, laptop_with
from tests.released.opening import FACTS, opened, unpacked
from tests.rest.test_webhooks import Receiver

REPLIES = {path: json.loads(text) for path, text in FACTS["replies"].items()}
CASES = {one["reference"]: one["id"] for one in REPLIES.values() if "reference" in one}
OVERDUE = {f"/cases/{CASES[name]}" for name in ("lease-over", "start-due", "timer-due")}
OUTPUTS = {
    ("hello", "Check"): {"complete": True},
    ("hello", "Approve"): {"approved": True},
    ("clinic", "Review"): {"in_order": True},
}


def assert_holds(today, released, where):
    """Today's reply may have further members, and its lists further entries at their end."""
    if isinstance(released, dict):
        for name, value in released.items():
            assert name in today, f"{where} has no {name}"
            assert_holds(today[name], value, f"{where}.{name}")
    elif isinstance(released, list):
        assert len(today) >= len(released), where
        for position, value in enumerate(released):
            assert_holds(today[position], value, f"{where}[{position}]")
    else:
        assert today == released, where


def credit_codelets(events):
    """0.1.0 named the caller in whose step an automated task began."""
    for event in events:
        if event["type"] == "item.changed" and event["item"]["holder"] == "codelet:marina":
            event["actor"] = "codelet"


async def check_what_was_stored(town, api):
    for path, released in REPLIES.items():
        today = (await api.send("GET", path)).json()
        if path == "/incidents":  # today's may be more, in any order
            known = [one["id"] for one in released["items"]]
            today["items"] = [one for one in today["items"] if one["id"] in known]
        if path.endswith("/history"):
            credit_codelets(released["items"])
        if path not in OVERDUE:
            assert_holds(today, released, path)
    assert await can_log_in(town.fleet, "ede", FACTS["yawl_password"])
    assert (await api.send("GET", f"/attachments/{FACTS['attachment']}")).content == b"%PDF\0\xff"


async def check_what_fell_due(api):
    async def case(name):
        return await api.get(f"/cases/{CASES[name]}")

    async def all_happened():
        return (
            (await case("start-due"))["state"] == "running"
            and [one["task"] for one in (await case("timer-due"))["items"]] == ["Close"]
            and not any(one["holder"] for one in (await case("lease-over"))["items"])
        )

    await eventually(all_happened)


async def finish_what_is_held(town, api, file):
    await api.post(f"/leases/{FACTS['lease']}/complete", {"data": {"complete": True}})
    await api.post(f"/incidents/{REPLIES['/incidents']['items'][0]['id']}/retry")
    await api.post(f"/cases/{CASES['suspended']}/resume")
    [suspended] = REPLIES[f"/cases/{CASES['item-suspended']}"]["items"]
    await api.post(f"/items/{suspended['id']}/resume")
    partner = await api.launch("meeting", {"key": "house", "offer": 280})
    assert int(partner["id"]) > max(map(int, CASES.values()))

    clerk = await town.log_in("clerk1")
    await clerk.get(next(one for one in await clerk.held() if f"/{CASES['draft']}" in one))
    assert "Half typed" in clerk.text and "plän.pdf" in clerk.text
    await clerk.press("Complete")
    assert (await api.get(f"/cases/{CASES['draft']}"))["data"]["summary"] == "Half typed"

    file.write_bytes(unpacked("visit.offline"))
    async with laptop_with(file, town) as laptop:
        for task, fields in list(VISIT.items())[3:]:
            await laptop.complete(task, fields)
    returned = await api.post("/returns", file.read_bytes())
    assert (returned["finished"], returned["steps"]) == (True, 5)


async def finish_the_rest(api):
    for name in ("deadlocked", "scheduled"):
        await api.post(f"/cases/{CASES[name]}/cancel")
    chance = random.Random(0)

    async def take_a_step_in_each():
        cases = await api.all("/cases", state="open")
        for case in cases:
            items = (await api.get(f"/cases/{case['id']}"))["items"]
            free = [one for one in items if one["status"] in ("enabled", "fired", "executing")]
            free = [one for one in free if one["task"] not in ("Object", "Lapse")]
            if free and case["specification"]["uri"] != "meeting":
                item = await api.get(f"/items/{free[0]['id']}")
                data = OUTPUTS.get((case["specification"]["uri"], item["task"]))
                data = data or answer(item["task"], item["data"], chance)
                await api.post(
                    f"/items/{item['id']}/complete",
                    encode({"data": data, "override_four_eyes": True}),
                )
        return not cases

    await eventually(take_a_step_in_each, 120)
    cancelled = {one["reference"] for one in await api.all("/cases", state="cancelled")}
    assert cancelled == {"cancelled", "deadlocked", "scheduled"}


async def check_undelivered_events(api):
    receiver, webhook = Receiver(), FACTS["webhook"]
    async with serving(receiver, lifespan="off") as url:
        await api.call(
            "PUT", f"/webhooks/{webhook['id']}", {"url": url, "events": webhook["events"]}
        )
        owed = set(FACTS["webhook_ids"])
        await eventually(lambda: owed <= {one["webhook-id"] for _, one in receiver.heard}, 60)
        await api.call("DELETE", f"/webhooks/{webhook['id']}")
    assert {one["type"] for one in receiver.verified(webhook["secret"])} == set(webhook["events"])


async def check_totals_over_versions(api):
    def read(connection):
        counts, totals = read_admissions(connection, api.tenant.id), Counter()
        for one in list_specifications(connection, api.tenant.id):
            totals[all_versions(one.key)] += counts[one.id].open_cases
        return totals, {scope: counts[scope].open_cases for scope in totals}

    added_up, stored = await api.fleet.database.snapshot(read)
    assert (stored, any(stored.values())) == (added_up, True)


@pytest.mark.parametrize("source", ["database", "backup", "archive"])
async def test_all_is_there_and_every_case_can_be_finished(
    source, empty_database_url, request, tmp_path
):
    async with opened(source, empty_database_url, request, tmp_path) as town:
        api = api_of(town)
        await check_totals_over_versions(api)
        await check_undelivered_events(api)
        await check_what_was_stored(town, api)
        await check_what_fell_due(api)
        await finish_what_is_held(town, api, tmp_path / "visit.offline")
        await finish_the_rest(api)
