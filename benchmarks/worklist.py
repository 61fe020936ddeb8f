"""The built-in worklist: a burst of allocations, and what a task costs through the portal."""

import asyncio
from statistics import median
from time import monotonic

from sqlalchemy import func, select

from benchmarks.leases import Caller
from marina.store.tables import items
from testbed.models import model, net, offer, task
from testbed.town import PASSWORD, Visitor

_BURST, _BATCH, _CLERKS = 4000, 200, 20
_VISITED_TASKS = 100


def _one_task(name, resourcing):
    only = task("Judge", reads="note", writes="note", resourcing=resourcing)
    root = net(name, "start > Judge > end", only, locals={"note": "string=None yet"})
    return model(root, uri=name).encode()


async def _staffed_tenant(site):
    tenant = await site.tenant()
    people = [{"login": f"clerk{n}", "roles": ["Clerk"]} for n in range(_CLERKS)]
    people.append({"login": "lawyer", "roles": ["Lawyer"], "password": PASSWORD})
    async with Caller(site.url, tenant["api_key"]) as caller:
        await caller.post("/people", {"items": people})
        in_turn = offer("Clerk", allocator="RoundRobinByTime")
        await caller.post("/specifications", _one_task("Allocated", in_turn))
        await caller.post("/specifications", _one_task("Offered", offer("Lawyer")))
    return tenant


async def _launch(site, tenant, name, count):
    async with Caller(site.url, tenant["api_key"]) as caller:
        for start in range(0, count, _BATCH):
            cases = [{}] * min(_BATCH, count - start)
            await caller.post("/cases/batch/launch", {"specification": name, "cases": cases})


async def allocations(site, report):
    """Launches are part of the time. Meanwhile another role is offered one item after another."""
    tenant = await _staffed_tenant(site)

    async def count_items(*where):
        query = select(func.count()).where(*where)  # this is the first tenant of its site
        return await site.database.read(lambda connection: connection.scalar(query))

    async def burst():
        started = monotonic()
        await _launch(site, tenant, "Allocated", _BURST)
        while await count_items(~items.c.free) < _BURST:
            await asyncio.sleep(0.02)
        return _BURST / (monotonic() - started)

    async def offer_seconds(count):
        started = monotonic()
        await _launch(site, tenant, "Offered", 1)
        seconds = monotonic() - started
        assert await count_items(items.c.free, items.c.offered) == count  # the launch writes it
        return seconds

    first = await offer_seconds(1)  # it opens connections and fills caches, with or without a burst
    before, allocating, waits = site.cpu_seconds(), asyncio.create_task(burst()), []
    while not allocating.done():
        waits.append(await offer_seconds(len(waits) + 2))
        await asyncio.sleep(0.1)
    cost = _cpu_ms(site.cpu_seconds() - before) / _BURST
    report.row("Round-robin allocations", f"{await allocating:,.0f} a second, {cost:.2f} ms of CPU")
    figures = f"{median(waits) * 1000:.0f} ms, {max(waits) * 1000:.0f} ms"
    report.row("Meanwhile, from a launch to another role's offer: median, slowest", figures)
    report.row("The same for a new deployment's first case, alone", f"{first * 1000:.0f} ms")


async def portal(site, report):
    """A task is the list, starting the item, its form, and completing it."""
    tenant = await _staffed_tenant(site)
    await _launch(site, tenant, "Offered", _VISITED_TASKS + 1)
    visitor = Visitor(f"{site.url}/portal/{tenant['name']}")
    async with visitor.http:
        await visitor.get("/login")
        await visitor.post("/login", login="lawyer", password=PASSWORD)
        await visitor.do((await visitor.offered())[0])
        before = site.cpu_seconds()
        for _ in range(_VISITED_TASKS):  # each ends on the list
            await visitor.do(visitor.listed("Offered to you")[0])
    cost = _cpu_ms(site.cpu_seconds() - before) / _VISITED_TASKS
    report.row("A task through the portal, pages included", f"{cost:.1f} ms of CPU")


def _cpu_ms(spent):
    return 1000 * (spent["router"] + spent["engine"] + spent["database"])
