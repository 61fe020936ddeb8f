"""Many cases, many tenants, many timers, large cases, and a long run."""

import asyncio
import contextlib
import random
from functools import lru_cache
from time import monotonic, time

import httpx

from benchmarks import workloads
from benchmarks.driver import Caller, Failure, Script
from benchmarks.filling import copy_case, vacuum
from marina.store.connect import open_database
from marina.store.onboarding import onboard
from marina.store.secrets import Vault
from marina.store.specifications import add_specifications
from marina.store.tenants import TenantSettings
from testbed.deployment import KEY
from testbed.models import load, model, net, task, timer

_SOAK_RUNS = 15
_SEARCHES = (
    *("cases", "cases?state=running", "cases?state=suspended", "cases?specification=permit"),
    *("cases?reference=none", "cases?started_from=2020-01-01T00:00:00Z", "incidents"),
    "cases?started_from=2020-01-01T00:00:00Z&state=completed",
    "cases?ended_from=2020-01-01T00:00:00Z&specification=permit",
    *("items", "items?task=Intake", "items?task=File", "items?status=executing"),
    *("items?status=fired", "items?specification=permit"),
)


async def _restart_with_copies(site, tenant, script, copies, as_indexed=True):
    """Gives the seconds from a cold start until the last copy answers."""
    with contextlib.closing(Caller(site.url)) as caller:
        number = await caller.call(script.session, script.launch)
        engines = len(site.marina.engines())
        await asyncio.sleep(2)  # until it is indexed
        site.marina.kill()
        copying = (tenant["name"], number, copies, engines, as_indexed)
        last = await site.database.write(copy_case, *copying)
        await vacuum(site)
        started = monotonic()
        await asyncio.to_thread(site.marina.start)
        await caller.call(script.session, f"action=getCaseData&caseID={last}")
        return monotonic() - started


async def million(site, report):
    tenant = await site.tenant()
    script = await site.install(workloads.permit(), tenant)
    empty = await site.best(lambda: script)
    memory = sum(site.megabytes("engines"))
    seconds = await _restart_with_copies(site, tenant, script, 1_000_000)
    full = await site.best(lambda: script)
    title = "1,000,000 open cases"
    report.row(f"{title}: throughput", f"{full.rate:,.0f} tasks/s, {full.rate / empty.rate:.0%}")
    report.row(f"{title}: serving by id after a cold start", f"{seconds:.1f} s")
    after = sum(site.megabytes("engines"))
    report.row(f"{title}: all engines' memory", f"{after:.0f} MB, from {memory:.0f} MB")
    key = {"Authorization": f"Bearer {tenant['api_key']}"}
    times = {}
    async with httpx.AsyncClient(headers=key, trust_env=False, timeout=60) as client:
        for search in _SEARCHES:
            replies = [await client.get(f"{site.url}/api/v1/{search}") for _ in range(3)]
            times[search] = sorted(one.raise_for_status().elapsed for one in replies)[1]
    slowest = max(times, key=times.get)
    milliseconds = times[slowest].total_seconds() * 1000
    report.row(
        f"{title}: slowest of {len(times)} first pages", f"{milliseconds:.0f} ms ({slowest})"
    )
    await _restart_with_copies(site, tenant, script, 300_000, as_indexed=False)
    busy = await site.best(lambda: script)
    report.row(
        "Throughput while engines index old cases, as after an upgrade",
        f"{busy.rate:,.0f} tasks/s, {busy.rate / empty.rate:.0%}",
    )


async def memory(site, report):
    script = await site.install(workloads.permit())

    async def park(count):
        with contextlib.closing(Caller(site.url)) as caller:
            for _ in range(count):
                await caller.call(script.session, script.launch)

    await asyncio.gather(*(park(500) for _ in range(20 * len(site.marina.engines()))))
    report.row(
        "An engine with 10,000 cases just launched", f"{max(site.megabytes('engines')):.0f} MB"
    )


async def timers(site, report):
    tenant = await site.tenant()
    pending = await site.install(workloads.timers(), tenant)
    await _restart_with_copies(site, tenant, pending, 100_000)
    root = net("Net", "start > Wait > Then > end", task("Wait", timer=timer("PT0.5S")))
    script = await site.install(
        workloads.Workload("soon", model(root, uri="soon")), session=pending.session
    )
    late = []
    with contextlib.closing(Caller(site.url)) as caller:
        for _ in range(10):
            number = await caller.call(script.session, script.launch)
            form = f"action=getWorkItemExpiryTime&workItemID={number}:Wait"
            due = int(await caller.call(script.session, form))
            announced = site.inbox.cases[script.session.path.encode(), number]
            while (await announced.get())[1] != "Then":
                pass
            late.append(time() * 1000 - due)
    report.row("100,000 timers pending: latest of ten, as announced", f"{max(late):.0f} ms")


def _add_tenant(connection, name, documents, read):
    tenant = onboard(connection, name, TenantSettings(), Vault(KEY))
    for document in documents:
        add_specifications(connection, tenant.id, document, [read(document)])
    return {"yawl_url": f"/yawl-{name}", "yawl_password": tenant.yawl_password}


