"""How long 10,000 cases take to move to another version, while workers complete their tasks."""

import asyncio
from time import perf_counter

from benchmarks.leases import NEW_CASE, Caller
from testbed.models import model, net, task

_CASES, _BATCH, _WORKERS = 10_000, 1000, 4
_TASKS = [f"Step{number}" for number in range(10)]


def _version(version, tasks, **variables):
    steps = (task(name, reads="count", writes="count") for name in tasks)
    flows = " > ".join(["start", *tasks, "end"])
    root = net("Moving", flows, *steps, inputs={"count": "long"}, locals=variables)
    return model(root, version=version).encode()


async def _work(url, key, stop):
    """Gives how many tasks it has done. No case gets to its end."""
    done = 0
    async with Caller(url, key) as caller:
        while not stop.is_set():
            poll = {"specification": "Moving", "tasks": _TASKS[:-1], "limit": 20}
            leases = (await caller.post("/leases", poll))["items"]
            results = [{"id": lease["id"], "data": {"count": 1}} for lease in leases]
            await caller.post("/leases/batch/complete", {"leases": results})
            done += len(leases)
    return done


async def migration(site, report):
    """Any refused call, of a worker or of a move, ends the benchmark with an error."""
    key, stop, cases = (await site.tenant())["api_key"], asyncio.Event(), []
    async with Caller(site.url, key) as caller:
        await caller.post("/specifications", _version("0.1", _TASKS))
        for _ in range(_CASES // _BATCH):
            launch = {"specification": "Moving", "cases": [NEW_CASE] * _BATCH}
            launched = await caller.post("/cases/batch/launch", launch)
            cases += [one["id"] for one in launched["results"]]
        await caller.post("/specifications", _version("0.2", [*_TASKS, "Added"], zone="string"))
    # Cases that have waited for months are in no engine's memory.
    await asyncio.to_thread(site.marina.stop)
    await asyncio.to_thread(site.marina.start)
    async with Caller(site.url, key) as caller, asyncio.TaskGroup() as group:
        workers = [group.create_task(_work(site.url, key, stop)) for _ in range(_WORKERS)]
        started = perf_counter()
        for first in range(0, _CASES, _BATCH):
            move = {"ids": cases[first : first + _BATCH], "data": {"zone": "North"}}
            await caller.post("/cases/batch/migrate", move)
        seconds = perf_counter() - started
        stop.set()
    done = sum(worker.result() for worker in workers)
    report.row(
        f"{_CASES:,} cases move to another version, while {_WORKERS} workers do their tasks",
        f"{seconds:.1f} s; {done:,} tasks meanwhile, no failed call",
    )
