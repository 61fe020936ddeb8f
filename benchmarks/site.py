"""A real `marina up` to measure, with default settings but for its ports."""

import asyncio
import contextlib
import tempfile
from collections import Counter
from itertools import count

import psutil

from benchmarks.driver import Caller, Inbox, drive
from marina.store.connect import open_database
from testbed.deployment import Deployment


class Site:
    def __init__(self, marina, server, inbox, seconds):
        self.marina, self.server, self.inbox, self.seconds = marina, server, inbox, seconds
        self.url = marina.url
        self.database = open_database(marina.database_url)
        self._names = (f"tenant-{number}" for number in count(1))

    async def tenant(self):
        return await asyncio.to_thread(self.marina.add_tenant, next(self._names))

    async def install(self, workload, tenant=None, session=None):
        """In a new tenant, unless one is given, or a session with one."""
        with contextlib.closing(Caller(self.url, self.inbox)) as caller:
            session = session or await caller.log_in(tenant or await self.tenant())
            return await caller.upload(session, workload)

    async def run(self, choose_script, seconds=None, **options):
        return await drive(self.url, self.inbox, choose_script, seconds or self.seconds, **options)

    async def best(self, choose_script, seconds=None, **options):
        """The best of three runs, after one to warm up."""
        await self.run(choose_script, 1, **options)
        runs = [await self.run(choose_script, seconds, **options) for _ in range(3)]
        return max(runs, key=lambda run: run.rate)

    def processes(self, kind):
        """The `engines` or the `routers`."""
        return [psutil.Process(one["pid"]) for one in getattr(self.marina, kind)("serving")]

    def megabytes(self, kind):
        return [process.memory_info().rss / 1e6 for process in self.processes(kind)]

    def cpu_seconds(self):
        parts = {kind[:-1]: self.processes(kind) for kind in ("routers", "engines")}
        if self.server:
            pid = int((self.server.folder / "postmaster.pid").read_text().split()[0])
            parts["database"] = [psutil.Process(pid), *psutil.Process(pid).children()]
        counted = {process for some in parts.values() for process in some}
        parts["Ray and management"] = set(self.marina.family()) - counted
        parts["load generator"] = [psutil.Process()]
        spent = Counter()
        for name, processes in parts.items():
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    spent[name] += sum(process.cpu_times()[:2])
        return spent


@contextlib.asynccontextmanager
async def open_site(server, seconds, python=None):
    """On that PostgreSQL server, or without one on SQLite. `python` runs another Marina."""
    cores = len(psutil.Process().cpu_affinity())
    with tempfile.TemporaryDirectory() as folder:
        database = server and server.new_database()
        marina = Deployment(folder, database=database, engines=cores, routers="1:")
        if python:
            marina.command[0] = python
            # Or it would import the code in this folder.
            marina.environment |= {"PYTHONSAFEPATH": "1", "PYTHONPATH": ""}
        with marina:
            async with Inbox() as inbox:
                site = Site(marina, server, inbox, seconds)
                try:
                    yield site
                finally:
                    await site.database.close()
                    # A failover in the middle of a run would explain an odd figure.
                    for line in marina.log().splitlines():
                        if '"level": "info"' not in line:
                            print(f"Marina logged: {line[:500]}")
