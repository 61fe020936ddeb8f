"""Jobs on all the cases that a search finds."""

import asyncio

import pytest
from sqlalchemy import text

from marina.core.refusals import Cause, Refusal
from marina.store import bulk_jobs
from marina_router.services.bulk import actions, jobs, runner
from tests.rest.test_case_changes import MOVE, registered

pytestmark = pytest.mark.asyncio(loop_scope="module")

PERMITS = {"specification": "Permit"}


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(runner, "BATCH", 4)
    monkeypatch.setattr(runner, "_POLL_SECONDS", 0.05)
    monkeypatch.setattr(jobs, "_ROWS_AT_ONCE", 3)


async def start(api, action, search=None, **options):
    job = await api.post("/bulk-jobs", {"action": action, "search": search or {}, **options}, 201)
    if job["state"] == "proposed":
        await api.post(f"/bulk-jobs/{job['id']}/confirm")
    return job["id"]


async def results(api, job, state="finished"):
    ended = await api.get(f"/bulk-jobs/{job}", wait_seconds=60)
    found = await api.all(f"/bulk-jobs/{job}/results", limit=3)
    outcomes = [one["outcome"] for one in found]
    assert (ended["state"], ended["total"]) == (state, len(found))
    assert all(ended[name] == outcomes.count(name) for name in ("done", "skipped", "failed"))
    return {one["case"]: one["outcome"] for one in found}


async def run(api, action, search=None, **options):
    return await results(api, await start(api, action, search, **options))


async def repairs(api, case):
    return sum(one["type"] == "case.repaired" for one in await api.all(f"/cases/{case}/history"))


async def test_cases_are_suspended_resumed_moved_cancelled_and_erased(any_api):
    api = any_api
    cases, other = await registered(api, 6), (await api.launch())["id"]
    early = (await api.launch("Permit", {}, version="0.1"))["id"]
    all_done = dict.fromkeys([*cases, early], "done")
    await api.post(f"/cases/{early}/suspend")
    assert await run(api, "suspend", PERMITS) == all_done | {early: "skipped"}
    assert await run(api, "resume", {"state": ["suspended"]}) == all_done
    move = MOVE | {"data": {"zone": "North"}}
    assert await run(api, "migrate", PERMITS, **move, dry_run=True) == all_done | {early: "failed"}
    assert await api.all("/cases", **PERMITS, version="0.2") == []
    assert await run(api, "migrate", PERMITS, **move) == all_done | {early: "failed"}
    assert len(await api.all("/cases", **PERMITS, version="0.2")) == 6
    assert await run(api, "cancel", PERMITS, reason="Repealed") == all_done
    assert await run(api, "erase") == all_done | {other: "failed"}
    assert [one["id"] for one in await api.all("/cases")] == [other]
    assert len(await api.all("/erasures", limit=2)) == len(await api.all("/bulk-jobs")) + 1 == 7


async def test_the_incidents_of_the_cases_are_retried(api):
    [one] = await api.launch_many(1)
    [lease] = await api.lease("Check")
    [two] = await api.launch_many(1)
    await api.post(f"/leases/{lease['id']}/fail", {"reason": "broken", "retries": 0})
    assert await run(api, "retry") == {one: "done", two: "skipped"}
    assert await api.all("/incidents") == []


async def test_a_destructive_job_waits_and_touches_only_the_cases_that_it_has_counted(any_api):
    api = any_api
    counted = await api.launch_many(2)
    asked = {"action": "cancel", "search": {"state": ["open"]}}
    job = await api.post("/bulk-jobs", asked, key="once")
    assert (job["state"], job["total"]) == ("proposed", 2)
    assert await api.post("/bulk-jobs", asked, key="once", via=1) == job
    later = (await api.launch())["id"]
    assert len(await api.all("/cases", state="open")) == 3
    await api.post(f"/bulk-jobs/{job['id']}/confirm")
    assert await results(api, job["id"]) == dict.fromkeys(counted, "done")

    stale, discarded = [(await api.post("/bulk-jobs", asked))["id"] for _ in range(2)]
    await api.post(f"/bulk-jobs/{discarded}/cancel")
    await age(api, bulk_jobs.PROPOSAL_MS + 1000)
    for one in (stale, discarded):
        await api.post(f"/bulk-jobs/{one}/confirm", status=409)
    assert (await api.get(f"/cases/{later}"))["state"] == "running"
    for _ in range(2):  # first the proposal ends, and a month later it goes
        while await api.fleet.database.write(bulk_jobs.expire_jobs, 1):
            pass
        await age(api, bulk_jobs.KEPT_MS + 1000)
    assert [one["id"] for one in await api.all("/bulk-jobs")] == [discarded]


