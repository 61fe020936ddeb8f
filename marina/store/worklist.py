"""The built-in worklist's queries: offers, queues, allocation counts and piles."""

from collections.abc import Collection, Mapping
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Insert,
    Select,
    bindparam,
    func,
    literal_column,
    select,
    tuple_,
)

from marina.core.history import HistoryEvent
from marina.core.items import Item
from marina.store.case_versions import AFTER_LAST_MOVE
from marina.store.schema import DatabaseNow, key, number, tenant_table, text_key, upsert
from marina.store.search import CaseRow, ItemRow, Position
from marina.store.steps import BARE_STEP_BYTES, HISTORY_COLUMNS, decode_history
from marina.store.tables import cases, items, offers, specifications, steps

turns = tenant_table(
    "turns",
    key("specification_id"),
    text_key("task"),
    text_key("holder"),
    number("times"),
    number("last_at"),
    number("piled_at"),
    number("done"),
    number("waited"),
    number("worked"),
)

_ITEMS = select(*items.c[ItemRow.__struct_fields__])
# Spelt as in the partial indexes, or SQLite would not use those.
_FREE: ColumnElement[bool] = literal_column("free")
_TAKEN: ColumnElement[bool] = literal_column("NOT free")
_UNOFFERED = (~items.c.offered, items.c.free.is_(True))
_LARGE_STEP_BYTES = 50_000


class AllocationCount(NamedTuple):
    """How often one person was allocated one task, and how long they took."""

    times: int = 0  # that it was allocated to them
    last_at: int = 0  # orders the allocations of a task: the latest has the highest
    piled_at: int = 0
    done: int = 0
    waited: int = 0  # before they started it, in milliseconds over all that they have done
    worked: int = 0


class Pile(NamedTuple):
    specification_id: int
    task: str
    holder: str


# Every page runs some of these, and building a query costs more than running it.
_TENANT = bindparam("tenant", type_=BigInteger)
_ITEM = _ITEMS.filter_by(tenant_id=_TENANT, number=bindparam("case"), serial=bindparam("serial"))
_CASES = select(*cases.c[CaseRow.__struct_fields__]).where(
    cases.c.tenant_id == _TENANT, cases.c.number.in_(bindparam("numbers", expanding=True))
)
_PILES = (
    select(*turns.c[Pile._fields])
    .where(turns.c.tenant_id == _TENANT, turns.c.piled_at > 0)
    .order_by(turns.c.piled_at)
)
_COUNTS = select(turns.c.holder, *turns.c[AllocationCount._fields]).filter_by(
    tenant_id=_TENANT, specification_id=bindparam("specification"), task=bindparam("task")
)
_LOCK = (
    select(specifications.c.id)
    .filter_by(id=bindparam("specification"))
    .with_for_update(key_share=True)
)


def find_item(connection: Connection, tenant_id: int, at: Position) -> ItemRow | None:
    row = connection.execute(_ITEM, {"tenant": tenant_id, "case": at[0], "serial": at[1]}).first()
    return ItemRow(*row) if row else None


def offered_parties(connection: Connection, tenant_id: int) -> list[str]:
    """Lists the parties that have offers, with one index look-up per party."""
    return list(connection.scalars(_parties(), {"tenant": tenant_id}))


@cache
def _parties() -> Select[str]:
    lowest = select(func.min(offers.c.party).label("party")).where(offers.c.tenant_id == _TENANT)
    found = lowest.cte("found", recursive=True)
    following = lowest.where(offers.c.party > found.c.party).scalar_subquery()
    found = found.union_all(select(following).where(found.c.party.is_not(None)))
    return select(found.c.party).where(found.c.party.is_not(None))


def unoffered_items(
    connection: Connection,
    tenant_id: int,
    other_than: Collection[tuple[int, str]],
    after: Position | None,
    limit: int,
) -> list[ItemRow]:
    """Lists the oldest free items with no offer, less the tasks given by specification and id."""
    place = (items.c.number, items.c.serial)
    query = _ITEMS.where(items.c.tenant_id == tenant_id, *_UNOFFERED)
    if other_than:
        query = query.where(tuple_(items.c.specification_id, items.c.task).not_in(other_than))
    query = query.where(tuple_(*place) > (after or (0, 0)))
    return _rows(connection, query.order_by(*place).limit(limit))


def holding_people(connection: Connection, tenant_id: int) -> list[str]:
    """Lists the people who hold an item, with one index look-up per person."""
    return list(connection.scalars(_holding_people(), {"tenant": tenant_id}))


