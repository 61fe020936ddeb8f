"""The queries of reports: totals over a period, the backlog, and the cases behind a figure."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any

from msgspec import Struct
from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    Select,
    Table,
    bindparam,
    case,
    func,
    literal_column,
    select,
    tuple_,
)

from marina.core.items import STARTABLE
from marina.core.report_facts import BANDS, OF_NOW, Kind, task_key
from marina.core.times import DAY
from marina.core.views import CaseState
from marina.store.report_index import QUARTER, report_facts, report_totals
from marina.store.search import OPEN_STATES
from marina.store.tables import cases, items

Versions = tuple[int, ...] | None  # ids of specifications; None for all
_Position = tuple[int, int]  # in a list of cases: a time and a number
_Listed = Row[*tuple[Any, ...]]  # a position, and how long it took
_STARTED = [state for state in OPEN_STATES if state != CaseState.SCHEDULED]
_TOTALS, _FACTS = report_totals.c, report_facts.c
_IN_PIECE = (
    _TOTALS.span == bindparam("of_span"),
    _TOTALS.since >= bindparam("start"),
    _TOTALS.since < bindparam("end"),
)
_SUMS = [func.sum(_TOTALS[name]) for name in ("size", "took", "due", "late")]


class Total(Struct, frozen=True, gc=False):
    """A number of cases or items, their times in all, and how many had and missed a deadline."""

    size: int = 0
    took: int = 0
    due: int = 0
    late: int = 0

    def __add__(self, other: "Total") -> "Total":
        return Total(
            self.size + other.size,
            self.took + other.took,
            self.due + other.due,
            self.late + other.late,
        )


Totals = dict[tuple[int, str], Total]  # by specification and name


def _of(table: Table, tenant_id: int, versions: Versions) -> list[ColumnElement[bool]]:
    own = table.c.tenant_id == tenant_id
    return [own] if versions is None else [own, table.c.specification_id.in_(versions)]


def _pieces(start: int, end: int) -> Iterator[dict[str, int]]:
    """Covers a period with whole UTC days, and with quarters of an hour at its ends."""
    first = min(end, -(-start // DAY) * DAY)
    last = max(first, end // DAY * DAY)
    for span, since, until in ((QUARTER, start, first), (DAY, first, last), (QUARTER, last, end)):
        if since < until:
            yield {"of_span": span, "start": since, "end": until}


def read_totals(
    connection: Connection, tenant_id: int, versions: Versions, kind: Kind, start: int, end: int
) -> Totals:
    found: defaultdict[tuple[int, str], Total] = defaultdict(Total)
    by = (_TOTALS.specification_id, _TOTALS.name)
    query = select(*by, *_SUMS).where(*_of(report_totals, tenant_id, versions))
    query = query.where(_TOTALS.kind == kind.value, *_IN_PIECE).group_by(*by)
    for piece in _pieces(start, end):
        for version, name, *sums in connection.execute(query, piece).all():
            found[version, name] += Total(*map(int, sums))
    return found


def read_series(
    connection: Connection, tenant_id: int, versions: Versions, kind: Kind, edges: Sequence[int]
) -> list[Total]:
    """Gives the total between each two neighbours of `edges`."""
    query = select(*(func.coalesce(one, 0) for one in _SUMS)).where(*_IN_PIECE)
    query = query.where(*_of(report_totals, tenant_id, versions), _TOTALS.kind == kind.value)

    def total(piece: dict[str, int]) -> Total:
        return Total(*map(int, connection.execute(query, piece).one()))

    return [sum(map(total, _pieces(*period)), Total()) for period in pairwise(edges)]


def _count_if(condition: ColumnElement[bool]) -> ColumnElement[int]:
    return func.count(case((condition, 1)))


def _is_overdue(table: Table, now: int) -> ColumnElement[bool]:
    return (table.c.due_at > 0) & (table.c.due_at <= now)


def _of_age(band: int, now: int) -> list[ColumnElement[bool]]:
    younger = [cases.c.started_at > now - limit for limit in BANDS[band + 1 : band + 2]]
    return [*younger, *([cases.c.started_at <= now - BANDS[band]] if band else [])]


def open_cases(connection: Connection, tenant_id: int, versions: Versions, now: int) -> Totals:
    """Totals the ages of the cases that are under way, named for their band of age."""
    found: Totals = {}
    sums = (func.count(), func.sum(now - cases.c.started_at))
    deadlines = (_count_if(cases.c.due_at > 0), _count_if(_is_overdue(cases, now)))
    # The sum keeps SQLite from reading all cases in the order of their specification.
    version = cases.c.specification_id + literal_column("0")
    query = select(version, *sums, *deadlines).group_by(version)
    query = query.where(*_of(cases, tenant_id, versions), cases.c.state.in_(_STARTED))
    for band in range(len(BANDS)):
        for id, *values in connection.execute(query.where(*_of_age(band, now))).all():
            found[id, str(band)] = Total(*map(int, values))
    return found


def open_items(
    connection: Connection, tenant_id: int, versions: Versions, now: int
) -> tuple[Totals, Totals]:
    """Totals the ages of the items that wait, and of those that have been started, by task."""
    by = (items.c.specification_id, items.c.net, items.c.task, items.c.status)
    sums = (func.count(), func.sum(now - items.c.enabled_at))
    deadlines = (_count_if(items.c.due_at > 0), _count_if(_is_overdue(items, now)))
    query = select(*by, *sums, *deadlines).where(*_of(items, tenant_id, versions)).group_by(*by)
    waiting: defaultdict[tuple[int, str], Total] = defaultdict(Total)
    started: defaultdict[tuple[int, str], Total] = defaultdict(Total)
    for version, net, task, status, *values in connection.execute(query).all():
        side = waiting if status in STARTABLE else started
        side[version, task_key(net, task)] += Total(*map(int, values))
    return waiting, started


class Drill(Struct, frozen=True):
    """The cases behind one figure. `figure` is a `Kind`, or one of `OF_NOW`."""

    versions: Versions
    figure: str
    name: str
    start: int
    end: int
    late: bool
    now: int


class ListedCase(Struct, frozen=True):
    number: int
    specification_id: int
    reference: str
    state: str
    started_at: int
    ended_at: int
    at: int  # when the figure counted it, or since when it is open
    took: int


def cases_behind(
    connection: Connection, tenant_id: int, drill: Drill, after: _Position | None, limit: int
) -> list[ListedCase]:
    """Lists the latest facts first, or of the backlog the oldest."""
    read = _oldest_open if drill.figure in OF_NOW else _latest_facts
    page = read(connection, tenant_id, drill, after, limit)
    theirs = select(*cases.c[ListedCase.__struct_fields__[:-2]])
    theirs = theirs.where(cases.c.tenant_id == tenant_id, cases.c.number.in_([r[1] for r in page]))
    found = {row.number: row for row in connection.execute(theirs)}
    return [ListedCase(*found[n], at, took) for at, n, took in page if n in found]  # type: ignore[call-arg]


def _latest_facts(
    connection: Connection, tenant_id: int, drill: Drill, after: _Position | None, limit: int
) -> Sequence[_Listed]:
    """Reads only the days and names for which the totals count any, each as one index range."""
    end = min(drill.end, after[0] + 1) if after else drill.end
    any_band = drill.figure == Kind.COMPLETED and not drill.name
    days = select(_TOTALS.since, _TOTALS.name).distinct().order_by(_TOTALS.since.desc())
    days = days.where(*_of(report_totals, tenant_id, drill.versions), _TOTALS.kind == drill.figure)
    days = days.where(*_IN_PIECE, (_TOTALS.late if drill.late else _TOTALS.size) > 0)
    days = days if any_band else days.where(_TOTALS.name == drill.name)
    facts = select(_FACTS.at, _FACTS.number, _FACTS.took).where(
        *_of(report_facts, tenant_id, drill.versions),
        _FACTS.kind == drill.figure,
        _FACTS.name == bindparam("of_name"),
        _FACTS.at >= bindparam("start"),
        _FACTS.at < bindparam("end"),
        *([_FACTS.late == 1] if drill.late else []),
        *([tuple_(_FACTS.at, _FACTS.number) < after] if after else []),
    )
    facts = facts.order_by(_FACTS.at.desc(), _FACTS.number.desc()).limit(limit)
    period = {"of_span": DAY, "start": drill.start // DAY * DAY, "end": end}
    found: list[_Listed] = []
    for since, of_day in groupby(connection.execute(days, period).all(), itemgetter(0)):
        day = {"start": max(drill.start, since), "end": min(end, since + DAY)}
        for _, name in of_day:
            found += connection.execute(facts, day | {"of_name": name})
        if len(found) >= limit:
            break
    return sorted(found, key=tuple, reverse=True)[:limit]


def _oldest_open(
    connection: Connection, tenant_id: int, drill: Drill, after: _Position | None, limit: int
) -> Sequence[_Listed]:
    query = _open_ones(tenant_id, drill)
    at, number, _ = query.selected_columns
    if after:
        query = query.where(at >= after[0], tuple_(at, number) > after)
    return connection.execute(query.order_by(at, number).limit(limit)).all()


def _open_ones(tenant_id: int, drill: Drill) -> Select[*tuple[Any, ...]]:
    where: list[ColumnElement[bool]]
    if drill.figure == "open":
        table, since = cases, cases.c.started_at
        where = [cases.c.state.in_(_STARTED)]
        where += _of_age(int(drill.name), drill.now) if drill.name else ()
    else:
        table, since = items, items.c.enabled_at
        where = [items.c.net + ":" + items.c.task == drill.name]
        if drill.figure != "backlog":
            waits = items.c.status.in_([status.value for status in STARTABLE])
            where.append(waits if drill.figure == "waiting" else ~waits)
    where += [_is_overdue(table, drill.now)] if drill.late else ()
    query = select(since, table.c.number, drill.now - since)
    return query.where(*_of(table, tenant_id, drill.versions), *where)
