"""Time of reports and of the lists behind them, over three years of cases that SQL makes up."""

import tempfile
from datetime import date, timedelta
from statistics import median
from time import perf_counter

import httpx

from marina.core.report_facts import BANDS
from marina.core.times import DAY
from marina.runtime.background import now_ms
from marina.store.connect import open_database
from marina.store.report_index import QUARTER
from marina.store.search_index import set_mark
from testbed.corpus import ROOT
from testbed.fleet import Fleet

_DAYS = 3 * 365
_TASKS = ("Register", "Check", "Zoning", "Assess", "Decide")


def fill(connection, tenant, version, size):
    """One case in twenty is open. The others did five tasks, on one of 50 paths."""
    run, step = connection.exec_driver_sql, _DAYS * DAY // size
    start = f"{now_ms() - _DAYS * DAY} + n * {step}"
    run(f"""
INSERT INTO cases (tenant_id, number, specification_id, state, started_at, ended_at, sequence, head)
WITH RECURSIVE numbers(n) AS (SELECT CAST(1 AS bigint) UNION ALL SELECT n + 1 FROM numbers
  WHERE n < {size})
SELECT {tenant}, n, {version}, CASE WHEN n % 20 = 0 THEN 'running' ELSE 'completed' END, {start},
  CASE WHEN n % 20 = 0 THEN 0 ELSE {start} + n * 7919 % 1000 * 3600000 END, -1, '' FROM numbers""")
    run(f"""
INSERT INTO items (tenant_id, number, serial, specification_id, net, task, status, free, offered,
  enabled_at)
SELECT {tenant}, number, 1, {version}, 'Permit', 'Assess', 'Enabled', true, false, started_at
FROM cases WHERE ended_at = 0""")
    took = "(ended_at - started_at)"
    bands = (f"WHEN {took} < {end} THEN '{at}'" for at, end in enumerate(BANDS[1:]))
    facts = [
        ("launched", "''", "started_at"),
        ("completed", f"CASE {' '.join(bands)} END", "ended_at"),
        ("outcome", "'Decide'", "ended_at"),
        ("path", f"'{'>'.join(_TASKS)}>' || CAST(number % 50 AS text)", "ended_at"),
        *(
            (kind, f"'Permit:{task}'", f"started_at + {took} * {at} / 5")
            for at, task in enumerate(_TASKS, 1)
            for kind in ("waited", "worked")
        ),
    ]
    for sequence, (kind, name, at) in enumerate(facts):
        run(f"""
INSERT INTO report_facts
SELECT {tenant}, number, {sequence}, '{kind}', {name}, {version}, {at}, {took}, 1,
  CASE WHEN number % 9 = 0 THEN 1 ELSE 0 END FROM cases WHERE ended_at > 0""")
    for span in (QUARTER, DAY):
        run(f"""
INSERT INTO report_totals
SELECT {tenant}, kind, {span}, at - at % {span}, {version}, name, count(*), sum(took), sum(due),
  sum(late) FROM report_facts GROUP BY kind, at - at % {span}, name""")
    set_mark(connection, tenant, now_ms())  # or engines would go through them all meanwhile
    if connection.dialect.name == "postgresql":  # as autovacuum soon would
        run("ANALYZE")


def requests():
    for days in (30, 365, _DAYS):
        period = {"first_day": str(date.today() - timedelta(days - 1))}
        yield f"{days} days, all models", "/reports", period
        yield f"{days} days, one model", "/reports", period | {"specification": "permit"}
    yield "three years by month", "/reports", period | {"interval": "month"}
    for figure, name in (
        ("completed", ""),
        ("waited", "Permit:Check"),
        ("open", ""),
        ("backlog", "Permit:Assess"),
    ):
        yield f"cases: {figure}", "/reports/cases", period | {"figure": figure, "name": name}
    yield "cases: late", "/reports/cases", period | {"figure": "completed", "late": "true"}


async def measure(server, size, report):
    """On that PostgreSQL server, or without one on SQLite."""
    with tempfile.TemporaryDirectory() as folder:
        url = server.new_database() if server else f"sqlite:///{folder}/marina.db"
        async with Fleet(url) as fleet:
            added = await fleet.add_tenant("town")
            model = await fleet.upload(added.name, (ROOT / "examples/permit.yawl").read_text())
        database = open_database(url)
        await database.write(fill, added.id, model.id, size)
        await database.close()
        key = {"Authorization": f"Bearer {added.api_key}"}
        async with Fleet(url) as fleet, httpx.AsyncClient(headers=key, timeout=600) as http:
            api, times = f"{fleet.url}/api/v1", {}
            await http.patch(f"{api}/calendar", json={"zone": "Europe/Amsterdam"})
            for title, path, asked in (*requests(), *requests()):
                started = perf_counter()
                (await http.get(api + path, params=asked)).raise_for_status()
                times[title] = (perf_counter() - started) * 1000
    slowest = max(times, key=times.get)
    report.row(
        f"{size:,} cases: {len(times)} reports and their lists",
        f"median {median(times.values()):.0f} ms, slowest {times[slowest]:.0f} ms ({slowest})",
    )
