"""Fills a database with cases, by copying rows."""

from sqlalchemy import text

from marina.store.search import find_case
from marina.store.tables import cases, items, steps
from marina.store.tenants import find_tenant, skip_taken_numbers


def copy_case(connection, name, number, copies, engines):
    """The rows of one case again under new numbers: launching them would take many minutes."""
    tenant_id = find_tenant(connection, name).id
    skip_taken_numbers(connection, tenant_id)
    last = connection.scalar(text(f"SELECT last_case FROM tenants WHERE id = {tenant_id}"))
    changed = {"number": "n", "local_id": f"{tenant_id} * 1000000000000 + n"}
    changed["engine_id"] = f"1 + n % {engines}"
    for table in (cases, items, steps):
        columns = ", ".join(changed.get(column.name, f'"{column.name}"') for column in table.c)
        connection.exec_driver_sql(
            f"WITH RECURSIVE numbers(n) AS (SELECT CAST({last + 1} AS bigint) UNION ALL"
            f" SELECT n + 1 FROM numbers WHERE n < {last + copies})"
            f" INSERT INTO {table.name} SELECT {columns} FROM {table.name} CROSS JOIN numbers"
            f" WHERE tenant_id = {tenant_id} AND number = {number}"
        )
    if not find_case(connection, tenant_id, int(number)).ended_at:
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
