"""The permit through YAWL's interface, what a task costs, and DBOS beside it.

A shared machine changes speed from one minute to the next, so the contestants take turns.
"""

import asyncio
import contextlib
import json
import sys
from collections import defaultdict
from operator import truediv
from statistics import median
from subprocess import PIPE

from benchmarks import workloads
from benchmarks.throughput import rate_and_latency
from testbed.corpus import SHARED, YAWL
from testbed.databases import free_port

_ROUNDS = 3
# The permit, and from three other collections the model with the longest run that load.py can use.
_TRACES = (
    "made/permit",
    "tutorials/ATM-new",
    "apromore/CreditApplicationProcess",
    "random/random6",
)


@contextlib.asynccontextmanager
async def dbos_peer(server, seconds):
    """Gives its number of threads, and a function that runs it once."""
    command = ("-m", "benchmarks.dbos_peer", server.new_database(), str(seconds))
    peer = await asyncio.create_subprocess_exec(sys.executable, *command, stdin=PIPE, stdout=PIPE)

    async def run():
        peer.stdin.write(b"\n")
        return float(await peer.stdout.readline())

    try:
        yield int(await peer.stdout.readline()), run
    finally:
        peer.stdin.close()
        await peer.wait()


async def with_costs(site, script):
    before = site.cpu_seconds()
    run = await site.run(lambda: script)
    spent = site.cpu_seconds() - before
    return run, {part: seconds * 1e6 / run.tasks for part, seconds in spent.items()}


async def _reference_load(site, trace, tenant, port):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, SHARED / "tools/load.py", YAWL / f"traces/{trace}.yawl.json"),
        *(f"--url={tenant['yawl_url']}", f"--password={tenant['yawl_password']}"),
        *(f"--port={port}", f"--seconds={site.seconds / 2}", "--warmup=0.5"),
        stdout=PIPE,
    )
    return json.loads((await process.communicate())[0])


def _spread(rates, peer):
    """Lists the runs and, if DBOS took turns with them, the median of their ratios to it."""
    runs = f"runs: {', '.join(f'{rate:,.0f}' for rate in rates)}"
    return f"{median(map(truediv, rates, peer)):.2f} times DBOS; {runs}" if peer else runs


async def headline(site, report):
    script = await site.install(workloads.permit())
    traces = {one: (await site.tenant(), free_port()) for one in _TRACES if SHARED.is_dir()}
    own, recorded, peer = [], defaultdict(list), []
    no_peer = contextlib.nullcontext((0, None))
    peer_or_none = dbos_peer(site.server, site.seconds / 2) if site.server else no_peer
    async with peer_or_none as (threads, dbos):
        await site.run(lambda: script, 2)
        for _ in range(_ROUNDS):
            own.append(await with_costs(site, script))
            if dbos:
                peer.append(await dbos())
            for trace, place in traces.items():
                recorded[trace].append(await _reference_load(site, trace, *place))
    best, costs = max(own, key=lambda one: one[0].rate)
    spread = _spread([run.rate for run, _ in own], peer)
    report.row("Permit, push, 32 clients", f"{rate_and_latency(best)} ({spread})")
    report.point("rates", "permit", best.rate)
    for trace, results in recorded.items():
        best = max(results, key=lambda result: result["tasks_per_s"])
        figures = "{tasks_per_s:,.0f} tasks/s, p50 {p50_ms:.1f} ms, p99 {p99_ms:.0f} ms"
        spread = _spread([result["tasks_per_s"] for result in results], peer)
        report.row(f"load.py on {trace}", f"{figures.format(**best)} ({spread})")
        report.point("rates", f"{trace.partition('/')[2]} (load.py)", best["tasks_per_s"])
    if peer:
        figures = f"{max(peer):,.0f} steps/s, {threads} threads ({_spread(peer, [])})"
        report.row("DBOS, ten empty steps", figures)
        report.point("peers", "DBOS", max(peer))
    for part, microseconds in costs.items():
        report.row(f"CPU per task: {part}", f"{microseconds:.0f} µs")
        report.point("cpu", part, microseconds)
