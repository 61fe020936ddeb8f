"""`Worker`, `Client` and `AsyncClient` with their defaults, and what an idempotency key costs.

They take turns with DBOS on one PostgreSQL. A case has ten tasks in a row, each with three inputs
and one output. Launches are part of the time, and only finished cases count.
"""

import asyncio
import gc
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from threading import Semaphore
from time import monotonic

import asyncpg

from benchmarks.headline import dbos_peer
from benchmarks.leases import Caller
from benchmarks.site import open_site
from marina import AsyncClient, Client, Worker
from marina.client import NewCase
from testbed.models import model, net, task

TASKS = [f"Step{number}" for number in range(10)]
MODEL = model(
    net(
        "Row",
        " > ".join(["start", *TASKS, "end"]),
        *(task(name, reads="name city count", writes="count") for name in TASKS),
        inputs={"name": "string", "city": "string", "count": "long"},
    )
)
DATA = {"name": "Ada", "city": "Ede", "count": 0}
_THREADS, _COROUTINES = 8, 32
_LAUNCHES, _BATCHES_OPEN = 100, 5  # a worker has a backlog of up to 500 cases
_ROUNDS, _SECONDS = 3, 2.5
_DBOS = "DBOS, ten empty steps"
_KEYED, _UNKEYED = "Bare HTTP with an idempotency key", "Bare HTTP without a key"


def with_worker(url, key, until):
    ended, batches = Semaphore(0), 0

    def step(job):
        if job.item.task == TASKS[-1]:
            ended.release()
        return {"count": job.data["count"] + 1}

    def wait_for_batch():
        for _ in range(_LAUNCHES):
            if not ended.acquire(timeout=60):
                raise TimeoutError("The worker has stopped working.")

    with Client(url, key) as client:
        worker = Worker(client)
        for name in TASKS:
            worker.task(name)(step)
        with worker:  # it ends when its last results are committed
            while monotonic() < until:
                if batches >= _BATCHES_OPEN:
                    wait_for_batch()
                client.cases.launch_many("Row", [NewCase(DATA)] * _LAUNCHES)
                batches += 1
            for _ in range(min(batches, _BATCHES_OPEN)):
                wait_for_batch()
    return batches * _LAUNCHES


def with_client(url, key, until, threads=_THREADS):
    def work(_):
        cases = 0
        while monotonic() < until:
            case = client.cases.launch("Row", DATA).id
            for count, name in enumerate(TASKS):
                client.items.complete(f"{case}:{name}", {"count": count})
            cases += 1
        return cases

    with Client(url, key) as client, ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(work, range(threads)))


async def with_async_client(url, key, until):
    async def work():
        cases = 0
        while monotonic() < until:
            case = (await client.cases.launch("Row", DATA)).id
            for count, name in enumerate(TASKS):
                await client.items.complete(f"{case}:{name}", {"count": count})
            cases += 1
        return cases

    async with AsyncClient(url, key) as client:
        return sum(await asyncio.gather(*(work() for _ in range(_COROUTINES))))


async def with_bare_http(url, key, until, keyed):
    """The same calls without the client, which cannot leave the key out."""

    async def work(name):
        async def post(path, body):
            caller.headers = f"Idempotency-Key: {name}-{monotonic()}\r\n" if keyed else ""
            return await caller.post(path, body)

        cases = 0
        async with Caller(url, key) as caller:
            while monotonic() < until:
                case = (await post("/cases", {"specification": "Row", "data": DATA}))["id"]
                for count, step in enumerate(TASKS):
                    await post(f"/items/{case}:{step}/complete", {"data": {"count": count}})
                cases += 1
        return cases

    return sum(await asyncio.gather(*map(work, range(_THREADS))))


# Each works until a given time, and returns the number of cases that it has finished.
CONTESTANTS = {
    "Worker, plain functions": with_worker,
    f"Client, {_THREADS} threads": with_client,
    "Client, one thread": lambda *given: with_client(*given, threads=1),
    f"AsyncClient, {_COROUTINES} tasks": lambda *given: asyncio.run(with_async_client(*given)),
    _KEYED: lambda *given: asyncio.run(with_bare_http(*given, keyed=True)),
    _UNKEYED: lambda *given: asyncio.run(with_bare_http(*given, keyed=False)),
}


async def _database_times(url):
    """Measures the round trip and the commit that the run really has."""

    async def milliseconds(statement):
        times = []
        for _ in range(21):
            started = monotonic()
            await connection.execute(statement)
            times.append(1000 * (monotonic() - started))
        return median(times)

    connection = await asyncpg.connect(url)
    await connection.execute("CREATE TABLE probe ()")
    trip, commit = await milliseconds("SELECT"), await milliseconds("INSERT INTO probe SELECT")
    await connection.close()
    return f"{trip:.2f} ms a round trip, {commit:.2f} ms with a commit"


async def _compare(server, seconds):
    rates, spent, tasks = defaultdict(list), defaultdict(Counter), Counter()
    async with open_site(server, seconds) as site, dbos_peer(server, seconds) as (threads, dbos):
        rows = {"The database": await _database_times(server.new_database())}
        key = (await site.tenant())["api_key"]
        with Client(site.url, key) as client:
            client.specifications.upload(MODEL.encode())
        await asyncio.to_thread(with_client, site.url, key, monotonic() + 1)
        order = list(CONTESTANTS)
        for _ in range(_ROUNDS):
            rates[_DBOS].append(await dbos())
            order[-2:] = reversed(order[-2:])  # the first may meet indexing that is left over
            for title in order:
                contestant = CONTESTANTS[title]
                before, started = site.cpu_seconds(), monotonic()
                cases = await asyncio.to_thread(contestant, site.url, key, started + seconds)
                rates[title].append(cases * len(TASKS) / (monotonic() - started))
                spent[title] += site.cpu_seconds() - before
                tasks[title] += cases * len(TASKS)

    def ratio(title, other):
        return median(
            ours / theirs for ours, theirs in zip(rates[title], rates[other], strict=True)
        )

    rows[_DBOS] = f"{median(rates[_DBOS]):,.0f} steps/s, {threads} threads"
    for title in CONTESTANTS:
        costs = (f"{part} {1e6 * cpu / tasks[title]:.0f}" for part, cpu in spent[title].items())
        rate = f"{median(rates[title]):,.0f} tasks/s, {ratio(title, _DBOS):.2f} times DBOS"
        rows[title] = f"{rate}; CPU in µs a task: {', '.join(costs)}"
    rows["An idempotency key costs"] = f"{ratio(_UNKEYED, _KEYED) - 1:+.0%} in time"
    return rows


def measure(server):
    before = gc.get_threshold()
    gc.set_threshold(700)  # as in a user's program
    try:
        return asyncio.run(_compare(server, _SECONDS))
    finally:
        gc.set_threshold(*before)
