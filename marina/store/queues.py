"""Sorted pages and counts of the work items in a queue.

A short queue is read through its own index, and sorted. For a long one, the indexes of the wanted
order are followed until the page is full. An item is due as soon as it or its case is.
"""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Select,
    and_,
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
from marina.store.content_search import has_content, is_word_within, rare_candidates
from marina.store.search import ItemRow, Position
from marina.store.tables import cases, items, offers

Order = Literal["urgent", "oldest", "newest"]
Place = tuple[int, int, int]  # in a sorted queue: the key of its order, case number and serial
_Condition = ColumnElement[bool]
_Query = Select[*tuple[Any, ...]]

MOST_COUNTED = 1000
NEVER = 10**15 - 1
_SHORT = 5000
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

    condition: _Condition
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


class QueueReader:
    def __init__(self, connection: Connection, tenant_id: int, queue: Queue) -> None:
        self._connection, self._tenant_id = connection, tenant_id
        self._items = select(*_POSITION).where(items.c.tenant_id == tenant_id)
        self._candidates = cache(partial(rare_candidates, connection, tenant_id))
        self._sources = list(self._sources_of(queue))
        self._unfiltered = None if queue.other_than else QueueFilter()
        if queue.other_than:
            task = tuple_(items.c.specification_id, items.c.task)
            self._items = self._items.where(task.not_in(queue.other_than))

    def page(
        self, wanted: QueueFilter, order: Order, after: Place | None, limit: int
    ) -> list[QueueRow]:
        found: dict[Place, QueueRow] = {}
        for source in self._sources:
            for key, query in self._ranges(source, wanted, order):
                if key is None and sum(place[0] < NEVER for place in found) >= limit:
                    continue
                keys = _POSITION if key is None else (key, *_POSITION)
                if after and (key is not None or after[0] == NEVER):
                    query = query.where(tuple_(*keys) > after[-len(keys) :])
                query = query.with_only_columns(*_COLUMNS).order_by(*keys).limit(limit)
                rows = (QueueRow(*row) for row in self._connection.execute(query))
                found |= {row.place(order): row for row in rows}
        return [found[place] for place in sorted(found)[:limit]]

    def count(self, wanted: QueueFilter) -> int:
        """Counts the items, but stops at one more than `MOST_COUNTED`."""
        if wanted == self._unfiltered and any(one.size > MOST_COUNTED for one in self._sources):
            return MOST_COUNTED + 1
        found: set[object] = set()
        for source in self._sources:
            for _, query in self._ranges(
                source, wanted, "urgent" if wanted.due_before else "oldest"
            ):
                if len(found) <= MOST_COUNTED:
                    found.update(self._connection.execute(query.limit(MOST_COUNTED + 1)).all())
        return min(len(found), MOST_COUNTED + 1)

    def _sources_of(self, queue: Queue) -> Iterator[_Source]:
        for start in range(0, len(queue.parties), _PARTIES_AT_ONCE):
            parties = queue.parties[start : start + _PARTIES_AT_ONCE]
            theirs = select(offers.c.number, offers.c.serial).where(
                offers.c.tenant_id == self._tenant_id, offers.c.party.in_(parties)
            )
            if (size := self._size(theirs)) == _SHORT:
                this = (offers.c.number == items.c.number, offers.c.serial == items.c.serial)
                yield _Source(and_(items.c.free.is_(True), exists(theirs.where(*this))), size)
            elif size:
                offered = tuple_(*_POSITION).in_(theirs.correlate(None))
                yield _Source(and_(items.c.free.is_(True), offered), size)
        suspended = items.c.status == Status.SUSPENDED.value
        for is_wanted, condition in (
            (queue.holders, and_(_TAKEN, items.c.holder.in_(queue.holders))),
            (queue.ownerless, and_(_TAKEN, items.c.holder == "", suspended)),
            (queue.ownerless, and_(items.c.free.is_(True), ~items.c.offered)),
            (queue.number, items.c.number == queue.number),
            (queue.everything, true()),
        ):
            if is_wanted and (size := self._size(self._items.where(condition))):
                yield _Source(condition, size)

    def _size(self, query: _Query) -> int:
        count = select(func.count()).select_from(query.limit(_SHORT).subquery())
        return self._connection.execute(count).scalar_one()

    def _ranges(
        self, source: _Source, wanted: QueueFilter, order: Order
    ) -> list[tuple[ColumnElement[int] | None, _Query]]:
        """Splits the wanted items into queries, each with what it sorts by before the position."""
        query = self._items.where(source.condition, *self._conditions(wanted))
        last_due = wanted.due_before or NEVER
        if order != "urgent" or source.size < _SHORT:
            keys = {
                "urgent": _DEADLINE,
                "oldest": items.c.enabled_at,
                "newest": -items.c.enabled_at,
            }
            return [
                (keys[order], query.where(last_due >= _DEADLINE) if wanted.due_before else query)
            ]
        own = query.where(items.c.due_at > _ZERO, items.c.due_at <= last_due)
        with_case = query.where(
            cases.c.tenant_id == self._tenant_id,
            cases.c.due_at > _ZERO,
            cases.c.ended_at == _ZERO,
            cases.c.due_at <= last_due,
            items.c.number == cases.c.number + _ZERO,  # so that the cases are read first
        )
        ranges: list[tuple[ColumnElement[int] | None, _Query]] = [
            (items.c.due_at, own.where(_of_its_case(_CASE_DUE) > items.c.due_at)),
            (cases.c.due_at, with_case.where(cases.c.due_at <= _OWN_DUE)),
        ]
        return ranges if wanted.due_before else [*ranges, (None, query.where(_DEADLINE == NEVER))]

    def _conditions(self, wanted: QueueFilter) -> Iterator[_Condition]:
        if wanted.specifications is not None:
            yield items.c.specification_id.in_(wanted.specifications)
        if wanted.task:
            yield items.c.task + literal("") == wanted.task
        if wanted.enabled_after:
            handed = [tuple_(*_POSITION).in_(wanted.or_handed)] if wanted.or_handed else []
            yield or_(items.c.enabled_at > wanted.enabled_after, *handed)
        if wanted.content:
            if (few := self._candidates(wanted.content)) is not None:
                yield items.c.number.in_([*few, wanted.or_number])
            seen = [_is_in_scope(wanted.scope)] if wanted.scope else []
            fits = and_(*has_content(self._tenant_id, wanted.content, items.c.number, *seen))
            yield or_(items.c.number == wanted.or_number, fits)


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
    return reader.page(wanted, order, after, limit), [reader.count(one) for one in counted]
