"""Search by content: the first page among many cases, and what indexing costs."""

import asyncio
import contextlib
import multiprocessing
import random
import tempfile
from statistics import median

import httpx
import psutil
import uvloop
from sqlalchemy import insert

from benchmarks import workloads
from benchmarks.driver import Caller, Inbox, drive
from marina.core.documents import parse
from marina.core.search_terms import terms_of
from marina.store.search_index import Entry, write_entries
from marina.store.tables import cases, items
from marina_engine.indexer import Indexer
from testbed.fleet import Fleet
from testbed.models import model, net

_TOWNS = ("Ede", "Bennekom", "Lunteren", "Ederveen", "Harskamp", "Otterlo", "Wekerom", "De Klomp")
_WORKS = ("shop front", "garden room", "dormer", "garage", "solar roof", "fence", "cellar")
_VARIABLES = ("applicant", "site", "cost", "note")
_FILLED_AT_ONCE = 2000
_PAIRS = 21
SEARCHES = (
    *("q=jansen", "q=JANS", "q=0042", "q=bp-2027", "q=bp-2021", "q=bp-2027-0042", "q=nobody"),
    *("q=b", "q=jansen otterlo", "q=jansen otterlo dormer", "q=garage cellar"),
    *("where=cost>1000", "where=cost>99990", "where=cost>100000", "where=cost=4711"),
    *("where=cost>50000&where=cost<50010", "where=cost>60000&where=cost<40000"),
    *("where=site.town!=ede", "q=jansen&where=cost<500", "q=bp&state=suspended"),
    *("q=jansen&state=open", "q=bp&specification=rare", "q=jansen&specification=permit"),
    *("q=jansen&started_from=1970-01-01T00:00:01Z", "q=bp&started_before=1970-01-01T00:00:09Z"),
    *("q=shop front cellar", "q=garage cellar&started_from=1970-01-01T00:00:01Z"),
    *("q=bp-2021&state=open", "q=bp-2021&started_from=1970-01-01T00:00:01Z"),
    *("q=bp-2027&started_before=1970-01-01T00:10:00Z", "q=bp-2021&ended_from=1970-01-01T00:10:00Z"),
    *("q=bp-2022 otterlo", "q=bp-2023 dormer&started_from=1970-01-01T00:00:01Z"),
)
ITEM_SEARCHES = ("q=jansen", "q=bp", "q=bp-2027-0042", "q=nobody", "where=cost>1000", "q=2021")