async def tenants(site, report, shared=True):
    """Each case is of a random tenant and specification."""
    permits = [workloads.permit(f"permit{number}") for number in range(20)]
    read, at_once = lru_cache(len(permits))(load), asyncio.Semaphore(8)
    # The set-up is not measured, and its 250,000 statements would each pay for a distance.
    url = site.marina.database_url
    database = open_database(site.server.without_relay(url) if site.server else url)

    async def set_up(name):
        documents = [one.document + ("" if shared else f"<!--{name}-->") for one in permits]
        return await database.write(_add_tenant, name, documents, read)

    async def log_in(tenant):
        async with at_once:
            with contextlib.closing(Caller(site.url, site.inbox)) as caller:
                return await caller.log_in(tenant)

    added = [await set_up(f"t{number}") for number in range(1000)]
    await database.close()
    sessions = await asyncio.gather(*map(log_in, added))
    scripts = [Script(session, permit) for session in sessions for permit in permits]
    chance = random.Random(1)
    # Until each tenant has most likely had a case on every engine, and is in its caches.
    unwarmed = 60_000
    while unwarmed > 0:
        unwarmed -= (await site.run(lambda: chance.choice(scripts))).tasks
    choices = (lambda: scripts[0], lambda: chance.choice(scripts))
    rounds = [[(await site.run(choose)).rate for choose in choices] for _ in range(3)]
    one, many = map(max, zip(*rounds, strict=True))
    files = "the same 20 files" if shared else "20 files of their own"
    result = (
        f"{many:,.0f} tasks/s, {many / one:.0%} of one; {max(site.megabytes('engines')):.0f} MB"
    )
    report.row(f"1,000 tenants with {files}, and the larger engine", result)


async def own_files(site, report):
    await tenants(site, report, shared=False)


async def _one_case_seconds(site, script):
    with contextlib.closing(Caller(site.url, site.inbox)) as caller:
        started = monotonic()
        await caller.run_case(script)
        return monotonic() - started


async def _tenth_and_whole(site, report, title, make):
    scripts = [await site.install(make(scale)) for scale in (1, 10)]
    rounds = [[await _one_case_seconds(site, one) for one in scripts] for _ in range(3)]
    seconds = map(min, zip(*rounds, strict=True))
    report.row(f"{title}: a tenth, and the whole", "{:.2f} s, {:.2f} s".format(*seconds))


async def sizes(site, report):
    for title, make in {
        "10,000 instances": lambda scale: workloads.many_instances(1000 * scale),
        "A net of 1,000 tasks": lambda scale: workloads.sequence(100 * scale),
    }.items():
        await _tenth_and_whole(site, report, title, make)


async def case_data(site, report):
    await _tenth_and_whole(
        site, report, "5 MB of case data", lambda scale: workloads.large_data(500 * scale, count=3)
    )


async def neighbours(site, report):
    """A quiet tenant, while another floods the router and runs queries that never end."""
    endless = "<n>{count(for $a in 1 to 2000000000, $b in 1 to 2000000000 return $a[. = -$b])}</n>"
    root = net(
        "Net", "start > Spin > end", task("Spin", inputs={"n": "long"}, starting={"n": endless})
    )
    flood, quiet = await site.install(workloads.permit()), await site.install(workloads.permit())
    hostile = await site.install(
        workloads.Workload("endless", model(root, uri="endless")), session=flood.session
    )
    await site.run(lambda: quiet, 1, clients=1)

    async def spin():
        with contextlib.closing(Caller(site.url, site.inbox)) as caller:
            while True:
                try:
                    await caller.run_case(hostile)
                except Failure as failure:
                    assert "checkout" in str(failure)

    spinning = [asyncio.create_task(spin()) for _ in range(8)]
    seconds = 2 * site.seconds
    flooded, calm = await asyncio.gather(
        site.run(lambda: flood, seconds, clients=256), site.run(lambda: quiet, seconds, clients=1)
    )
    for one in spinning:
        one.cancel()
    result = f"p99 {calm.ms(0.99):.0f} ms; the flood's own {flooded.ms(0.99):.0f} ms"
    report.row("A quiet tenant beside 256 clients and endless queries", result)


async def soak(site, report):
    """Runs of ten times the usual length, which by default is a minute."""
    script, seconds = await site.install(workloads.permit()), 10 * site.seconds
    await site.run(lambda: script, seconds / 2)
    rates, sizes = [], []
    for run in range(1, _SOAK_RUNS + 1):
        rates.append((await site.run(lambda: script, seconds)).rate)
        sizes.append(sum(site.megabytes("engines") + site.megabytes("routers")))
        report.point("soak rates", minutes := run * seconds / 60, rates[-1])
        report.point("soak memory", minutes, sizes[-1])
    result = f"{rates[0]:,.0f} to {rates[-1]:,.0f} tasks/s, {sizes[0]:.0f} to {sizes[-1]:.0f} MB"
    report.row(f"{minutes:g} minutes at full load: first to last run", result)
