"""Sorted pages and counts of the work items in a queue.

A short queue is read through its own index, and sorted. For a long one, the indexes of the wanted
order are followed until the page is full. An item is due as soon as it or its case is.

Building a statement costs more than running it. So conditions are constants with parameters, and
the statement for each combination is built once. Only a search by content adds to it at each call.
"""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Select,
    and_,
    bindparam,
    case,
    exists,
    func,
    literal,
    literal_column,
    or_,
    select,
    true,
    tuple_,
)

from marina.core.items import Status
from marina.core.search_terms import Content
from marina.store.cases import of_case
from marina.store.content_search import has_content, is_word_within, rare_among_items
from marina.store.search import ItemRow, Position
from marina.store.tables import cases, items, offers

Order = Literal["urgent", "oldest", "newest"]
Place = tuple[int, int, int]  # in a sorted queue: the key of its order, case number and serial
_Condition = ColumnElement[bool]
_Conditions = tuple[_Condition, ...]
_Key = ColumnElement[int] | None  # what is sorted by before the position
_Query = Select[*tuple[Any, ...]]

MOST_COUNTED = 1000
NEVER = 10**15 - 1
_SHORT = 5000
_CHECKED = 300  # items that are quicker to check for content than to look for in its index
_PARTIES_AT_ONCE = 5000
# Spelt as in the partial indexes, or SQLite would not use those.
_ZERO = literal_column("0", BigInteger)
_TAKEN: _Condition = literal_column("NOT free")


class Queue(Struct, frozen=True, kw_only=True):
    """The items that any of these fields selects."""

    parties: tuple[str, ...] = ()  # free, and offered to one of these
    holders: tuple[str, ...] = ()
    ownerless: bool = False  # with no holder, and either suspended or never offered
    other_than: tuple[tuple[int, str], ...] = ()  # tasks that are left out, by specification and id
    number: int = 0  # of this case
    everything: bool = False


class Shown(NamedTuple):
    """What of their cases' data the items of some tasks may be found by."""

    paths: tuple[str, ...]
    tasks: tuple[tuple[int, str, str], ...]  # by specification, net and id


class WordScope(NamedTuple):
    """Limits a search by words to what somebody may see. References are always searched."""

    whole: tuple[int, ...]  # the specifications of which all data is searched
    shown: tuple[Shown, ...]


class QueueFilter(Struct, frozen=True, kw_only=True):
    specifications: tuple[int, ...] | None = None
    task: str = ""
    content: Content = Content()
    scope: WordScope | None = None  # without one, all data is searched
    or_number: int = 0  # a case that is wanted whatever its content
    due_before: int = 0
    enabled_after: int = 0
    or_handed: tuple[Position, ...] = ()  # items that are wanted whenever they were enabled


class QueueRow(ItemRow, frozen=True, gc=False):
    sequence: int  # of its case
    deadline: int  # `NEVER` if it has none

    def place(self, order: Order) -> Place:
        keys = {"urgent": self.deadline, "oldest": self.enabled_at, "newest": -self.enabled_at}
        return keys[order], self.number, self.serial


class _Source(NamedTuple):
    """One part of a queue."""

    conditions: _Conditions
    values: dict[str, object]  # of their parameters
    size: int  # `_SHORT` if it is that or more


def _of_its_case(column: ColumnElement[int]) -> ColumnElement[int]:
    # A subquery, since planners that choose a join's order themselves scan all the cases.
    return select(column).where(of_case(items)).correlate(items).scalar_subquery()


def _or_never(due_at: ColumnElement[int]) -> ColumnElement[int]:
    return func.coalesce(func.nullif(due_at, _ZERO), literal_column(str(NEVER), BigInteger))


_OWN_DUE, _CASE_DUE = _or_never(items.c.due_at), _or_never(cases.c.due_at)
_DEADLINE = _of_its_case(case((_OWN_DUE < _CASE_DUE, _OWN_DUE), else_=_CASE_DUE))
_COLUMNS = (*items.c[ItemRow.__struct_fields__], _of_its_case(cases.c.sequence), _DEADLINE)
_POSITION = (items.c.number, items.c.serial)
_KEYS = {"urgent": _DEADLINE, "oldest": items.c.enabled_at, "newest": -items.c.enabled_at}

_TENANT, _MOST = bindparam("tenant", type_=BigInteger), bindparam("most", type_=BigInteger)
_AFTER = ("after_key", "after_number", "after_serial")
_ITEMS = select(*_POSITION).where(items.c.tenant_id == _TENANT)
_OFFERS = select(offers.c.number, offers.c.serial).where(
    offers.c.tenant_id == _TENANT, offers.c.party.in_(bindparam("parties"))
)

# The parts of a queue.
_FREE = items.c.free.is_(True)
_AMONG_FEW_OFFERS = tuple_(*_POSITION).in_(_OFFERS.correlate(None))
_AMONG_MANY_OFFERS = exists(
    _OFFERS.where(offers.c.number == items.c.number, offers.c.serial == items.c.serial)
)
_HELD = (_TAKEN, items.c.holder.in_(bindparam("holders")))
_SUSPENDED = (_TAKEN, items.c.holder == "", items.c.status == Status.SUSPENDED.value)
_UNOFFERED = (_FREE, ~items.c.offered)
_OF_CASE = (items.c.number == bindparam("case"),)
_NOT_LEFT_OUT = tuple_(items.c.specification_id, items.c.task).not_in(bindparam("other_than"))

