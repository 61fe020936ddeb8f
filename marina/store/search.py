"""Pages of a tenant's cases, work items and incidents, read from indexed columns.

SQLite has no statistics, and PostgreSQL's lag behind a burst of launches. So each query here leaves
its planner one good index: `_unindexed` hides a column from the others.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, takewhile
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    and_,
    bindparam,
    false,
    func,
    literal_column,
    select,
    true,
    tuple_,
    union_all,
)

from marina.core.items import Status
from marina.core.search_terms import NO_CONTENT, Content
from marina.core.views import ENDED, CaseState
from marina.store.cases import DAMAGED, HAS_ENDED, HAS_REFERENCE, Place, of_case
from marina.store.content_search import (
    has_content,
    newest_candidates,
    rare_among_items,
    rare_candidates,
)
from marina.store.tables import cases, incidents, items

STATES = (*(state.value for state in CaseState), DAMAGED)
OPEN_STATES = tuple(state for state in STATES if state not in ENDED)

Position = tuple[int, int]  # of a row in its list's order
_Query = Select[*tuple[Any, ...]]

_FEW = 3000  # rows that are quicker to sort than to look for
_MOST_RANGES = 70
_EDGE = 128  # cases at each end of a period, which tell its numbers
# Spelt as in the partial indexes, or SQLite would not use those.
_FREE: ColumnElement[bool] = literal_column("free")
_TAKEN = and_(literal_column("NOT free"), items.c.holder >= "")  # or it prefers the primary key
_FIRED = items.c.status == literal_column("'Fired'")
_ITEM_HAS_DEADLINE = items.c.due_at > literal_column("0")
_OPEN_WITH_DEADLINE = and_(
    cases.c.due_at > literal_column("0"), cases.c.ended_at == literal_column("0")
)


class CaseFilter(Struct, frozen=True, kw_only=True):
    """What to search cases by. A time range includes its start, not its end; 0 leaves it open."""

    specifications: tuple[int, ...] | None = None
    number: int = 0
    states: tuple[str, ...] = ()
    reference: str = ""
    started_from: int = 0
    started_before: int = 0
    ended_from: int = 0
    ended_before: int = 0
    overdue: bool | None = None
    now: int = 0  # for `overdue`
    content: Content = NO_CONTENT


class ItemFilter(Struct, frozen=True, kw_only=True):
    specifications: tuple[int, ...] | None = None
    number: int = 0
    task: str = ""
    statuses: tuple[str, ...] = ()
    holder: str = ""
    overdue: bool | None = None
    now: int = 0  # for `overdue`
    content: Content = NO_CONTENT


class CaseRow(Struct, frozen=True, gc=False):
    number: int
    specification_id: int
    state: str
    reference: str
    started_at: int
    ended_at: int
    due_at: int


class ItemRow(Struct, frozen=True, gc=False):
    number: int
    serial: int
    specification_id: int
    path: str
    net: str
    task: str
    status: str
    holder: str
    free: bool
    enabled_at: int
    due_at: int


class IncidentRow(Struct, frozen=True, gc=False):
    number: int
    serial: int
    at: int
    message: str
    task: str
    item: str
    specification_id: int


_CASES = select(*cases.c[CaseRow.__struct_fields__])
_ITEMS = select(*items.c[ItemRow.__struct_fields__])


def _unindexed(column: ColumnElement[Any]) -> ColumnElement[Any]:
    return column + literal_column("0" if column.type.python_type is int else "''")


def _are_few(connection: Connection, *queries: _Query) -> bool:
    one = true().label("one")
    some = [q.with_only_columns(one, maintain_column_froms=True).limit(_FEW) for q in queries]
    count = select(func.count()).select_from(_union_all(some).subquery())
    return connection.execute(count).scalar_one() < _FEW


def _union_all(queries: Sequence[_Query]) -> _Query:
    """Unites queries in one statement, so that a row that changes meanwhile is in exactly one."""
    return select(union_all(*(select(query.subquery()) for query in queries)).subquery())


_CASE = _CASES.where(cases.c.tenant_id == bindparam("tenant"), cases.c.number == bindparam("case"))


def find_case(connection: Connection, tenant_id: int, number: int) -> CaseRow | None:
    row = connection.execute(_CASE, {"tenant": tenant_id, "case": number}).first()
    return CaseRow(*row) if row else None


def cases_with_places(
    connection: Connection, tenant_id: int, numbers: list[int]
) -> list[tuple[CaseRow, Place]]:
    query = _CASES.add_columns(cases.c.engine_id, cases.c.local_id)
    rows = connection.execute(
        query.where(cases.c.tenant_id == tenant_id, cases.c.number.in_(numbers))
    )
    return [
        (
            CaseRow(*row[:-2]),
            Place(row.engine_id, row.local_id, row.specification_id, row.ended_at > 0),
        )
        for row in rows
    ]


def case_order(wanted: CaseFilter) -> str:
    """Returns the column that a search sorts by, before the number."""
    if wanted.ended_from or wanted.ended_before:
        return "ended_at"
    return "started_at" if wanted.started_from or wanted.started_before else "number"


def search_cases(
    connection: Connection, tenant_id: int, wanted: CaseFilter, after: Position | None, limit: int
) -> list[CaseRow]:
    """Returns a page of the matching cases, the newest first."""
    if wanted.specifications == ():
        return []
    mine = _CASES.where(cases.c.tenant_id == tenant_id)
    order = case_order(wanted)
    of_content = has_content(tenant_id, wanted.content, cases.c.number)
    matching = mine.where(*of_content)
    if (others := _out_of_order(mine, wanted)) and _are_few(connection, *others):
        branches = [_newest(o.where(*of_content), wanted, after, limit, False) for o in others]
    elif of_content and not _has_few(connection, mine, wanted):
        read = _by_number if order == "number" else _by_time
        return read(connection, tenant_id, wanted, after, limit)
    elif (few := rare_candidates(connection, tenant_id, wanted.content)) is not None:
        branches = [_newest(matching.where(cases.c.number.in_(few)), wanted, after, limit, False)]
    elif order == "number" and not wanted.specifications and not wanted.states:
        branches = [_newest(matching, wanted, after, limit)]
    else:
        branches = [_newest(one, wanted, after, limit) for one in _ranges(matching, wanted)]
    return _page([CaseRow(*row) for row in connection.execute(_union_all(branches))], order, limit)


def _page(rows: list[CaseRow], order: str, limit: int) -> list[CaseRow]:
    return sorted(rows, key=lambda row: (getattr(row, order), row.number), reverse=True)[:limit]


def _by_number(
    connection: Connection, tenant_id: int, wanted: CaseFilter, after: Position | None, limit: int
) -> list[CaseRow]:
    """Fills a page from the index of content, which is read from the highest number down."""
    of_content = has_content(tenant_id, wanted.content, cases.c.number)
    matching = _CASES.where(cases.c.tenant_id == tenant_id, *of_content)
    lists = _candidates(connection, tenant_id, wanted, after and after[1])
    return _among(connection, matching, wanted, None, lists, limit)[0][:limit]


def _by_time(
    connection: Connection, tenant_id: int, wanted: CaseFilter, after: Position | None, limit: int
) -> list[CaseRow]:
    """Fills a page in an order of time, with content that may be common only in other periods.

    Numbers nearly follow time, so the index of content is read for the numbers of the period.
    Only those of its cases that have other numbers are then checked one by one.
    """
    mine = _CASES.where(cases.c.tenant_id == tenant_id)
    any_time = replace(wanted, started_from=0, started_before=0, ended_from=0, ended_before=0)
    first = [row.number for row in _by_number(connection, tenant_id, any_time, None, limit)]
    if len(first) < limit:  # then there are no others
        return _among(connection, mine, wanted, after, [first], limit)[0]
    order, numbers = case_order(wanted), _numbers(tenant_id)
    newest = [_newest(one, wanted, after, _EDGE) for one in _ranges(numbers, wanted)]
    oldest = [one.order_by(None).order_by(cases.c[order]) for one in newest]
    if not (edges := connection.scalars(_union_all(newest + oldest)).all()):
        return []
    lowest, highest = min(edges), max(edges)
    of_content = has_content(tenant_id, wanted.content, cases.c.number)
    older = _candidates(connection, tenant_id, wanted, min(highest + 1, first[-1]))
    older = takewhile(lambda some: some[0] >= lowest, older)
    lists = chain([[number for number in first if number <= highest]], older)
    found, last = _among(connection, mine.where(*of_content), wanted, after, lists, limit)
    if len(page := _page(found, order, limit)) == limit:
        numbers = numbers.where(cases.c[order] >= getattr(page[-1], order))
    read_from = last if len(page) == limit else min(lowest, last or lowest)
    # Only numbers are selected, so that the index of time passes over the rest by itself.
    others = numbers.where(~_unindexed(cases.c.number).between(read_from, highest), *of_content)
    branches = [_newest(one, wanted, after, limit) for one in _ranges(others, wanted)]
    rest = connection.scalars(_union_all(branches)).all()
    return _page(page + _among(connection, mine, wanted, after, [rest], limit)[0], order, limit)


def _numbers(tenant_id: int) -> _Query:
    return select(cases.c.number).where(cases.c.tenant_id == tenant_id)


def _candidates(
    connection: Connection, tenant_id: int, wanted: CaseFilter, before: int | None
) -> Iterator[list[int]]:
    among = _ranges(_numbers(tenant_id), wanted) if wanted.specifications or wanted.states else []
    return newest_candidates(connection, tenant_id, wanted.content, before, among)


def _has_few(connection: Connection, mine: _Query, wanted: CaseFilter) -> bool:
    """Whether the wanted states and specifications have few cases."""
    narrow = wanted.specifications or wanted.states
    return bool(narrow) and _are_few(connection, *_ranges(mine, wanted))


def _among(
    connection: Connection,
    query: _Query,
    wanted: CaseFilter,
    after: Position | None,
    lists: Iterable[Sequence[int]],
    limit: int,
) -> tuple[list[CaseRow], int]:
    """Searches lists of ever lower numbers until a page is full. Also gives the last one read."""
    listed = query.where(cases.c.number.in_(bindparam("numbers", expanding=True)))
    page, found, last = _newest(listed, wanted, after, limit, indexed=False), [], 0
    for numbers in filter(None, lists):
        found += [CaseRow(*row) for row in connection.execute(page, {"numbers": numbers})]
        last = numbers[-1]
        if len(found) >= limit:
            break
    return found, last


def _ranges(mine: _Query, wanted: CaseFilter) -> list[_Query]:
    """Splits a search into index ranges that hold all its cases, each in the wanted order."""
    states = sorted(set(wanted.states or STATES))
    if wanted.specifications and len(wanted.specifications) * len(states) <= _MOST_RANGES:
        return [
            mine.where(cases.c.specification_id == specification, cases.c.state == state)
            for specification in set(wanted.specifications)
            for state in states
        ]
    return [mine.where(cases.c.state == state) for state in states]


def _out_of_order(mine: _Query, wanted: CaseFilter) -> list[_Query]:
    """Returns ranges that hold all the wanted cases, of an index that has another order."""
    if wanted.number:
        return [mine.where(cases.c.number == wanted.number)]
    if wanted.reference:
        return [mine.where(cases.c.reference == wanted.reference, HAS_REFERENCE)]
    if wanted.overdue:
        return [mine.where(_OPEN_WITH_DEADLINE, cases.c.due_at <= wanted.now)]
    if case_order(wanted) == "ended_at" and (wanted.started_from or wanted.started_before):
        started = _within(cases.c.started_at, wanted.started_from, wanted.started_before)
        # Ordered, or PostgreSQL would scan the table in the hope of finding enough soon.
        return [one.where(*started).order_by(cases.c.started_at) for one in _ranges(mine, wanted)]
    return []


def _within(column: ColumnElement[int], start: int, end: int) -> list[ColumnElement[bool]]:
    return [*([column >= start] if start else []), *([column < end] if end else [])]


def _newest(
    query: _Query, wanted: CaseFilter, after: Position | None, limit: int, indexed: bool = True
) -> _Query:
    """Filters, orders and limits a query. Without `indexed`, the order comes from sorting."""
    order = case_order(wanted)

    def column(name: str) -> ColumnElement[Any]:
        return cases.c[name] if indexed and name in (order, "number") else _unindexed(cases.c[name])

    if wanted.specifications:
        query = query.where(column("specification_id").in_(wanted.specifications))
    if wanted.states:
        query = query.where(column("state").in_(wanted.states))
    if wanted.reference:
        query = query.where(column("reference") == wanted.reference)
    if wanted.overdue is not None:
        late = and_(column("due_at").between(1, wanted.now), _unindexed(cases.c.ended_at) == 0)
        query = query.where(late if wanted.overdue else ~late)
    for name, start, end in (
        ("started_at", wanted.started_from, wanted.started_before),
        ("ended_at", wanted.ended_from, wanted.ended_before),
    ):
        if after and name == order:
            end = min(end or after[0] + 1, after[0] + 1)
        query = query.where(*_within(column(name), start, end))
    if order == "ended_at":
        query = query.where(HAS_ENDED if indexed else column(order) > 0)
    keys = [column(name) for name in dict.fromkeys((order, "number"))]
    if after:
        query = query.where(keys[0] < after[1] if order == "number" else tuple_(*keys) < after)
    return query.order_by(None).order_by(*(key.desc() for key in keys)).limit(limit)


def search_items(
    connection: Connection, tenant_id: int, wanted: ItemFilter, after: Position | None, limit: int
) -> list[ItemRow]:
    """Returns a page of the matching items that can still be acted on, by case and age."""
    mine = _ITEMS.where(items.c.tenant_id == tenant_id)
    if wanted.specifications is not None:
        mine = mine.where(*_of_specifications(connection, tenant_id, wanted.specifications))
    if (few := rare_among_items(connection, tenant_id, wanted.content)) is not None:
        mine = mine.where(items.c.number.in_(few))
    mine = mine.where(*has_content(tenant_id, wanted.content, items.c.number))
    if wanted.statuses:
        mine = mine.where(items.c.status.in_(wanted.statuses))
    if wanted.overdue is not None:
        late = _unindexed(items.c.due_at).between(1, wanted.now)
        mine = mine.where(late if wanted.overdue else ~late)
    by_due_time = (_ITEM_HAS_DEADLINE, items.c.due_at <= wanted.now)
    free = taken = mine
    if wanted.task:
        free = mine.where(items.c.task == wanted.task)
        taken = mine.where(_unindexed(items.c.task) == wanted.task)
    if wanted.holder:
        taken = taken.where(items.c.holder == wanted.holder)
    never_enabled = wanted.statuses and Status.ENABLED not in wanted.statuses
    if wanted.number:
        branches = [_oldest(taken.where(items.c.number == wanted.number), after, limit)]
    elif wanted.holder:
        branches = [_oldest(taken.where(_TAKEN), after, limit)]
    elif wanted.overdue and _are_few(
        connection, _ITEMS.where(items.c.tenant_id == tenant_id, *by_due_time)
    ):
        branches = [_oldest(taken.where(*by_due_time), after, limit, indexed=False)]
    elif (wanted.task or never_enabled) and _are_few(
        connection, _ITEMS.where(items.c.tenant_id == tenant_id, _TAKEN)
    ):
        branches = [_oldest(taken.where(_TAKEN), after, limit, indexed=False)]
        if not never_enabled:
            branches.append(_oldest(free.where(_FREE), after, limit))
        elif Status.FIRED in wanted.statuses:  # the only other status of a free item
            branches.append(_oldest(taken.where(_FIRED, _FREE), after, limit))
    else:
        branches = [_oldest(taken, after, limit)]
    found = [ItemRow(*row) for row in connection.execute(_union_all(branches))]
    return sorted(found, key=lambda row: (row.number, row.serial))[:limit]


def _of_specifications(
    connection: Connection, tenant_id: int, specifications: tuple[int, ...]
) -> list[ColumnElement[bool]]:
    """Filters items by specification, through their cases: items have no index for that."""
    theirs = items.c.specification_id.in_(specifications)
    wanted = CaseFilter(specifications=specifications, states=OPEN_STATES)
    ranges = _ranges(_numbers(tenant_id), wanted)
    first = _union_all([one.order_by(cases.c.number).limit(_FEW) for one in ranges])
    found = connection.scalars(first).all()
    if not found:
        return [false()]
    return [
        theirs,
        items.c.number.in_(found) if len(found) < _FEW else items.c.number >= min(found),
    ]


def _oldest(query: _Query, after: Position | None, limit: int, indexed: bool = True) -> _Query:
    key = (items.c.number if indexed else _unindexed(items.c.number), items.c.serial)
    return (query.where(tuple_(*key) > after) if after else query).order_by(*key).limit(limit)


def free_items(
    connection: Connection,
    tenant_id: int,
    task: str,
    specifications: tuple[int, ...] | None,
    after: Position | None,
    limit: int,
) -> list[tuple[int, int, str]]:
    """Lists case number, serial and path of the oldest items that a worker could lease."""
    state = select(cases.c.state).where(of_case(items)).scalar_subquery()
    query = select(items.c.number, items.c.serial, items.c.path)
    query = query.where(items.c.tenant_id == tenant_id, items.c.task == task, _FREE)
    if specifications is not None:
        query = query.where(*_of_specifications(connection, tenant_id, specifications))
    query = _oldest(query.where(state == CaseState.RUNNING.value), after, limit)
    return [(number, serial, path) for number, serial, path in connection.execute(query)]


def search_incidents(
    connection: Connection,
    tenant_id: int,
    number: int,
    after: Position | None,
    limit: int,
    versions: tuple[int, ...] | None = None,
) -> list[IncidentRow]:
    """Returns a page of incidents by case; of all cases if `number` is 0."""
    specification = select(cases.c.specification_id).where(of_case(incidents)).scalar_subquery()
    key = (incidents.c.number, incidents.c.serial)
    query = select(*(incidents.c[name] for name in IncidentRow.__struct_fields__[:-1]))
    query = query.add_columns(specification).where(incidents.c.tenant_id == tenant_id)
    if number:
        query = query.where(incidents.c.number == number)
    if versions is not None:
        query = query.where(specification.in_(versions))
    if after:
        query = query.where(tuple_(*key) > after)
    return [IncidentRow(*row) for row in connection.execute(query.order_by(*key).limit(limit))]