def _content(chance, number, size):
    """The cases of seven years. One applicant in 200 is called Jansen."""
    year, serial = divmod(number - 1, -(-size // 7))
    name = "Jansen" if chance.random() < 0.005 else f"Name{chance.randrange(50_000)}"
    data = (
        f"<Permit><applicant><name>{name}</name></applicant><site><street>Street"
        f"{chance.randrange(2000)}</street><town>{chance.choice(_TOWNS)}</town></site>"
        f"<cost>{chance.randrange(100_000)}</cost><note>{chance.choice(_WORKS)}</note></Permit>"
    )
    return f"BP-{2021 + year}-{serial:04}", parse(data)


def _fill(connection, tenant_id, usual, rare, numbers, size):
    """Writes rows, since launching them would take many minutes. The newest tenth is open."""
    chance, rows, entries = random.Random(numbers[0]), [], {}
    for number in numbers:
        reference, data = _content(chance, number, size)
        entries[tenant_id, number] = Entry(1, 1, terms_of(reference, data))
        state = "suspended" if number % 5000 == 7 else "running"
        ended = number < size * 0.9
        row = {"tenant_id": tenant_id, "number": number}
        row["specification_id"] = rare if number % 5000 == 3 else usual
        own = {"state": "completed" if ended else state, "ended_at": ended * number, "head": b""}
        rows.append((row, own | {"reference": reference, "started_at": number, "sequence": 1}))
    connection.execute(insert(cases), [row | own for row, own in rows])
    item = {"serial": 1, "task": "Intake", "status": "Enabled", "free": True, "offered": False}
    if work := [row | item for row, own in rows if not own["ended_at"]]:
        connection.execute(insert(items), work)
    write_entries(connection, entries)


async def first_pages(url, size):
    """Returns the milliseconds of each search through the JSON API: the median of five."""
    async with Fleet(url, engines=1) as fleet:
        tenant = await fleet.add_tenant()
        root = net("Permit", "start > Intake > end", inputs=dict.fromkeys(_VARIABLES, "anyType"))
        documents = (model(root, uri=uri) for uri in ("permit", "rare"))
        ids = [(await fleet.upload(tenant.name, one)).id for one in documents]
        for start in range(1, size + 1, _FILLED_AT_ONCE):
            numbers = range(start, min(start + _FILLED_AT_ONCE, size + 1))
            await fleet.database.write(_fill, tenant.id, *ids, numbers, size)
        if url.startswith("postgresql"):  # as autovacuum would have by now
            await fleet.database.read(lambda c: c.exec_driver_sql("VACUUM ANALYZE").close())
        times, key = {}, {"Authorization": f"Bearer {tenant.api_key}"}
        paths = [f"cases?{one}" for one in SEARCHES] + [f"items?{one}" for one in ITEM_SEARCHES]
        async with httpx.AsyncClient(headers=key, trust_env=False, timeout=60) as client:
            for path in paths:
                replies = [await client.get(f"{fleet.url}/api/v1/{path}") for _ in range(5)]
                seconds = (one.raise_for_status().elapsed.total_seconds() for one in replies)
                times[path] = 1000 * median(seconds)
                print(f"{times[path]:7.1f} ms {len(replies[0].json()['items']):3} rows  {path}")
        return times


def _serve(url, indexing, pipe):
    """Runs a router and an engine, whose indexer hears of commits only while `indexing` is set."""
    committed = Indexer.committed
    Indexer.committed = lambda *given: committed(*given) if indexing.value else None

    async def serve():
        async with Fleet(url, engines=1) as fleet:
            tenant = await fleet.add_tenant()
            pipe.send((fleet.url, tenant.name, tenant.yawl_password))
            await asyncio.to_thread(pipe.recv)

    uvloop.run(serve())


def _cpu_seconds(pids):
    processes = [psutil.Process(pid) for pid in pids]
    spent = 0
    for process in (*processes, *(child for one in processes for child in one.children())):
        with contextlib.suppress(psutil.NoSuchProcess):
            spent += sum(process.cpu_times()[:4])
    return spent


async def indexing_cost(url, server, seconds):
    """Returns the share of throughput lost and of CPU time added: medians of pairs of runs."""
    spawn = multiprocessing.get_context("spawn")
    indexing, (pipe, other_end) = spawn.RawValue("b", 1), spawn.Pipe()
    (process := spawn.Process(target=_serve, args=(url, indexing, other_end))).start()
    pids = [process.pid]
    if server:
        pids.append(int((server.folder / "postmaster.pid").read_text().split()[0]))
    try:
        address, name, password = await asyncio.to_thread(pipe.recv)
        async with Inbox() as inbox:
            with contextlib.closing(Caller(address, inbox)) as caller:
                tenant = {"yawl_url": f"{address}/yawl-{name}/ib", "yawl_password": password}
                script = await caller.upload(await caller.log_in(tenant), workloads.permit())

            async def run(on):
                indexing.value, before = on, _cpu_seconds(pids)
                done = await drive(address, inbox, lambda: script, seconds)
                await asyncio.sleep(1)  # for the index to catch up
                return done.rate, (_cpu_seconds(pids) - before) / done.tasks

            await run(True)
            pairs = [(await run(False), await run(True)) for _ in range(_PAIRS)]
    finally:
        pipe.send(None)
        await asyncio.to_thread(process.join)
    return (
        median(1 - on[0] / off[0] for off, on in pairs),
        median(on[1] / off[1] - 1 for off, on in pairs),
    )


async def measure(server, seconds, size, report):
    """On that PostgreSQL server, or without one on SQLite."""
    with tempfile.TemporaryDirectory() as folder:
        first, second = (
            server.new_database() if server else f"sqlite:///{folder}/{name}.db" for name in "ab"
        )
        lost, added = await indexing_cost(first, server, seconds / 2)
        report.row("Indexing for search", f"{lost:.1%} of throughput, {added:.0%} more CPU a task")
        times = await first_pages(second, size)
    slowest = max(times, key=times.get)
    report.row(
        f"{size:,} cases: first page of {len(times)} searches by content",
        f"median {median(times.values()):.0f} ms, slowest {times[slowest]:.0f} ms ({slowest})",
    )
