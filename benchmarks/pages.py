"""How long each page of the portal takes with 100,000 open work items.

    python -m benchmarks.pages [--items N] [--database URL]

The items lie as badly as they can: the oldest 30% are taken, the others are on offer under 200
different four-eyes rules, and the only unassigned one is the newest. Router, engines and the
visitor share one process. Each figure is the median of five visits.
"""

import argparse
import asyncio
import tempfile
from statistics import median
from time import perf_counter, process_time

import msgspec
from sqlalchemy import insert, select

from benchmarks.filling import copy_case
from marina.core.audiences import Audience
from marina.store.people import Kind
from marina.store.tables import offers
from marina_router.services.people import put_people
from marina_router.services.resourcing.edits import PersonEntry
from testbed.corpus import ROOT
from testbed.databases import PostgresqlServer
from testbed.fleet import Fleet
from testbed.town import APPLICATION, PERMIT, PortalTenant

ENGINES = 2
RULES = 200
VISITS = 5


def _copy_with_offers(connection, town, number, copies):
    last = copy_case(connection, town.added.name, number, copies, ENGINES)
    serial = connection.scalar(select(offers.c.serial).where(offers.c.number == number))
    if serial is None:
        return
    rules = [Audience(roles=("Front office",), barred=(str(n),)) for n in range(RULES)]
    parties = [msgspec.json.encode(rule).decode() for rule in rules]
    rows = [
        {"tenant_id": town.added.id, "party": parties[n % RULES], "number": n, "serial": serial}
        for n in range(last - copies + 1, last + 1)
    ]
    connection.execute(insert(offers), rows)


async def _fill(town, clerk, count):
    staff = [
        PersonEntry(login=f"other{n}", units={Kind.ROLE: ["Front office"]}) for n in range(1000)
    ]
    await put_people(await town.tenant(), staff, [])
    taken, free = await town.launch(APPLICATION), await town.launch(APPLICATION)
    await clerk.post(f"{(await clerk.offered())[0]}/start")
    form = clerk.path
    await town.fleet.stop()
    for number, share in ((taken, 0.3), (free, 0.7)):
        await town.fleet.database.write(_copy_with_offers, town, number, int(count * share))
    await town.fleet.start()
    town.url = f"{town.fleet.url}/portal/{town.added.name}"
    await town.upload((ROOT / "examples" / "hello.yawl").read_bytes())
    await town.launch()
    return form


async def _time(visitor, path):
    """Milliseconds on the clock, and of this process's CPU."""
    times = []
    for _ in range(VISITS):
        started = perf_counter(), process_time()
        response = await visitor.http.get(path)
        assert response.status_code == 200, path
        times.append((perf_counter() - started[0], process_time() - started[1]))
    return [median(column) * 1000 for column in zip(*times, strict=True)]


async def time_pages(database_url, count):
    async with Fleet(database_url, ENGINES) as fleet:
        town = await PortalTenant.found(fleet)
        model = f"/models/{(await town.upload(PERMIT)).id}"
        form = await _fill(town, await town.hire("clerk1", "Front office"), count)
        clerk, admin = await town.log_in("clerk1"), await town.admin()
        paths = "/work /work/unassigned /work/all /work/all?model=hello /work/all?who=admin /launch"
        paths += " /cases /cases?state=suspended /cases?q=none /cases/incidents /cases/1"
        paths += f" /cases/1/data /cases/1/timeline /models {model} {model}/people /people"
        paths += f" /people/units/role /settings {form}"
        found = {f"clerk: {path}": await _time(clerk, path) for path in ("/work", form)}
        found |= {f"administrator: {path}": await _time(admin, path) for path in paths.split()}
        await town.close()
    return found


def _summary(found):
    page, (slowest, _) = max(found.items(), key=lambda entry: entry[1])
    typical = median(clock for clock, _ in found.values())
    return f"median {typical:.0f} ms, slowest {slowest:.0f} ms ({page})"


def measure() -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder, PostgresqlServer() as server:
        urls = {"SQLite": f"sqlite:///{folder}/marina.db", "PostgreSQL": server.new_database()}
        return {
            f"Portal pages with 100,000 open items, {name}": _summary(
                asyncio.run(time_pages(url, 100_000))
            )
            for name, url in urls.items()
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--database", help="an empty one; by default a new SQLite file")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        url = given.database or f"sqlite:///{folder}/marina.db"
        found = asyncio.run(time_pages(url, given.items))
    for page, (clock, cpu) in found.items():
        print(f"{clock:6.0f} ms {cpu:6.0f} ms CPU  {page}")
    print(_summary(found))


if __name__ == "__main__":
    main()