async def age(api, milliseconds):
    older = f"created_at = created_at - {milliseconds}, ended_at = ended_at - {milliseconds}"
    older += " * CAST(ended_at > 0 AS integer)"
    statement = text(f"UPDATE bulk_jobs SET {older} WHERE tenant_id = {api.tenant.id}")
    await api.fleet.database.write(lambda connection: connection.execute(statement))


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"action": "erase", "dry_run": True}, "takes no dry_run"),
        ({"action": "erase", "search": {"status": "open"}}, "status"),
        ({"action": "repair"}, "Name a task"),
        ({"action": "reassign", "from_person": "nobody"}, "no person nobody"),
        ({"action": "migrate"}, "2 specifications"),
        ({"action": "cancel", "search": {"specification": "Permt"}}, "No specification Permt"),
        (
            {"action": "migrate", "search": PERMITS, "tasks": {"Chek": "Assess"}},
            "has no task Chek. Did you mean Check?",
        ),
    ],
)
async def test_a_job_that_cannot_work_is_refused_with_the_cause(api, asked, cause):
    await registered(api)
    await api.launch()
    assert cause in str(await api.post("/bulk-jobs", {"search": {}} | asked, 422))
    assert await api.all("/bulk-jobs") == []


async def test_a_search_that_finds_too_many_is_refused(api, monkeypatch):
    monkeypatch.setattr(jobs, "MOST_CASES", 4)
    await api.launch_many(5)
    await api.post("/bulk-jobs", {"action": "suspend", "search": {}}, 413)


def interrupt(monkeypatch, case, then):
    """Calls `then` once, when this case is repaired and the job has not yet recorded that."""
    repair, reached = actions.ACTIONS["repair"], asyncio.Event()

    async def interrupted(target):
        result = await repair(target)
        if str(target.row.number) == case and not reached.is_set():
            reached.set()
            await then()
        return result

    monkeypatch.setitem(actions.ACTIONS, "repair", interrupted)
    return reached


AGAIN = {"cancel": ["Check"], "enable": ["Check"], "reason": "Do it again"}


async def test_a_job_acts_once_on_each_case_although_everything_restarts(any_api, monkeypatch):
    api = any_api
    cases = await registered(api, 10)
    reached = interrupt(monkeypatch, cases[5], asyncio.Event().wait)
    job = await start(api, "repair", PERMITS, **AGAIN)
    await reached.wait()
    await api.fleet.restart()
    assert await results(api, job) == dict.fromkeys(cases, "done")
    assert [await repairs(api, case) for case in cases] == [1] * 10


async def test_a_case_whose_answer_is_lost_is_not_changed_twice(api, monkeypatch):
    async def lose():
        raise Refusal(Cause.UNAVAILABLE, "The engine is away.")

    cases = await registered(api, 6)
    interrupt(monkeypatch, cases[1], lose)
    assert await run(api, "repair", PERMITS, **AGAIN) == dict.fromkeys(cases, "done")
    assert [await repairs(api, case) for case in cases] == [1] * 6


async def test_a_cancelled_job_tells_exactly_which_cases_it_has_changed(api, monkeypatch):
    cases, go_on = await registered(api, 10), asyncio.Event()
    reached = interrupt(monkeypatch, cases[1], go_on.wait)
    job, queued = [await start(api, "repair", PERMITS, **AGAIN) for _ in range(2)]
    await reached.wait()
    assert (await api.post(f"/bulk-jobs/{queued}/cancel"))["state"] == "cancelled"
    assert (await api.post(f"/bulk-jobs/{job}/cancel"))["state"] == "cancelling"
    go_on.set()
    found = await results(api, job, "cancelled")
    assert list(found.values()) == ["done"] * 4 + ["pending"] * 6
    assert all([await repairs(api, case) == (found[case] == "done") for case in cases])
