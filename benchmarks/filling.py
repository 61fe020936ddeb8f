"""Fills a database with cases, by copying rows."""

from sqlalchemy import inspect, select, text

from marina.store.report_index import report_entries
from marina.store.search_index import search_entries
from marina.store.tables import cases, items, steps, tenants
from marina.store.tenants import skip_taken_numbers


def copy_case(connection, name, number, copies, engines, as_indexed=False):
    """The rows of one case again under new numbers: launching them would take many minutes.

    It also works on the schema of an earlier release. Engines will index the copies for search
    and reports, unless those are marked `as_indexed`.
    """
    tenant_id = connection.scalar(select(tenants.c.id).where(tenants.c.name == name))
    skip_taken_numbers(connection, tenant_id)
    last = connection.scalar(text(f"SELECT last_case FROM tenants WHERE id = {tenant_id}"))
    changed = {"number": "n", "local_id": f"{tenant_id} * 1000000000000 + n"}
    changed["engine_id"] = f"1 + n % {engines}"
    for table in (cases, items, steps, *((search_entries, report_entries) if as_indexed else ())):
        names = (column["name"] for column in inspect(connection).get_columns(table.name))
        columns = ", ".join(changed.get(name, f'"{name}"') for name in names)
        connection.exec_driver_sql(
            f"WITH RECURSIVE numbers(n) AS (SELECT CAST({last + 1} AS bigint) UNION ALL"
            f" SELECT n + 1 FROM numbers WHERE n < {last + copies})"
            f" INSERT INTO {table.name} SELECT {columns} FROM {table.name} CROSS JOIN numbers"
            f" WHERE tenant_id = {tenant_id} AND number = {number}"
        )
    this = (cases.c.tenant_id == tenant_id, cases.c.number == int(number))
    if not connection.scalar(select(cases.c.ended_at).where(*this)):
        connection.exec_driver_sql(
            f"UPDATE admissions SET open_cases = open_cases + {copies}"
            f" WHERE tenant_id = {tenant_id}"
        )
    skip_taken_numbers(connection, tenant_id)
    return last + copies


async def vacuum(site):
    """As autovacuum would have by the time that so many cases had been launched."""
    for statement in ("VACUUM ANALYZE", "CHECKPOINT") if site.server else ():
        await site.database.read(lambda c, sql=statement: c.exec_driver_sql(sql).close())