# The parts of a filter, less its times.
_OF_SPECIFICATIONS = items.c.specification_id.in_(bindparam("specifications"))
_OF_TASK = items.c.task + literal("") == bindparam("task", type_=items.c.task.type)

# A long queue by urgency: the items that are due before their case, with it, and never.
_LAST_DUE = bindparam("last_due", type_=BigInteger)
_DUE_ITSELF = (
    items.c.due_at > _ZERO,
    items.c.due_at <= _LAST_DUE,
    _of_its_case(_CASE_DUE) > items.c.due_at,
)
_DUE_WITH_CASE = (
    cases.c.tenant_id == _TENANT,
    cases.c.due_at > _ZERO,
    cases.c.ended_at == _ZERO,
    cases.c.due_at <= _LAST_DUE,
    items.c.number == cases.c.number + _ZERO,  # so that the cases are read first
    cases.c.due_at <= _OWN_DUE,
)
_NEVER_DUE = (_DEADLINE == NEVER,)


class QueueReader:
    def __init__(self, connection: Connection, tenant_id: int, queue: Queue) -> None:
        self._connection, self._tenant_id = connection, tenant_id
        self._candidates = cache(partial(rare_among_items, connection, tenant_id))
        self._sources = list(self._sources_of(queue))
        self._unfiltered = None if queue.other_than else QueueFilter()

    def page(
        self, wanted: QueueFilter, order: Order, after: Place | None, limit: int
    ) -> list[QueueRow]:
        found: dict[Place, QueueRow] = {}
        values = _values(wanted) | dict(zip(_AFTER, after or (), strict=False), most=limit)
        for source in self._sources:
            for key, conditions in _ranges(source, wanted, order):
                if key is None and sum(place[0] < NEVER for place in found) >= limit:
                    continue
                continues = bool(after and (key is not None or after[0] == NEVER))
                query = _sorted(conditions, key, continues)
                rows = (QueueRow(*row) for row in self._rows(query, source, wanted, values))
                found |= {row.place(order): row for row in rows}
        return [found[place] for place in sorted(found)[:limit]]

    def counts(self, filters: Sequence[QueueFilter]) -> list[int]:
        """Counts the items of each filter, but stops at one more than `MOST_COUNTED`."""
        untimed = {replace(one, due_before=0, enabled_after=0, or_handed=()) for one in filters}
        if len(untimed) == len(self._sources) == 1 and self._sources[0].size < _SHORT:
            return self._count_at_once(self._sources[0], untimed.pop(), filters)
        return [self._count(one) for one in filters]

    def _count_at_once(
        self, source: _Source, shared: QueueFilter, filters: Sequence[QueueFilter]
    ) -> list[int]:
        """Counts in one pass for filters that differ only in their times."""
        values, times = _values(shared), []
        for n, one in enumerate(filters):
            values |= _time_values(one, str(n))
            times.append((*_if_due(one, str(n)), *_if_new(one, str(n))))
        query = _counts((*source.conditions, *_conditions(shared)), tuple(times))
        [counts] = self._rows(query, source, shared, values)
        return [min(count, MOST_COUNTED + 1) for count in counts]

    def _count(self, wanted: QueueFilter) -> int:
        if wanted == self._unfiltered and any(one.size > MOST_COUNTED for one in self._sources):
            return MOST_COUNTED + 1
        found: set[object] = set()
        values = _values(wanted) | {"most": MOST_COUNTED + 1}
        order: Order = "urgent" if wanted.due_before else "oldest"
        for source in self._sources:
            for _, conditions in _ranges(source, wanted, order):
                if len(found) <= MOST_COUNTED:
                    found.update(self._rows(_positions(conditions), source, wanted, values))
        return min(len(found), MOST_COUNTED + 1)

    def _sources_of(self, queue: Queue) -> Iterator[_Source]:
        kept = (_NOT_LEFT_OUT,) if queue.other_than else ()
        values: dict[str, object] = {
            "tenant": self._tenant_id,
            "holders": queue.holders,
            "case": queue.number,
            "other_than": queue.other_than,
        }
        for start in range(0, len(queue.parties), _PARTIES_AT_ONCE):
            theirs = values | {"parties": queue.parties[start : start + _PARTIES_AT_ONCE]}
            if size := self._size(_OFFERS, (), theirs):
                offered = _AMONG_FEW_OFFERS if size < _SHORT else _AMONG_MANY_OFFERS
                yield _Source((_FREE, offered, *kept), theirs, size)
        for is_wanted, conditions in (
            (queue.holders, _HELD),
            (queue.ownerless, _SUSPENDED),
            (queue.ownerless, _UNOFFERED),
            (queue.number, _OF_CASE),
            (queue.everything, ()),
        ):
            if is_wanted and (size := self._size(_ITEMS, conditions, values)):
                yield _Source((*conditions, *kept), values, size)

    def _size(self, query: _Query, conditions: _Conditions, values: dict[str, object]) -> int:
        count = _size(query, conditions)
        return self._connection.execute(count, values | {"most": _SHORT}).scalar_one()

    def _rows(
        self, query: _Query, source: _Source, wanted: QueueFilter, values: dict[str, object]
    ) -> Sequence[Sequence[Any]]:
        if wanted.content:
            query = query.where(*self._searching(source, wanted))
        return self._connection.execute(query, source.values | values).all()

    def _searching(self, source: _Source, wanted: QueueFilter) -> Iterator[_Condition]:
        if source.size > _CHECKED and (few := self._candidates(wanted.content)) is not None:
            yield items.c.number.in_([*few, wanted.or_number])
        seen = [_is_in_scope(wanted.scope)] if wanted.scope else []
        fits = and_(*has_content(self._tenant_id, wanted.content, items.c.number, *seen))
        yield or_(items.c.number == wanted.or_number, fits)


