"""Tasks a second through each interface."""

import contextlib
from statistics import median
from time import monotonic

from benchmarks import leases, workloads
from benchmarks.driver import Caller
from marina.core.commands import ReadItems
from marina.core.items import ENGINE
from marina.protocol.link import SECRET_PURPOSE, Link
from marina.protocol.messages import Apply
from marina.store.cases import locate_case
from marina.store.fleet import list_engines
from marina.store.secrets import Vault
from marina.store.tenants import find_tenant
from testbed.deployment import KEY


def rate_and_latency(run):
    return f"{run.rate:,.0f} tasks/s, p50 {run.ms(0.5):.1f} ms, p99 {run.ms(0.99):.0f} ms"


async def models(site, report):
    for make in workloads.OTHERS:
        script = await site.install(workload := make())
        best = await site.best(lambda script=script: script, site.seconds / 2)
        report.row(f"Model: {workload.name}", f"{best.rate:,.0f} tasks/s")
        report.point("rates", workload.name, best.rate)


async def clients(site, report):
    script = await site.install(workloads.permit())
    alone = await site.best(lambda: script, site.seconds / 2, clients=1)
    report.row("One client", rate_and_latency(alone))
    stock = await site.best(lambda: script, site.seconds / 2, stock=True)
    report.row("New connection and checkConnection per call", f"{stock.rate:,.0f} tasks/s")


async def workers(site, report):
    key = (await site.tenant())["api_key"]
    await leases.upload(site.url, key)
    waits = await leases.wake_up_milliseconds(site.url, key)
    report.row("From launch to a waiting worker", f"median {median(waits):.1f} ms")
    cases = int(site.seconds * 500)
    best = max([await leases.tasks_per_second(site.url, key, cases) for _ in range(3)])
    report.row("JSON API, batched leases and completions", f"{best:,.0f} tasks/s")
    report.point("rates", "JSON API, batched", best)


async def overhead(site, report):
    """Reading one item, through the router and straight from its engine over a link."""
    tenant = await site.tenant()
    script = await site.install(workloads.permit(), tenant)
    with contextlib.closing(Caller(site.url)) as caller:
        number = int(await caller.call(script.session, script.launch))
        form = f"action=getWorkItem&workItemID={number}:Intake"
        routed = await _median_ms(lambda: caller.call(script.session, form))
    read = site.database.read
    tenant_id = (await read(find_tenant, tenant["name"])).id
    place = await read(locate_case, tenant_id, number)
    address = next(one.address for one in await read(list_engines) if one.id == place.engine_id)
    call = Apply(tenant_id, 0, number, place.local_id, ENGINE, ReadItems(":Intake"))
    link = await Link.open(address, Vault(KEY).derive(SECRET_PURPOSE), print)
    with contextlib.closing(link):
        direct = await _median_ms(lambda: link.call(call))
    lookup = await _median_ms(lambda: read(locate_case, tenant_id, number))
    report.row("A read: routed, and direct", f"{routed:.2f} ms, {direct:.2f} ms")
    report.row("The id map, when a router has not cached it", f"{lookup:.2f} ms")


async def _median_ms(call):
    times = []
    for _ in range(1000):
        started = monotonic()
        await call()
        times.append(monotonic() - started)
    return median(times) * 1000
