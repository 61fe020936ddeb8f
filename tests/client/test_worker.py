import asyncio
import contextlib
import os
import random
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from decimal import Decimal

import pytest

from marina import TaskFailed, Worker
from marina.client import NewCase, Unauthenticated, slots
from marina.core import commands
from marina.core.views import Reply
from marina.store.overview import set_tenant_state
from marina.store.tenants import TenantState
from marina_router.services import cases
from testbed.corpus import ROOT
from testbed.deployment import wait_for
from tests.client.background import REQUEST
from tests.kernel.driver import ADMIN

PROGRAM = """
import asyncio, sys, time
from marina import Worker

pause, grace, lease = map(float, sys.argv[1:])
worker = Worker(concurrency=4, lease_seconds=lease, grace_seconds=grace)

@worker.task("Check")
def check(job):
    print(job.item.id, flush=True)
    time.sleep(pause)
    return {"complete": True}

@worker.task("Approve")
async def approve(job):
    print(job.item.id, flush=True)
    await asyncio.sleep(pause)
    return {"approved": True}

worker.run()
"""


@contextlib.contextmanager
def worker_process(client, pause, grace=60, lease=60):
    settings = {"MARINA_URL": client.settings.url, "MARINA_API_KEY": client.settings.api_key}
    command = [sys.executable, "-c", PROGRAM, str(pause), str(grace), str(lease)]
    options = {"cwd": ROOT, "env": os.environ | settings, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def launch(client, count=1):
    return [one.id for one in client.cases.launch_many("hello", [NewCase(REQUEST)] * count)]


def work(client, case):
    return [(item.task, item.status) for item in client.items.search(case=case)]


def test_killed_workers_and_lost_replies_leave_every_item_completed_once(client, remote, network):
    cases, chance = launch(client, 30), random.Random(1)
    network.loss = 0.2
    for _ in range(3):  # fewer than the expiries that make an incident
        with worker_process(remote, pause=0.05, lease=1.5) as doomed:
            for _ in range(chance.randrange(1, 9)):
                doomed.stdout.readline()
    with worker_process(remote, pause=0.01):
        assert {client.cases.wait(case, 120).state for case in cases} == {"completed"}

    events = [event for case in cases for event in client.cases.history(case) if event.item]
    changes = [(e.case, e.item.task, e.item.status) for e in events if e.type == "item.changed"]
    completed = Counter((case, task) for case, task, status in changes if status == "complete")
    assert completed == {(case, task): 1 for case in cases for task in ("Check", "Approve")}
    assert sum(status == "executing" for *_, status in changes) > 60 and network.lost


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_lets_running_work_finish_and_takes_no_more(client, number):
    [case] = launch(client)
    with worker_process(client, pause=1) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait(60) == 0
    assert work(client, case) == [("Approve", "enabled")]


def test_work_that_outlasts_the_grace_is_handed_back(client):
    [case] = launch(client)
    with worker_process(client, pause=1000, grace=0.1) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(60) == 0
    [lease] = client.leases.take("Check")
    assert (lease.item.case, lease.item.failures) == (case, 0)


def test_a_lease_is_extended_for_as_long_as_its_function_runs(client):
    [case], worker, calls = launch(client), Worker(client, lease_seconds=2), []

    @worker.task("Check")
    def check(job):
        calls.append(job)
        wait_for(lambda: time.time() > job.item.held_until.timestamp() + 0.3)
        return {"complete": True}

    with worker:
        wait_for(lambda: work(client, case) == [("Approve", "enabled")])
    assert len(calls) == 1


def test_items_run_side_by_side_up_to_the_concurrency_and_travel_in_batches(
    client, remote, network
):
    launch(client, 40)
    worker, all_there, running, counts = Worker(remote, concurrency=20), threading.Event(), [], []

    @worker.task("Check")
    def check(job):
        running.append(job)
        counts.append(len(running))
        if len(running) == 20:
            all_there.set()
        assert all_there.wait(60)
        running.remove(job)
        return {"complete": True}

    with worker:
        wait_for(lambda: len(list(client.items.search(task="Approve"))) == 40)
    assert (max(counts), len(counts)) == (20, 40) and len(network.requests) < 40


def raising(error):
    def function(_):
        raise error

    return function


async def dawdling(_):
    await asyncio.sleep(1000)


@pytest.mark.parametrize(
    ("function", "failures", "reason"),
    [
        (raising(KeyError("town")), 3, "KeyError: 'town'"),
        (raising(SystemExit(1)), 3, "SystemExit"),
        (raising(TaskFailed("No use.", retry=False)), 1, "No use."),
        (lambda _: {"complete": "perhaps"}, 3, "<complete>"),
        (lambda _: {"complete": Decimal("NaN")}, 3, "NaN"),
        (lambda _: True, 3, "not bool"),
        (dawdling, 3, "took over"),
    ],
)
def test_failures_are_retried_and_end_in_an_incident(client, function, failures, reason):
    [case], worker = launch(client), Worker(client)
    timeout = 0.05 if function is dawdling else None
    worker.task("Check", retries=2, backoff_seconds=0.01, timeout_seconds=timeout)(function)
    with worker:
        [incident] = wait_for(lambda: list(client.incidents.list(case)))
    assert reason in incident.message
    assert sum(event.type == "item.failed" for event in client.cases.history(case)) == failures


@pytest.mark.parametrize("stops", [False, True])
def test_items_fetched_ahead_go_back_when_functions_turn_slow(client, monkeypatch, stops):
    monkeypatch.setattr(slots, "_AHEAD_SECONDS", 10_000)  # so the first counts as quick anywhere
    launch(client, 6)
    worker, calls, may_end = Worker(client, concurrency=1), [], threading.Event()

    @worker.task("Check")
    def check(job):
        calls.append(job.item.id)
        if len(calls) == 2:
            monkeypatch.undo()
            may_end.wait(60)
        return {"complete": True}

    with worker:
        wait_for(lambda: len(calls) == 2)
        if stops:
            worker.stop()
        taken = []
        wait_for(lambda: taken.extend(client.leases.take("Check", limit=6)) or len(taken) == 4)
        may_end.set()
    assert len(calls) == 2 and not any(lease.item.failures for lease in taken)
    history = client.cases.history(taken[0].item.case)
    changes = [event.item.status for event in history if event.type == "item.changed"]
    assert changes.count("executing") == 2


def test_a_function_is_told_when_its_case_is_cancelled(client):
    worker, told = Worker(client, lease_seconds=1), []

    @worker.task("Check")
    def check(job):
        client.cases.cancel(job.item.case)
        told.append(job.cancelled.wait(60))

    launch(client)
    with worker:
        assert wait_for(lambda: told) == [True]


def test_a_worker_outlives_an_outage_and_stops_when_its_key_is_revoked(client, network):
    key = client.keys.create("worker")
    worker = Worker(type(client)(network.url, key.key, retry_seconds=0), lease_seconds=1)
    worker.task("Check")(lambda _: {"complete": True})
    [case], network.loss = launch(client), 1
    with pytest.raises(Unauthenticated), worker:
        wait_for(lambda: network.lost)
        network.loss = 0
        wait_for(lambda: work(client, case) == [("Approve", "enabled")])
        client.keys.revoke(key.id)
        launch(client)
        wait_for(worker._background.done)


async def test_cancelling_it_in_ones_own_loop_lets_its_work_finish(client):
    [case], worker, begun = launch(client), Worker(client), asyncio.Event()

    @worker.task("Check")
    async def check(_):
        begun.set()
        await asyncio.sleep(0.2)
        return {"complete": True}

    serving = asyncio.create_task(worker.serve())
    await begun.wait()
    serving.cancel()
    await asyncio.wait([serving])
    assert serving.cancelled() and work(client, case) == [("Approve", "enabled")]


def test_a_worker_says_when_no_model_has_its_task(client, caplog):
    worker = Worker(client)
    worker.task("check")(lambda job: None)
    with worker:
        wait_for(lambda: "Did you mean Check?" in caplog.text)
    assert caplog.text.count("No task has the id check.") == 1


@pytest.mark.parametrize("what", ["case", "item", "tenant"])
def test_a_suspension_while_the_function_runs_loses_nothing(background, tenant, client, what):
    fleet, (case,) = background.fleet, launch(client)
    calls, may_end = [], threading.Event()
    worker = Worker(client, concurrency=2)

    @worker.task("Check")
    def check(job):
        calls.append(job.item.id)
        may_end.wait(60)
        return {"complete": True}

    async def set_state(state):
        await (await fleet.router.tenant(tenant.id, True)).change(set_tenant_state, state)

    def as_administrator(command):
        found = background.do(fleet.router.tenant(tenant.id, True))
        return background.do(cases.run(found, int(case), ADMIN, command, Reply)).reply

    def switch(suspended):
        if what == "tenant":
            background.do(set_state(TenantState.SUSPENDED if suspended else TenantState.ACTIVE))
        elif what == "case":
            as_administrator(commands.SuspendCase() if suspended else commands.ResumeCase())
        else:
            as_administrator(
                (commands.SuspendItem if suspended else commands.ResumeItem)(".1:Check")
            )

    def is_kept():
        return not as_administrator(commands.ReadItems(".1:Check")).items[0].held_until

    thread = threading.Thread(target=worker.run, daemon=True)
    thread.start()
    try:
        wait_for(lambda: calls)
        switch(suspended=True)
        may_end.set()
        wait_for(is_kept)
        switch(suspended=False)
        wait_for(lambda: [item.task for item in client.items.search(case=case)] == ["Approve"])
        assert len(calls) == 1
        assert "item.failed" not in {event.type for event in client.cases.history(case)}
        launch(client)
        wait_for(lambda: len(calls) == 2)
    finally:
        may_end.set()
        worker.stop()
        thread.join()
