"""The totals of reports, held against what the exported log gives."""

import asyncio
import random
from collections import Counter, defaultdict
from datetime import datetime
from time import time
from zoneinfo import ZoneInfo

import pytest
from lxml import etree
from sqlalchemy import delete, func, select

from marina.core.notations.files import check_model
from marina.core.report_facts import Fact, Tally
from marina.store import report_index, search_index
from marina.store.tables import cases
from testbed.fleet import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")

ROLES = {"Assess": "Clerk", "Visit": "Inspector", "Advise": "Clerk", "Decide": "Manager"}
TERMS = {"P2D": 2 * 86400, "P400D": 400 * 86400}
CHECKS = """model: checks
version: "{}"
due: $term
input:
  term: text
tasks:
  Assess: {{role: Clerk, next: [Visit, Advise]}}
  Visit: {{role: Inspector, next: Decide, configurable: true}}
  Advise: {{role: Clerk, next: Decide}}
  Decide: {{role: Manager, join: all}}
"""


def checks(version="1.0"):
    return check_model(CHECKS.format(version)).yawl


async def call(town, method, path, **options):
    reply = await town.api(method, path, **options)
    assert reply.is_success, reply.text
    return reply.json() if reply.content else None


async def counted(town):
    lagging = select(func.count()).where(cases.c.tenant_id == town.added.id)

    def is_done(connection):
        built = search_index.is_built(connection, town.added.id)
        return built and not connection.scalar(lagging.where(report_index.IS_UNCOUNTED))

    await eventually(lambda: town.fleet.database.read(is_done))


async def launch(town, term):
    asked = {"specification": "checks", "data": {"term": term}}
    return (await call(town, "POST", "/cases", json=asked))["id"]


async def open_items(town, number):
    items = (await call(town, "GET", f"/cases/{number}")).get("items", ())
    return [item for item in items if "parent" not in item["status"]]


async def finish(town, number):
    while items := await open_items(town, number):
        await call(town, "POST", f"/items/{items[0]['id']}/complete", json={})


async def run_at_random(town, chance, clock):
    """Launches, starts, completes, moves and cancels, at moments that are hours apart."""
    numbers = []
    for turn in range(150):
        clock[0] += chance.randrange(8 * 3_600_000)
        if turn % 50 == 49:  # so these cases go on without their tallies
            await counted(town)
            for engine in town.fleet.engines.values():
                for live in list(engine.epoch.cache._cases.values()):
                    if not live.uncommitted:
                        engine.epoch.cache.drop(live.local_id)
        if turn == 70:
            await town.upload(checks("2.0"))
        if turn < 3 or chance.random() < 0.14:
            numbers.append(await launch(town, chance.choice([*TERMS])))
            continue
        number, draw = chance.choice(numbers[-6:]), chance.random()
        if not (items := await open_items(town, number)):
            continue
        item = chance.choice(items)
        if draw < 0.05:
            await call(town, "POST", f"/cases/{number}/cancel", json={})
        elif draw < 0.2 and turn > 70:
            await town.api("POST", f"/cases/{number}/migrate", json={"version": "2.0"})
        elif draw < 0.5 and item["status"].lower() == "enabled":
            await call(town, "POST", f"/items/{item['id']}/start", json={})
        else:
            await call(town, "POST", f"/items/{item['id']}/complete", json={})


async def from_the_log(town, zone, first, last):
    """The seconds behind each figure. The log has no event for a case's own start and end."""
    found, log = (
        defaultdict(list),
        etree.fromstring((await town.api("GET", "/specifications/checks/xes")).content),
    )
    moves = 0

    def add(figure, moment, since, number):
        if first <= moment.astimezone(zone).date() <= last:
            found[figure].append((number, (moment - since).total_seconds()))

    for trace in log.iter("trace"):
        about = {one.get("key"): one.get("value") for one in trace}
        number, moments, path = about["concept:name"], {}, []
        for event in trace.iter("event"):
            values = {one.get("key"): one.get("value") for one in event}
            task, step = values["concept:name"], values["lifecycle:transition"]
            at = moments[task, step] = datetime.fromisoformat(values["time:timestamp"])
            moves += step == "unknown"
            if step == "start":
                add(("waited", task), at, moments[task, "schedule"], number)
            elif step == "complete":
                add(("worked", task), at, moments[task, "start"], number)
                path.append(task)
        began = moments["Assess", "schedule"]
        add("launched", began, began, number)
        if about["state"] == "completed":
            term = TERMS[(await call(town, "GET", f"/cases/{number}"))["data"]["term"]]
            late = ["late"] * ((at - began).total_seconds() >= term)
            for figure in ("completed", ("path", ">".join(path)), *late):
                add(figure, at, began, number)
        elif about["state"] == "cancelled":
            add("cancelled", at, began, number)
        else:
            found["open"].append((number, 0))
    assert moves
    return found


def assert_measures(measure, expected):
    mean = sum(seconds for _, seconds in expected) / len(expected) if expected else None
    assert (measure["count"], measure["mean_seconds"]) == (
        len(expected),
        pytest.approx(mean, abs=0.001),
    )


