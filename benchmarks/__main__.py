"""Takes every figure of docs/performance.md, prints one table and draws the plots."""

import argparse
import gc
import importlib

import uvloop

from benchmarks import (
    breadth,
    content_search,
    features,
    headline,
    messages,
    migration,
    reports,
    scale,
    throughput,
    worklist,
)
from benchmarks.report import DATABASES, Report
from benchmarks.site import open_site
from benchmarks.slow_database import SlowPostgresql
from testbed.corpus import ROOT

# The parts of one group share a deployment, and run once on each database.
GROUPS = (
    (
        *(headline.headline, throughput.models, throughput.clients, throughput.workers),
        *(throughput.overhead, scale.sizes, scale.case_data, scale.neighbours),
    ),
    (scale.memory, scale.timers),
    (worklist.allocations, worklist.portal),
    (breadth.breadth,),
    (features.features,),
    (migration.migration,),
    (messages.messages,),
    (scale.million,),
    (scale.tenants,),
    (scale.own_files,),
    (scale.soak,),
)
# Modules that set up what they need themselves, and have a `measure`.
ON_THEIR_OWN = (
    "failover",
    "notations",
    "parallel",
    "pages",
    "planner",
    "analyses",
    "large_data",
    "runaway",
)
# These take turns with DBOS, so their `measure` is given the PostgreSQL server.
BESIDE_DBOS = ("python_client", "codelets")
PARTS = (
    *(part.__name__ for group in GROUPS for part in group),
    *("search", "reports", *BESIDE_DBOS, *ON_THEIR_OWN),
)


async def run_group(parts, server, seconds, report):
    async with open_site(server, seconds) as site:
        for part in parts:
            await part(site, report)


def run_module(name, report, *server):
    for title, result in importlib.import_module(f"benchmarks.{name}").measure(*server).items():
        report.row(title, result)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"all by default: {', '.join(PARTS)}")
    parser.add_argument("--seconds", type=float, default=6, help="of one run of three")
    parser.add_argument("--database", choices=DATABASES, help="only this one")
    parser.add_argument(
        "--cases", type=int, default=1_000_000, help="to search among and to report on"
    )
    parser.add_argument(
        "--distance-ms", type=float, default=0, help="added to each round trip to PostgreSQL"
    )
    parser.add_argument("--flush-ms", type=float, default=0, help="added to each of its flushes")
    given = parser.parse_args()
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}")
    wanted = given.parts or PARTS
    is_slowed = given.distance_ms or given.flush_ms  # such figures must not replace the others
    if is_slowed and set(wanted) & set(ON_THEIR_OWN):
        parser.error(f"these parts take neither delay here: {', '.join(ON_THEIR_OWN)}")
    name = f"figures-{given.distance_ms:g}-{given.flush_ms:g}" if is_slowed else "figures"
    report = Report(ROOT / f"benchmarks/results/{name}.json")
    gc.set_threshold(50_000)
    with SlowPostgresql(given.distance_ms, given.flush_ms) as postgresql:
        for group in GROUPS:
            parts = [part for part in group if part.__name__ in wanted]
            for report.column, server in zip(DATABASES, (postgresql, None), strict=True):
                if parts and given.database in (None, report.column):
                    uvloop.run(run_group(parts, server, given.seconds, report))
        for report.column, server in zip(DATABASES, (postgresql, None), strict=True):
            if given.database not in (None, report.column):
                continue
            if "search" in wanted:
                uvloop.run(content_search.measure(server, given.seconds, given.cases, report))
            if "reports" in wanted:
                uvloop.run(reports.measure(server, given.cases, report))
        report.column = ""
        for name in filter(wanted.__contains__, BESIDE_DBOS):
            run_module(name, report, postgresql)
    for name in filter(wanted.__contains__, ON_THEIR_OWN):
        run_module(name, report)
    print(f"\n{report.table()}")
    if not is_slowed:
        report.draw(ROOT / "docs/images")


if __name__ == "__main__":  # a part may spawn a process, which imports this again
    main()
