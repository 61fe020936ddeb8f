"""Throughput of batched leases, and how soon a waiting worker gets a new item.

    python -m benchmarks.leases --url http://127.0.0.1:8080 --key "$MARINA_API_KEY"

Give it a tenant of its own. Each case has ten tasks in a row, and its launch is part of the time.
"""

import argparse
import asyncio
from statistics import median, quantiles
from time import perf_counter
from urllib.parse import urlsplit

import msgspec
import uvloop

from marina_router.outbound.connection import Connection
from testbed.models import model, net, task

TASKS = [f"Step{number}" for number in range(10)]
MODEL = model(
    net(
        "Leases",
        " > ".join(["start", *TASKS, "end"]),
        *(task(name, reads="count", writes="count") for name in TASKS),
        inputs={"count": "long"},
    )
)
NEW_CASE = {"data": {"count": 0}}


class Caller:
    """One connection, with as little work of its own as can be: it shares the server's cores."""

    def __init__(self, url, key):
        self.address, self.key = (urlsplit(url).hostname, urlsplit(url).port), key
        self.connection = None
        self.headers = ""  # further ones, each with its line end

    async def post(self, path, body, tolerated=0):
        if not (self.connection and self.connection.usable):
            loop = asyncio.get_running_loop()
            _, self.connection = await loop.create_connection(Connection, *self.address)
        content = body if isinstance(body, bytes) else msgspec.json.encode(body)
        head = (
            f"POST /api/v1{path} HTTP/1.1\r\nHost: marina\r\nAuthorization: Bearer {self.key}\r\n"
            f"{self.headers}Content-Length: {len(content)}\r\n\r\n"
        )
        reply = await self.connection.exchange(head.encode() + content, 1 << 30)
        answer = msgspec.json.decode(reply.body)
        if (reply.status >= 300 and reply.status != tolerated) or answer.get("failed"):
            raise RuntimeError(f"{path}: {reply.body[:500].decode()}")
        return answer

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        if self.connection:
            self.connection.close()

    async def lease(self, **poll):
        return (await self.post("/leases", {"specification": "Leases", **poll}))["items"]


async def upload(url, key):
    async with Caller(url, key) as caller:
        await caller.post("/specifications", MODEL.encode(), tolerated=409)


async def tasks_per_second(url, key, cases=2000, workers=4, batch=200):
    unlaunched, left, done = cases, cases * len(TASKS), asyncio.Event()

    async def work():
        nonlocal unlaunched, left
        async with Caller(url, key) as caller:
            new = batch
            while True:
                if new := min(new, unlaunched):
                    unlaunched -= new
                    launch = {"specification": "Leases", "cases": [NEW_CASE] * new}
                    await caller.post("/cases/batch/launch", launch)
                leases = await caller.lease(tasks=TASKS, limit=batch, wait_seconds=5)
                results = [
                    {"id": lease["id"], "data": {"count": lease["item"]["data"]["count"] + 1}}
                    for lease in leases
                ]
                await caller.post("/leases/batch/complete", {"leases": results})
                new = sum(lease["item"]["task"] == TASKS[-1] for lease in leases)
                left -= len(leases)
                if not left:
                    done.set()

    started = perf_counter()
    async with asyncio.TaskGroup() as group:
        running = [group.create_task(work()) for _ in range(workers)]
        await done.wait()
        seconds = perf_counter() - started
        for worker in running:
            worker.cancel()
    return cases * len(TASKS) / seconds


async def wake_up_milliseconds(url, key, samples=200):
    """From sending a launch until a waiting worker holds its item: two durable commits."""
    found = []
    async with Caller(url, key) as worker, Caller(url, key) as launcher:
        for _ in range(samples):
            poll = asyncio.create_task(worker.lease(tasks=TASKS[:1], wait_seconds=30))
            await asyncio.sleep(0.02)
            started = perf_counter()
            launch = {"specification": "Leases", **NEW_CASE}
            launching = asyncio.create_task(launcher.post("/cases", launch))
            [lease] = await poll
            found.append((perf_counter() - started) * 1000)
            await launching
            await launcher.post(f"/cases/{lease['item']['case']}/cancel", b"")
    return found


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", required=True)
    parser.add_argument("--key", required=True)
    for name, default in (("cases", 4000), ("workers", 4), ("batch", 200), ("samples", 200)):
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    await upload(given.url, given.key)
    waits = await wake_up_milliseconds(given.url, given.key, given.samples)
    print(f"wake-up: median {median(waits):.1f} ms, p90 {quantiles(waits, n=10)[-1]:.1f} ms")
    rate = await tasks_per_second(given.url, given.key, given.cases, given.workers, given.batch)
    print(f"batched leases and completions: {rate:,.0f} tasks/s")


if __name__ == "__main__":
    uvloop.run(main())
