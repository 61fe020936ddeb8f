"""One tenant floods a real `marina up` with large data, while a quiet one works beside it.

    python -m benchmarks.large_data [ROW ...] [--database PostgreSQL]

Each row has a new deployment. It reports each kind of process's peak, what is left afterwards, and
the quiet tenant's slowest call. A process that passes the cap is killed, as a container's limit
would do, and the row fails.
"""

import argparse
import asyncio
import contextlib
import gc
import multiprocessing
import re
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import httpx
import psutil

from benchmarks.floods import FLOODS, MB, Tenant
from testbed.corpus import ROOT
from testbed.databases import PostgresqlServer
from testbed.deployment import Deployment

CAP_MB, MOST_MB, SLOWEST_MS = 1000, 500, 250
_SETTLE_SECONDS = 3


class MemoryWatch(threading.Thread):
    """Notes peaks by kind of process. The kernel keeps them, so none falls between two looks."""

    def __init__(self, marina):
        super().__init__()
        self.peaks, self.killed = Counter(), []
        self._marina, self._ending = marina, threading.Event()
        self._kinds = {one["pid"]: "router" for one in marina.routers("serving")}
        self._kinds |= {one["pid"]: "engine" for one in marina.engines("serving")}

    def run(self):
        while not self._ending.wait(0.2):
            for process in self._marina.family():
                with contextlib.suppress(psutil.Error, OSError):
                    self._look_at(process)

    def _look_at(self, process):
        found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        kind, peak = self._kinds.get(process.pid, "other"), int(found[1]) * 1024 if found else 0
        self.peaks[kind] = max(self.peaks[kind], peak // MB)
        if peak > CAP_MB * MB:
            process.kill()
            self.killed.append(kind)

    def now(self):
        """The largest of the routers and engines."""
        alive = filter(psutil.pid_exists, self._kinds)
        return max((psutil.Process(pid).memory_info().rss // MB for pid in alive), default=0)

    def close(self):
        self._ending.set()
        self.join()


def work_quietly(url, key, pipe):
    """In a process of its own, so that the flood's client is not in its way."""
    slowest, failures = 0.0, 0
    headers = {"Authorization": f"Bearer {key}"}
    with httpx.Client(
        base_url=f"{url}/api/v1", headers=headers, trust_env=False, timeout=60
    ) as http:

        def call(method, path, **options):
            nonlocal slowest
            started = time.perf_counter()
            try:
                return http.request(method, path, **options).raise_for_status().json()
            finally:
                slowest = max(slowest, time.perf_counter() - started)

        def one_case():
            launch = {"specification": "hello", "data": {"applicant": "Ada", "cost": 120}}
            case = call("POST", "/cases", json=launch)
            call("POST", f"/items/{case['items'][0]['id']}/start")
            call("GET", f"/cases/{case['id']}/history")
            call("POST", f"/cases/{case['id']}/cancel")

        call("POST", "/specifications", content=(ROOT / "examples/hello.yawl").read_bytes())
        for _ in range(10):
            one_case()
        slowest = 0.0
        gc.freeze()  # or collecting all that this has imported would count as a call of 200 ms
        pipe.send("ready")
        while not pipe.poll(0.05):
            try:
                one_case()
            except httpx.HTTPError:
                failures += 1
    pipe.send((round(slowest * 1000), failures))


@contextlib.contextmanager
def quiet_tenant(marina, result):
    """Afterwards, `result` holds its slowest call in ms and its number of failures."""
    ours, theirs = multiprocessing.Pipe()
    arguments = (marina.url, marina.add_tenant("quiet")["api_key"], theirs)
    process = multiprocessing.get_context("spawn").Process(target=work_quietly, args=arguments)
    process.start()
    theirs.close()
    try:
        ours.recv()
        yield
    finally:
        ours.send("stop")
        result += ours.recv()
        process.join()


async def run_flood(marina, flood, watch):
    """Gives the row's figures, and whether they are within the bounds."""
    limits, quiet, failure = httpx.Limits(max_connections=None), [], ""
    async with httpx.AsyncClient(trust_env=False, timeout=1200, limits=limits) as http:
        tenant = Tenant(marina.url, marina.add_tenant("noisy"), http)
        before, stages = watch.now(), flood(tenant)
        await anext(stages)
        with quiet_tenant(marina, quiet):
            started = time.monotonic()
            try:
                await anext(stages, None)
            except (httpx.HTTPError, AssertionError) as error:
                failure = f"; FAILED: {error!r:.300}"
            seconds = time.monotonic() - started
    await asyncio.sleep(_SETTLE_SECONDS)
    peaks, (slowest, failures) = watch.peaks, quiet
    figures = (
        f"router {peaks['router']} MB, engine {peaks['engine']} MB, others {peaks['other']} MB,"
        f" largest {before} MB before and {watch.now()} MB after;"
        f" quiet tenant {slowest} ms, {failures} failed;"
        f" {seconds:.0f} s, {tenant.refused} refused{failure}"
    )
    figures += "".join(f"; KILLED: {kind}" for kind in watch.killed)
    within = max(peaks.values()) <= MOST_MB and slowest <= SLOWEST_MS
    return figures, within and not (failure or failures)


def measure_row(name, server):
    database = server and server.new_database()
    with tempfile.TemporaryDirectory() as folder, Deployment(folder, database=database) as marina:
        (watch := MemoryWatch(marina)).start()
        try:
            return asyncio.run(run_flood(marina, FLOODS[name][1], watch))
        finally:
            watch.close()
            for line in marina.log().splitlines():
                if '"level": "error"' in line:
                    print(f"Marina logged: {line[:200]} … {line[-1000:]}")


def measure() -> dict[str, str]:
    with PostgresqlServer() as postgresql:
        return {
            f"{title}, {database}": measure_row(name, server)[0]
            for name, (title, _) in FLOODS.items()
            for database, server in (("PostgreSQL", postgresql), ("SQLite", None))
        }


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.large_data", description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"all by default: {', '.join(FLOODS)}")
    parser.add_argument("--database", choices=("SQLite", "PostgreSQL"), default="SQLite")
    given, missed = parser.parse_args(), []
    if unknown := set(given.rows) - set(FLOODS):
        parser.error(f"there is no row {min(unknown)}")
    on_server = given.database == "PostgreSQL"
    with PostgresqlServer() if on_server else contextlib.nullcontext() as server:
        for name in given.rows or FLOODS:
            figures, within = measure_row(name, server)
            print(f"{name}: {FLOODS[name][0]}: {figures}", flush=True)
            missed += [] if within else [name]
    if missed:
        sys.exit(f"Past {MOST_MB} MB or {SLOWEST_MS} ms, or failed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