def _ranges(source: _Source, wanted: QueueFilter, order: Order) -> list[tuple[_Key, _Conditions]]:
    """Splits the wanted items into ranges that can each be sorted by one key."""
    fitting = (*source.conditions, *_conditions(wanted), *_if_new(wanted))
    if order != "urgent" or source.size < _SHORT:
        return [(_KEYS[order], fitting + _if_due(wanted))]
    ranges: list[tuple[_Key, _Conditions]] = [
        (items.c.due_at, fitting + _DUE_ITSELF),
        (cases.c.due_at, fitting + _DUE_WITH_CASE),
    ]
    return ranges if wanted.due_before else [*ranges, (None, fitting + _NEVER_DUE)]


def _conditions(wanted: QueueFilter) -> Iterator[_Condition]:
    if wanted.specifications is not None:
        yield _OF_SPECIFICATIONS
    if wanted.task:
        yield _OF_TASK


def _values(wanted: QueueFilter) -> dict[str, object]:
    return {"specifications": wanted.specifications, "task": wanted.task} | _time_values(wanted)


def _time_values(wanted: QueueFilter, suffix: str = "") -> dict[str, object]:
    """Names a filter's times. A suffix tells apart the filters of one statement."""
    return {
        f"last_due{suffix}": wanted.due_before or NEVER,
        f"enabled_after{suffix}": wanted.enabled_after,
        f"handed{suffix}": wanted.or_handed,
    }


def _if_due(wanted: QueueFilter, suffix: str = "") -> _Conditions:
    return (_is_due(suffix),) if wanted.due_before else ()


def _if_new(wanted: QueueFilter, suffix: str = "") -> _Conditions:
    return (_is_new(suffix, bool(wanted.or_handed)),) if wanted.enabled_after else ()


@cache
def _is_due(suffix: str) -> _Condition:
    return bindparam(f"last_due{suffix}", type_=BigInteger) >= _DEADLINE


@cache
def _is_new(suffix: str, or_handed: bool) -> _Condition:
    handed = [tuple_(*_POSITION).in_(bindparam(f"handed{suffix}"))] if or_handed else []
    return or_(items.c.enabled_at > bindparam(f"enabled_after{suffix}"), *handed)


@cache
def _size(query: _Query, conditions: _Conditions) -> Select[int]:
    return select(func.count()).select_from(query.where(*conditions).limit(_MOST).subquery())


@cache
def _positions(conditions: _Conditions) -> _Query:
    return _ITEMS.where(*conditions).limit(_MOST)


@cache
def _sorted(conditions: _Conditions, key: _Key, continues: bool) -> _Query:
    keys = _POSITION if key is None else (key, *_POSITION)
    query = _positions(conditions).with_only_columns(*_COLUMNS).order_by(*keys)
    after = (bindparam(name, type_=BigInteger) for name in _AFTER[-len(keys) :])
    return query.where(tuple_(*keys) > tuple_(*after)) if continues else query


@cache
def _counts(conditions: _Conditions, each: tuple[_Conditions, ...]) -> _Query:
    counts = (func.count().filter(and_(true(), *one)) for one in each)
    return _ITEMS.where(*conditions).with_only_columns(*counts)


def _is_in_scope(scope: WordScope) -> _Condition:
    task = tuple_(items.c.specification_id, items.c.net, items.c.task)
    return case(
        (items.c.specification_id.in_(scope.whole), true()),
        *((task.in_(one.tasks), is_word_within(one.paths)) for one in scope.shown),
        else_=is_word_within(()),
    )


def read_queue(
    connection: Connection,
    tenant_id: int,
    queue: Queue,
    wanted: QueueFilter,
    order: Order,
    after: Place | None,
    limit: int,
    counted: tuple[QueueFilter, ...] = (),
) -> tuple[list[QueueRow], list[int]]:
    """Returns a page of a queue, and the number of its items for each filter in `counted`."""
    reader = QueueReader(connection, tenant_id, queue)
    return reader.page(wanted, order, after, limit), reader.counts(counted)
