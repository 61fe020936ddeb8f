"""Requests per tenant and day, added up from the counters that routers report."""

from collections import Counter
from datetime import UTC, date, datetime, timedelta
from typing import Any

from sqlalchemy import Connection, delete, func, insert, or_, select, update

from marina.store.fleet import State
from marina.store.schema import DatabaseNow, define_table, json_value, key, number, tenant_table
from marina.store.tables import deployment, routers, tenants
from marina.store.tenants import TenantState

usage = tenant_table(
    "usage",
    key("day"),  # a date's ordinal, in UTC
    number("requests"),
)

# How far each router's counters have been added, so that no request counts twice.
usage_marks = define_table(
    "usage_marks",
    key("router_id"),
    number("pid"),
    json_value("figures"),
)


def _today() -> date:
    return datetime.now(UTC).date()


def add_up_usage(connection: Connection) -> None:
    connection.execute(select(deployment.c.id).with_for_update())  # one management at a time
    marks = {row.router_id: row for row in connection.execute(select(usage_marks))}
    of_interest = or_(
        routers.c.state != State.REMOVED, routers.c.heartbeat_at > DatabaseNow() - 86_400_000
    )
    added: Counter[int] = Counter()
    new_marks = []
    for router in connection.execute(select(routers).where(of_interest)).all():
        if not router.figures:
            continue
        added += _requests(router.figures)
        mark = marks.get(router.id)
        if mark and mark.pid == router.pid and mark.figures["uptime"] <= router.figures["uptime"]:
            added -= _requests(mark.figures)
        new_marks.append({"router_id": router.id, "pid": router.pid, "figures": router.figures})
    if added:
        connection.execute(delete(usage_marks))
        connection.execute(insert(usage_marks), new_marks)
        _add(connection, added)


def _requests(figures: dict[str, Any]) -> Counter[int]:
    return Counter({int(tenant): tally[0] for tenant, tally in figures["tenants"].items()})


def _add(connection: Connection, added: Counter[int]) -> None:
    day = _today().toordinal()
    present = select(tenants.c.id).where(
        tenants.c.id.in_(added), tenants.c.state != TenantState.REMOVED
    )
    for tenant_id in connection.scalars(present).all():
        today = update(usage).where(usage.c.tenant_id == tenant_id, usage.c.day == day)
        more = today.values(requests=usage.c.requests + added[tenant_id])
        if not connection.execute(more).rowcount:
            row = {"tenant_id": tenant_id, "day": day, "requests": added[tenant_id]}
            connection.execute(insert(usage), row)


def requests_by_day(connection: Connection, tenant_id: int, days: int) -> dict[date, int]:
    """Returns a tenant's requests on each of the last `days` days, the oldest first."""
    dates = [_today() - timedelta(back) for back in reversed(range(days))]
    query = select(usage.c.day, usage.c.requests).where(
        usage.c.tenant_id == tenant_id, usage.c.day >= dates[0].toordinal()
    )
    counted = {row.day: row.requests for row in connection.execute(query)}
    return {one: counted.get(one.toordinal(), 0) for one in dates}


def total_requests(connection: Connection, tenant_ids: list[int]) -> dict[int, int]:
    query = select(usage.c.tenant_id, func.sum(usage.c.requests)).group_by(usage.c.tenant_id)
    rows = connection.execute(query.where(usage.c.tenant_id.in_(tenant_ids)))
    return {tenant_id: int(total) for tenant_id, total in rows}
