"""Time of the first page of each kind of search, in an empty database that it fills with cases.

python -m benchmarks.searches sqlite:///scratch.db --cases 1000000
"""

import argparse
import asyncio
from time import perf_counter

from marina.store import search
from marina.store.connect import open_database
from marina.store.migrate import migrate
from marina.store.search import OPEN_STATES, CaseFilter, ItemFilter

# The older half is of specification 1 and has completed. Specification 3 and suspension are rare.
CASES = """
INSERT INTO cases
  (tenant_id, number, specification_id, state, reference, started_at, ended_at, head)
WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {size})
SELECT 1, n, CASE WHEN n % 50000 = 0 THEN 3 WHEN n < {size} / 2 THEN 1 ELSE 2 END,
  CASE WHEN n < {size} / 2 THEN 'completed' WHEN n % 50000 = 7 THEN 'suspended' ELSE 'running' END,
  'order-' || n, n, CASE WHEN n < {size} / 2 THEN n + 5 ELSE 0 END, ''
FROM numbers
"""
ITEMS = """
INSERT INTO items (tenant_id, number, serial, specification_id, task, status, holder, free, offered)
SELECT 1, number, 1, specification_id, CASE WHEN number % 50000 = 3 THEN 'Rare' ELSE 'Check' END,
  CASE WHEN number % 50000 = 9 THEN 'Executing' ELSE 'Enabled' END, '', number % 50000 <> 9, false
FROM cases WHERE ended_at = 0
"""


def searches(size):
    for wanted in (
        CaseFilter(),
        CaseFilter(specifications=(1,)),
        CaseFilter(specifications=(1,), states=OPEN_STATES),
        CaseFilter(states=("suspended",)),
        CaseFilter(reference="order-5"),
        CaseFilter(started_before=size // 2),
        CaseFilter(started_from=2, states=("suspended",)),
        CaseFilter(started_from=2, specifications=(2,)),
        CaseFilter(started_from=2, specifications=(1,)),
        CaseFilter(ended_from=2, specifications=(3,)),
        CaseFilter(ended_before=size),
        CaseFilter(started_from=2, states=("completed",)),
        CaseFilter(ended_from=2, states=("running",)),
        CaseFilter(started_from=2, ended_from=2),
        CaseFilter(started_before=9, ended_from=2),
    ):
        yield wanted, search.search_cases, (wanted,)
    for wanted in (
        ItemFilter(),
        ItemFilter(task="Rare"),
        ItemFilter(task="Check"),
        ItemFilter(statuses=("Executing",)),
        ItemFilter(statuses=("Fired",)),
        ItemFilter(statuses=("Fired",), task="Check"),
        ItemFilter(specifications=(2,)),
        ItemFilter(specifications=(3,)),
        ItemFilter(specifications=(3,), task="Check"),
    ):
        yield wanted, search.search_items, (wanted,)
    for wanted in (("Check", None), ("Rare", None), ("Check", (3,))):
        yield f"to lease: {wanted}", search.free_items, wanted


def fill(connection, size):
    for statement in (CASES.format(size=size), ITEMS):
        connection.exec_driver_sql(statement)
    if connection.dialect.name == "postgresql":  # as autovacuum soon would
        connection.exec_driver_sql("ANALYZE")


def label(wanted):
    if isinstance(wanted, str):
        return wanted
    given = {name: value for name in wanted.__struct_fields__ if (value := getattr(wanted, name))}
    return f"{type(wanted).__name__} {given}"


async def measure(database, size):
    for wanted, query, arguments in searches(size):
        times = []
        for _ in range(3):
            started = perf_counter()
            rows = await database.read(query, 1, *arguments, None, 51)
            times.append(perf_counter() - started)
        print(f"{min(times) * 1000:8.1f} ms {len(rows):3} rows  {label(wanted)}", flush=True)


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database")
    parser.add_argument("--cases", type=int, default=1_000_000)
    given = parser.parse_args()
    database = open_database(given.database)
    await database.write(migrate)
    if not await database.read(search.find_case, 1, 1):
        await database.write(fill, given.cases)
    await measure(database, given.cases)
    await database.close()


if __name__ == "__main__":
    asyncio.run(main())