@cache
def _holding_people() -> Select[str]:
    lowest = select(func.min(items.c.holder).label("holder"))
    lowest = lowest.where(items.c.tenant_id == _TENANT, _TAKEN)
    found = lowest.where(items.c.holder >= "person").cte("found", recursive=True)
    following = lowest.where(items.c.holder > found.c.holder).scalar_subquery()
    found = found.union_all(select(following).where(found.c.holder.is_not(None)))
    return select(found.c.holder).where(found.c.holder.startswith("person:"))


def unoffered_tasks(connection: Connection, tenant_id: int, number: int) -> list[tuple[str, str]]:
    """Lists net and task of a case's free items that have no offer."""
    query = select(items.c.net, items.c.task).distinct()
    query = query.where(items.c.tenant_id == tenant_id, items.c.number == number, *_UNOFFERED)
    return [(net, task) for net, task in connection.execute(query)]


def case_rows(
    connection: Connection, tenant_id: int, numbers: Collection[int]
) -> dict[int, CaseRow]:
    rows = connection.execute(_CASES, {"tenant": tenant_id, "numbers": list(numbers)})
    return {row.number: CaseRow(*row) for row in rows}


def queue_lengths(connection: Connection, tenant_id: int) -> dict[str, int]:
    query = select(items.c.holder, func.count()).where(items.c.tenant_id == tenant_id, _TAKEN)
    return {row[0]: row[1] for row in connection.execute(query.group_by(items.c.holder))}


def read_allocation_counts(
    connection: Connection, tenant_id: int, specification_id: int, task: str
) -> dict[str, AllocationCount]:
    which = {"tenant": tenant_id, "specification": specification_id, "task": task}
    return {row[0]: AllocationCount(*row[1:]) for row in connection.execute(_COUNTS, which)}


def lock_allocations(connection: Connection, specification_id: int) -> None:
    """Makes other routers wait to allocate a specification's items, until the transaction ends."""
    connection.execute(_LOCK, {"specification": specification_id})


def count_allocations(
    connection: Connection,
    tenant_id: int,
    specification_id: int,
    task: str,
    added: Mapping[str, AllocationCount],
) -> None:
    """Adds to the holders' `times`, and sets their `last_at`."""
    which = {"tenant_id": tenant_id, "specification_id": specification_id, "task": task}
    rows = [  # sorted, so that routers lock them in one order
        which | {"holder": holder, "times": one.times, "last_at": one.last_at}
        for holder, one in sorted(added.items())
    ]
    connection.execute(_add_allocations(connection.dialect.name), rows)


@cache
def _add_allocations(dialect: str) -> Insert:
    first = upsert(dialect, turns)
    again = {"times": turns.c.times + first.excluded.times, "last_at": first.excluded.last_at}
    return first.on_conflict_do_update(index_elements=turns.primary_key, set_=again)


def count_completion(
    connection: Connection, tenant_id: int, specification_id: int, item: Item, now: int
) -> None:
    waited, worked = item.started_at - item.enabled_at, max(0, now - item.started_at)
    which = (tenant_id, specification_id, item.task, item.holder)
    _update_allocation(connection, which, {"done": 1, "waited": waited, "worked": worked}, {})


def set_piled(connection: Connection, tenant_id: int, pile: Pile, piled: bool) -> None:
    _update_allocation(
        connection, (tenant_id, *pile), {}, {"piled_at": DatabaseNow() if piled else 0}
    )


def read_piles(connection: Connection, tenant_id: int) -> list[Pile]:
    return [Pile(*row) for row in connection.execute(_PILES, {"tenant": tenant_id})]


def _update_allocation(
    connection: Connection,
    which: tuple[int, int, str, str],
    added: dict[str, int],
    replaced: dict[str, Any],
) -> None:
    named = dict(zip(turns.primary_key.columns.keys(), which, strict=True))
    first = upsert(connection.dialect.name, turns).values(**named, **added, **replaced)
    again = {name: turns.c[name] + amount for name, amount in added.items()} | replaced
    connection.execute(first.on_conflict_do_update(index_elements=turns.primary_key, set_=again))


def sample_of_events(
    connection: Connection, tenant_id: int, numbers: Collection[int], most_steps: int
) -> list[HistoryEvent]:
    """Reads some events of these cases, without large texts and without large steps."""
    query = (
        select(*HISTORY_COLUMNS)
        .where(steps.c.tenant_id == tenant_id, steps.c.number.in_(numbers))
        .where(BARE_STEP_BYTES < _LARGE_STEP_BYTES, AFTER_LAST_MOVE)
    )
    rows = connection.execute(query.limit(most_steps))
    return decode_history(connection, tenant_id, 0, rows, with_data=False)


def _rows(connection: Connection, query: Select[*tuple[Any, ...]]) -> list[ItemRow]:
    return [ItemRow(*row) for row in connection.execute(query).all()]
