"""The permit through YAWL's interface on this Marina and on another, with DBOS beside them.

They take turns, on PostgreSQL. With --together both Marinas run at once, so that a busy machine
slows them alike: then only their CPU per task can be compared.
"""

import argparse
import asyncio
import contextlib
import gc
from statistics import median

import uvloop

from benchmarks import workloads
from benchmarks.headline import dbos_peer, with_costs
from benchmarks.site import open_site
from testbed.databases import PostgresqlServer

_PARTS = ("router", "engine", "database", "Ray and management")


def _print(name, results):
    rates = [run.rate for run, _ in results]
    costs = {part: median(spent[part] for _, spent in results) for part in _PARTS}
    parts = ", ".join(f"{part} {microseconds:.0f}" for part, microseconds in costs.items())
    print(f"{name}: {median(rates):,.0f} tasks/s ({min(rates):,.0f} to {max(rates):,.0f})")
    print(f"  {sum(costs.values()):.0f} µs of CPU a task: {parts}")


def _cost(result):
    return sum(result[1][part] for part in _PARTS)


async def compare(servers, given):
    async with contextlib.AsyncExitStack() as stack:
        contestants = []
        for server, python in zip(servers, (None, given.python), strict=True):
            site = await stack.enter_async_context(open_site(server, given.seconds, python))
            script = await site.install(workloads.permit())
            await site.run(lambda script=script: script, 2)
            contestants.append((site, script))
        if not given.together:
            _, dbos = await stack.enter_async_context(dbos_peer(site.server, given.seconds / 2))
        own, other, peer = [], [], []
        for _ in range(given.rounds):
            runs = [with_costs(*contestant) for contestant in contestants]
            pair = await asyncio.gather(*runs) if given.together else [await run for run in runs]
            own.append(pair[0])
            other.append(pair[1])
            if not given.together:
                peer.append(await dbos())
    _print("This Marina", own)
    _print("The other", other)
    pairs = list(zip(own, other, strict=True))
    print(f"CPU a task: {median(_cost(a) / _cost(b) for a, b in pairs):.3f} times the other's")
    if peer:
        print(f"DBOS: {median(peer):,.0f} steps/s ({min(peer):,.0f} to {max(peer):,.0f})")
        against_other = median(a.rate / b.rate for (a, _), (b, _) in pairs)
        against_dbos = median(run.rate / steps for (run, _), steps in zip(own, peer, strict=True))
        print(f"Throughput: {against_other:.2f} times the other's, {against_dbos:.2f} times DBOS")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    parser.add_argument("python", help="the interpreter for which the other Marina is installed")
    parser.add_argument("--seconds", type=float, default=4, help="of one run")
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--together", action="store_true", help="both at once, and no DBOS")
    given = parser.parse_args()
    gc.set_threshold(50_000)
    # A server each, or their CPU could not be told apart.
    with PostgresqlServer() as first, PostgresqlServer() as second:
        uvloop.run(compare((first, second), given))


if __name__ == "__main__":
    main()
