import asyncio
import importlib
import os
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest

from marina.core.refusals import Cause, Fault, Refusal
from marina.runtime.sandbox import Sandbox, blocking_offload
from marina.runtime.sandbox.pool import BLOATED_BYTES
from testbed.corpus import ROOT
from testbed.fleet import eventually
from tests.sandbox import jobs


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_one_helper_starts_with_the_first_job_and_ends_with_the_sandbox():
    sandbox = Sandbox()
    assert await sandbox.step(lambda step_context: step_context.now, 7, tenant=1) == 7
    assert sandbox.pids == []
    # Starting takes longer than this limit.
    pids = {await sandbox.run(os.getpid, tenant=1, seconds=0.05) for _ in range(20)}
    assert pids == set(sandbox.pids) and len(pids) == 1
    await sandbox.close()
    assert not psutil.pid_exists(pids.pop())
    with pytest.raises(Refusal, match="stopping"):
        await sandbox.run(os.getpid, tenant=1)


async def test_results_refusals_and_failures_come_back_from_a_helper(sandbox, caplog):
    assert await sandbox.run(str.upper, "é" * 3_000_000, tenant=1) == "É" * 3_000_000
    with pytest.raises(Refusal) as refused:
        await sandbox.run(jobs.refuse, tenant=1)
    assert (refused.value.cause, refused.value.faults) == (
        Cause.CONFLICT,
        (Fault("No.", "a/b", 3),),
    )
    with pytest.raises(Refusal, match="could not process") as refused:
        await sandbox.run(jobs.fail, tenant=1)
    assert "an inner detail" in caplog.text and "inner" not in refused.value.message
    many = (sandbox.run(abs, -n, tenant=n % 7) for n in range(300))
    assert await asyncio.gather(*many) == list(range(300))


async def test_a_helper_inherits_no_environment_and_no_socket(sandbox, monkeypatch):
    monkeypatch.setenv("MARINA_EXAMPLE", "private")
    with socket.socket() as listener:
        listener.set_inheritable(True)
        environment, sockets = await sandbox.run(jobs.surroundings, tenant=1)
    assert environment == {"TZ": "UTC"}
    assert sockets == []  # but for its own, which is its standard input


@pytest.mark.parametrize("job", [(jobs.spin,), (time.sleep, 600)])
async def test_a_job_is_killed_at_its_deadline(sandbox, job):
    pid = await sandbox.run(os.getpid, tenant=1)
    with pytest.raises(Refusal, match=r"time limit of 0\.1 s") as refused:
        await sandbox.run(*job, tenant=1, seconds=0.1)
    assert refused.value.cause is Cause.LIMIT
    await eventually(lambda: is_gone(pid))


@pytest.mark.parametrize("megabytes", [600, 4000])
async def test_a_job_is_stopped_at_the_memory_limit(sandbox, megabytes):
    with pytest.raises(Refusal, match="memory limit"):
        await sandbox.run(jobs.keep, megabytes, tenant=1, seconds=60)


async def test_a_job_that_crashes_is_refused_and_the_next_one_runs(sandbox):
    with pytest.raises(Refusal, match="crashed"):
        await sandbox.run(os.abort, tenant=1)
    assert await sandbox.run(abs, -1, tenant=1) == 1


async def test_a_job_whose_helper_is_killed_from_outside_is_run_again(sandbox):
    os.kill(await sandbox.run(os.getpid, tenant=1), signal.SIGKILL)
    assert await sandbox.run(abs, -1, tenant=1) == 1