async def assert_equals_the_log(town, zone, first, last):
    await call(town, "PATCH", "/calendar", json={"zone": zone})
    await counted(town)
    asked = {"specification": "checks", "first_day": first, "last_day": last}
    report = await call(town, "GET", "/reports", params=asked)
    log = await from_the_log(town, ZoneInfo(zone), first, last)
    totals = report["cases"]
    assert_measures(totals["completed"], log["completed"])
    assert [totals["launched"], totals["cancelled"], totals["completed"]["late"]] == [
        len(log[figure]) for figure in ("launched", "cancelled", "late")
    ]
    assert totals["open"]["count"] == len(log["open"])
    assert sum(one["launched"] for one in report["periods"]) == len(log["launched"])
    assert sum(one["completed"] for one in report["bands"]) == len(log["completed"])
    paths = {key[1]: len(log[key]) for key in log if key[0] == "path"}
    assert {one["name"]: one["cases"]["count"] for one in report["paths"]} == paths
    outcomes = Counter({one["name"]: one["cases"]["count"] for one in report["outcomes"]})
    assert outcomes == Counter(
        {"Decide": len(log["completed"]), "(cancelled)": totals["cancelled"]}
    )
    tasks = {one["title"]: one["work"] for one in report["tasks"]}
    roles = {one["role"]: one["work"] for one in report["roles"]}
    for figure in ("waited", "worked"):
        for task, role in ROLES.items():
            if log[figure, task] or task in tasks:
                assert_measures(tasks[task][figure], log[figure, task])
                shared = [one for t in ROLES if ROLES[t] == role for one in log[figure, t]]
                assert_measures(roles[role][figure], shared)
    listed, asked = [], asked | {"limit": 3, "cursor": ""}
    while asked["cursor"] is not None:
        page = await call(town, "GET", "/reports/cases", params=asked)
        listed += [(one["id"], one["seconds"]) for one in page["items"]]
        asked["cursor"] = page["next_cursor"]
    assert sorted(listed) == sorted(log["completed"])
    return log


def forget(connection, tenant_id):
    for table in (report_index.report_facts, report_index.report_totals):
        connection.execute(delete(table).filter_by(tenant_id=tenant_id))
    for table in (report_index.report_entries, search_index.search_marks):
        connection.execute(delete(table).filter_by(tenant_id=tenant_id))


@pytest.mark.parametrize("seed", [1])
async def test_the_figures_equal_those_of_the_exported_log(any_town, seed, monkeypatch):
    town, chance, clock = any_town, random.Random(seed), [int(time() - 200 * 86400) * 1000]
    monkeypatch.setattr("marina_engine.cases.now_ms", lambda: clock[0])
    monkeypatch.setattr(report_index, "_STEPS_AT_ONCE", 7)
    await town.upload(checks())
    begin = clock[0]
    await run_at_random(town, chance, clock)

    def day(share):
        return datetime.fromtimestamp((begin + share * (clock[0] - begin)) / 1000).date()

    for zone in ("Asia/Kathmandu", "Pacific/Pago_Pago", "Europe/Amsterdam"):
        await assert_equals_the_log(town, zone, *map(day, sorted(chance.random() for _ in "ab")))
    whole = ("UTC", day(-1), day(2))
    log = await assert_equals_the_log(town, *whole)
    assert len(log["completed"]) > len(log["late"]) > 0 and log["cancelled"] and log["open"]

    await call(town, "DELETE", f"/cases/{log['completed'][0][0]}")
    after = await assert_equals_the_log(town, *whole)
    assert len(after["completed"]) == len(log["completed"]) - 1
    await town.fleet.database.write(forget, town.added.id)  # as an upgrade or a restore leaves it
    assert await assert_equals_the_log(town, *whole) == after


async def test_of_tallies_that_overlap_only_one_is_stored(any_town):
    town, database, facts = any_town, any_town.fleet.database, report_index.report_facts
    await town.upload(checks("3.0"))
    number = int(await launch(town, "P2D"))
    await counted(town)
    entry = delete(report_index.report_entries).filter_by(tenant_id=town.added.id, number=number)
    await database.write(lambda connection: connection.execute(entry).close())

    async def stored(*ranges):
        def tally(after, last):
            own = [Fact(number, n, "test", "", 0, 0) for n in range(after + 1, last + 1)]
            return {town.added.id: [Tally(number, after, last, facts=own[-3:])]}

        write = report_index.write_tallies
        done = await asyncio.gather(*(database.write(write, tally(*one)) for one in ranges))
        return sum(map(len, done))

    assert await stored((100, 103)) == 0  # it would leave a gap
    assert await stored(*[(-1, 100)] * 4) == 1
    assert await stored(*[(100, 103)] * 4, (99, 104)) == 1
    query = select(facts.c.sequence).filter_by(tenant_id=town.added.id, kind="test")
    assert sorted(await database.read(lambda c: c.scalars(query).all())) == [*range(98, 104)]
