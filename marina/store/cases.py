"""Where cases are, and what their engines read of them."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import Any

from msgspec import Struct
from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    Table,
    and_,
    bindparam,
    case,
    exists,
    func,
    literal_column,
    select,
    update,
)

from marina.core.kernel.snapshot import trace_of
from marina.core.views import CaseState
from marina.store.commits import StaleEpoch
from marina.store.fleet import State
from marina.store.tables import case_parts, cases, deployment, engines, incidents, outbox, tenants
from marina.store.tenants import TenantState

HAS_REFERENCE = cases.c.reference != literal_column("''")  # lets the partial index be used
DAMAGED = "damaged"  # the state of a case that cannot be read, or that kills its engine
SET_ASIDE = 0  # the serial of the incident of the latter. The kernel's own are positive.
LARGE_CASE_BYTES = 1024 * 1024
_SMALL_CASE_BYTES = 16 * 1024  # a hundred of these are read at once

# Literals, because only they let a prepared statement use a partial index.
IS_OPEN = cases.c.ended_at == literal_column("0")
HAS_ENDED = cases.c.ended_at > literal_column("0")
_HAS_ALARM = cases.c.due > literal_column("0")


# An engine, a tenant, a specification or 0 for all, and the number to go on after.
Scope = tuple[int, int, int, int]


class Place(Struct, frozen=True, gc=False):
    engine_id: int
    local_id: int
    specification_id: int
    ended: bool = False


class StoredCase(Struct):
    number: int
    place: Place
    state: str
    due: int
    sequence: int
    parts: dict[int, bytes]
    is_set_aside: bool = False  # then `parts` has only the head
    unread_bytes: int = 0  # of a large case's other parts; never set with `large_too`


class Address(Struct, frozen=True):
    tenant_id: int
    number: int
    local_id: int


def of_case(table: Table) -> ColumnElement[bool]:
    """Joins a table to `cases`."""
    return and_(table.c.tenant_id == cases.c.tenant_id, table.c.number == cases.c.number)


IS_SET_ASIDE = exists().where(of_case(incidents), incidents.c.serial == SET_ASIDE)
_PARTS_BYTES = func.coalesce(
    select(func.sum(func.length(case_parts.c.body))).where(of_case(case_parts)).scalar_subquery(), 0
)
_THIS_CASE = and_(cases.c.tenant_id == bindparam("tenant"), cases.c.number == bindparam("case"))
_THESE_CASES = and_(
    cases.c.tenant_id == bindparam("tenant"), cases.c.number.in_(bindparam("cases", expanding=True))
)
_LOCATE = select(
    cases.c.number, cases.c.engine_id, cases.c.local_id, cases.c.specification_id, HAS_ENDED
).where(_THESE_CASES)


def locate_cases(connection: Connection, tenant_id: int, numbers: list[int]) -> dict[int, Place]:
    rows = connection.execute(_LOCATE, {"tenant": tenant_id, "cases": numbers})
    return {number: Place(*place) for number, *place in rows}


def locate_case(connection: Connection, tenant_id: int, number: int) -> Place | None:
    return locate_cases(connection, tenant_id, [number]).get(number)


def read_trace(connection: Connection, tenant_id: int, number: int) -> str:
    """Gives the `traceparent` that a case was launched with, or ""."""
    head = select(cases.c.head).where(_THIS_CASE)
    return trace_of(connection.scalar(head, {"tenant": tenant_id, "case": number}) or b"")


def _with_parts(chosen: Select[*tuple[Any, ...]], large_too: bool) -> Select[*tuple[Any, ...]]:
    """Joins cases to their parts in one statement, so that no commit comes between them."""
    size = literal_column("0") if large_too else _PARTS_BYTES
    flags = (IS_SET_ASIDE.label("is_set_aside"), size.label("size"))
    # With a limit, the database works these out once and not for each part.
    head = chosen.add_columns(*flags).subquery()
    joined = and_(case_parts.c.tenant_id == head.c.tenant_id, case_parts.c.number == head.c.number)
    # A range of keys, so that parts that are not wanted are not even visited.
    only_head = head.c.is_set_aside | (head.c.size > LARGE_CASE_BYTES)
    joined &= case_parts.c.part <= case((only_head, 0), else_=2**62)
    query = select(head, case_parts.c.part, case_parts.c.body).outerjoin(case_parts, joined)
    return query.order_by(head.c.number)


def _place(row: Any) -> Place:
    return Place(row.engine_id, row.local_id, row.specification_id, row.ended_at > 0)


def _assemble(rows: Sequence[Any]) -> list[StoredCase]:
    stored = []
    for number, group in groupby(rows, lambda row: row.number):
        first, *rest = group
        parts = {0: first.head} | {row.part: row.body for row in (first, *rest) if row.part}
        columns = (first.state, first.due, first.sequence)
        flags = (bool(first.is_set_aside), first.size if first.size > LARGE_CASE_BYTES else 0)
        stored.append(StoredCase(number, _place(first), *columns, parts, *flags))
    return stored


_ONE_CASE = select(cases).where(_THIS_CASE).limit(literal_column("1"))
_READ_CASE = {large_too: _with_parts(_ONE_CASE, large_too) for large_too in (False, True)}


def read_case(
    connection: Connection, tenant_id: int, number: int, large_too: bool = True
) -> StoredCase | None:
    rows = connection.execute(_READ_CASE[large_too], {"tenant": tenant_id, "case": number}).all()
    return next(iter(_assemble(rows)), None)


_READ_SMALL = select(cases).where(
    _THESE_CASES,
    func.length(cases.c.head) <= _SMALL_CASE_BYTES,
    ~exists().where(of_case(case_parts)),
    ~IS_SET_ASIDE,
)


def read_small_cases(
    connection: Connection, tenant_id: int, numbers: list[int]
) -> list[StoredCase]:
    """Reads those of these cases that are all head and not set aside, as most are."""
    return [
        StoredCase(row.number, _place(row), row.state, row.due, row.sequence, {0: row.head})
        for row in connection.execute(_READ_SMALL, {"tenant": tenant_id, "cases": numbers})
    ]


def _open_on(scope: Scope, limit: int) -> Select[*tuple[Any, ...]]:
    engine_id, tenant_id, specification_id, after = scope
    query = select(cases).where(
        cases.c.engine_id == engine_id, cases.c.tenant_id == tenant_id, cases.c.number > after
    )
    if specification_id:
        query = query.where(cases.c.specification_id == specification_id)
    return query.where(IS_OPEN).order_by(cases.c.number).limit(limit)


def list_open_cases(
    connection: Connection, scope: Scope, limit: int
) -> list[tuple[int, int, str, int]]:
    """Lists the number, specification, state and start of a page of open cases."""
    columns = (cases.c.number, cases.c.specification_id, cases.c.state, cases.c.started_at)
    return [
        tuple(row) for row in connection.execute(_open_on(scope, limit).with_only_columns(*columns))
    ]


def read_open_cases(
    connection: Connection, scope: Scope, limit: int, most_bytes: int
) -> tuple[list[StoredCase], bool]:
    """Reads a page of cases within `most_bytes`, and says whether more may follow."""
    size = func.length(cases.c.head) + _PARTS_BYTES
    sizes = connection.scalars(_open_on(scope, limit).with_only_columns(size)).all()
    fitting = bisect_right(list(accumulate(sizes)), most_bytes)
    limit = max(1, fitting) if fitting < len(sizes) else limit
    found = _assemble(connection.execute(_with_parts(_open_on(scope, limit), large_too=True)).all())
    return found, len(found) == limit


def count_open_cases(connection: Connection, engine_id: int) -> int:
    query = select(func.count()).where(cases.c.engine_id == engine_id, IS_OPEN)
    return connection.execute(query).scalar_one()


def next_alarms(
    connection: Connection, engine_id: int, except_tenants: list[int], limit: int
) -> list[tuple[int, Address]]:
    query = select(cases.c.due, cases.c.tenant_id, cases.c.number, cases.c.local_id)
    query = query.where(cases.c.engine_id == engine_id, _HAS_ALARM).order_by(cases.c.due)
    paused = tenants.c.state.in_((TenantState.SUSPENDED, TenantState.HELD))
    query = query.where(cases.c.tenant_id.not_in(select(tenants.c.id).where(paused)))
    if except_tenants:
        query = query.where(cases.c.tenant_id.not_in(except_tenants))
    return [(due, Address(*ids)) for due, *ids in connection.execute(query.limit(limit))]


def unreported_deadlocks(connection: Connection, engine_id: int, limit: int) -> list[Address]:
    """Lists deadlocked cases that have no incident, as 0.1.0 stored them."""
    query = select(cases.c.tenant_id, cases.c.number, cases.c.local_id).where(
        cases.c.tenant_id.in_(select(tenants.c.id).where(tenants.c.state != TenantState.REMOVED)),
        cases.c.state == CaseState.DEADLOCKED.value,
        cases.c.engine_id == engine_id,
        ~exists().where(of_case(incidents)),
    )
    return [Address(*row) for row in connection.execute(query.limit(limit))]


def cases_to_move(
    connection: Connection, engine_id: int, tenant_id: int, limit: int
) -> list[Address]:
    """Lists open cases or, if there are none, ended ones with events still to deliver."""
    here = select(cases.c.tenant_id, cases.c.number, cases.c.local_id).limit(limit)
    here = here.where(cases.c.engine_id == engine_id)
    if tenant_id:
        here = here.where(cases.c.tenant_id == tenant_id)
    rows = connection.execute(here.where(IS_OPEN)).all()
    rows = rows or connection.execute(here.join(outbox, of_case(outbox)).distinct()).all()
    return [Address(*row) for row in rows]


def is_engine_empty(connection: Connection, engine_id: int) -> bool:
    here = cases.c.engine_id == engine_id
    owes = exists().select_from(outbox.join(cases, of_case(outbox))).where(here)
    return not connection.scalar(select(exists().where(here, IS_OPEN) | owes))


def move_cases(
    connection: Connection, source: int, epoch: int, target: int, moving: list[Address]
) -> bool:
    """Reassigns cases under both engines' row locks. False if the target is not serving."""
    connection.execute(update(deployment).values(placement=deployment.c.placement + 1))
    both = select(engines).where(engines.c.id.in_((source, target))).order_by("id")
    rows = {row.id: row for row in connection.execute(both.with_for_update())}
    if rows[source].epoch != epoch:
        raise StaleEpoch
    if target not in rows or rows[target].state != State.SERVING:
        return False
    last = rows[target].last_local
    connection.execute(
        update(engines)
        .where(engines.c.id == target)
        .values(last_local=last + len(moving), arrivals=engines.c.arrivals + 1)
    )
    connection.execute(
        update(cases)
        .where(_THIS_CASE, cases.c.engine_id == source)
        .values(engine_id=target, local_id=bindparam("local")),
        [
            {"tenant": one.tenant_id, "case": one.number, "local": local}
            for local, one in enumerate(moving, last + 1)
        ],
    )
    return True