async def test_a_helper_that_cannot_start_gives_a_refusal(sandbox, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    with pytest.raises(Refusal) as refused:
        await sandbox.run(abs, -1, tenant=1)
    assert refused.value.cause is Cause.UNAVAILABLE


async def test_a_helper_that_has_grown_is_replaced(sandbox):
    worn = await sandbox.run(jobs.keep, BLOATED_BYTES >> 20, tenant=1, seconds=60)
    async with asyncio.timeout(60):
        while worn in sandbox.pids:
            await sandbox.run(time.sleep, 0.01, tenant=2)
    await eventually(lambda: is_gone(worn))


async def test_endless_jobs_drop_in_priority_and_leave_a_helper_for_others(sandbox, tmp_path):
    go = tmp_path / "go"
    endless = [
        asyncio.create_task(sandbox.run(jobs.wait_for, go, tenant=1, seconds=200)) for _ in range(9)
    ]

    def lowered():
        return [pid for pid in sandbox.pids if psutil.Process(pid).nice() > os.nice(0)]

    await eventually(lambda: len(lowered()) == 2)
    warm = set(sandbox.pids) - set(lowered())
    assert await sandbox.run(os.getpid, tenant=2) in warm
    assert len(lowered()) == 2 and not any(task.done() for task in endless)
    go.touch()
    priorities = await asyncio.gather(*endless)
    assert min(priorities[:2]) > os.nice(0) == priorities[-1]


async def test_a_pool_in_steady_use_keeps_a_spare_helper(sandbox):
    for number in range(50):
        await sandbox.run(abs, number, tenant=1)
    await eventually(lambda: len(sandbox.pids) == 2)


@pytest.mark.parametrize("culprit", [jobs.spin, os.abort])
async def test_jobs_that_were_sent_ahead_outlive_one_that_is_stopped(sandbox, culprit):
    while len(sandbox.pids) < 2:
        await asyncio.gather(*(sandbox.run(abs, 0, tenant=1) for _ in range(40)))
    while len(set(await asyncio.gather(*(sandbox.run(os.getpid, tenant=n) for n in (1, 2))))) < 2:
        await asyncio.sleep(0.02)
    calls = [(abs, -1), (abs, -2), (culprit,), (abs, -3), (abs, -4)]
    running = (sandbox.run(*call, tenant=1, seconds=0.4) for call in calls)
    *before, stopped, third, fourth = await asyncio.gather(*running, return_exceptions=True)
    assert [*before, third, fourth] == [1, 2, 3, 4]
    assert stopped.cause is Cause.LIMIT


async def test_tenants_take_turns(sandbox):
    finished = []

    async def job(tenant):
        await sandbox.run(abs, 0, tenant=tenant)
        finished.append(tenant)

    await asyncio.gather(*(job(1) for _ in range(200)), job(2))
    assert finished.index(2) < 100


@pytest.mark.skipif(sys.platform != "linux", reason="relies on Linux's parent-death signal")
async def test_a_busy_helper_dies_with_its_parent(tmp_path):
    marker = tmp_path / "pid"
    script = (
        "import sys, marina.runtime.sandbox as sandbox, tests.sandbox.jobs as jobs\n"
        "with sandbox.blocking_offload(200) as offload: offload(jobs.spin, sys.argv[1])"
    )
    with subprocess.Popen([sys.executable, "-c", script, marker], cwd=ROOT) as parent:
        try:
            await eventually(lambda: marker.exists() and marker.read_text())
        finally:
            parent.kill()
    await eventually(lambda: is_gone(int(marker.read_text())))


def test_the_command_line_gets_the_same_limits():
    with blocking_offload(0.1) as offload:
        with pytest.raises(Refusal, match="time limit"):
            offload(jobs.spin)
        pid = offload(os.getpid)
    assert not psutil.pid_exists(pid)


async def test_importing_a_jobs_module_does_not_count_against_the_job(tmp_path, monkeypatch):
    (tmp_path / "slow_to_import.py").write_text(
        "import time\nwhile time.process_time() < 1.5: pass\ndef job(): return 1\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    job = importlib.import_module("slow_to_import").job
    sandbox = Sandbox()
    try:
        assert await sandbox.run(job, tenant=1, seconds=0.3) == 1
    finally:
        await sandbox.close()
