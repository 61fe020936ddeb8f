"""The permit through YAWL's interface, what a task costs, and DBOS beside it.

A shared machine changes speed from one minute to the next, so the contestants take turns.
"""

import asyncio
import contextlib
import json
import sys
from subprocess import PIPE

from benchmarks import workloads
from benchmarks.throughput import rate_and_latency
from testbed.corpus import SHARED, YAWL
from testbed.databases import free_port

_ROUNDS = 3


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


async def _reference_load(site, tenant, port):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, SHARED / "tools/load.py", YAWL / "traces/made/permit.yawl.json"),
        *(f"--url={tenant['yawl_url']}", f"--password={tenant['yawl_password']}"),
        *(f"--port={port}", f"--seconds={site.seconds}", "--warmup=1"),
        stdout=PIPE,
    )
    return json.loads((await process.communicate())[0])


def _spread(rates):
    return f"runs: {', '.join(f'{rate:,.0f}' for rate in rates)}"


async def headline(site, report):
    script, tenant, port = await site.install(workloads.permit()), await site.tenant(), free_port()
    own, reference, peer = [], [], []
    no_peer = contextlib.nullcontext((0, None))
    async with dbos_peer(site.server, site.seconds) if site.server else no_peer as (threads, dbos):
        await site.run(lambda: script, 2)
        for _ in range(_ROUNDS):
            own.append(await with_costs(site, script))
            if dbos:
                peer.append(await dbos())
            if SHARED.is_dir():
                reference.append(await _reference_load(site, tenant, port))
    best, costs = max(own, key=lambda one: one[0].rate)
    spread = _spread(run.rate for run, _ in own)
    report.row("Permit, push, 32 clients", f"{rate_and_latency(best)} ({spread})")
    report.point("rates", "permit", best.rate)
    if reference:
        best = max(reference, key=lambda result: result["tasks_per_s"])
        figures = "{tasks_per_s:,.0f} tasks/s, p50 {p50_ms:.1f} ms, p99 {p99_ms:.0f} ms"
        spread = _spread(result["tasks_per_s"] for result in reference)
        report.row("The same with load.py", f"{figures.format(**best)} ({spread})")
        report.point("rates", "permit (load.py)", best["tasks_per_s"])
    if peer:
        figures = f"{max(peer):,.0f} steps/s, {threads} threads ({_spread(peer)})"
        report.row("DBOS, ten empty steps", figures)
        report.point("peers", "DBOS", max(peer))
    for part, microseconds in costs.items():
        report.row(f"CPU per task: {part}", f"{microseconds:.0f} µs")
        report.point("cpu", part, microseconds)
