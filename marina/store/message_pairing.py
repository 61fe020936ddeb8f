"""Finds the waiting item that a message goes to. Engines write who waits, in `tables.waits`.

A kept message whose key a case has used may be late, or a repeat. It holds that case's `number`,
so it is erased with that case, and it goes to no other that was launched after it was sent.
"""

from collections.abc import Collection
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    Select,
    and_,
    bindparam,
    exists,
    func,
    or_,
    select,
    tuple_,
)

from marina.store.cases import HAS_REFERENCE, of_case
from marina.store.message_table import MessageRow, State, messages
from marina.store.schema import fetch_all
from marina.store.tables import awaited_keys, cases, specifications, waits

_Query = TypeVar("_Query", bound=Select[*tuple[Any, ...]])


class Wait(Struct, frozen=True):
    key: str
    number: int
    serial: int


def _addressed(table: FromClause) -> ColumnElement[bool]:
    return and_(
        table.c.tenant_id == bindparam("tenant"),
        table.c.name == bindparam("name"),
        table.c.key == bindparam("key"),
    )


_IS_KEPT = and_(_addressed(messages), messages.c.state == State.KEPT)
_IS_CLAIMED = and_(_addressed(messages), messages.c.state == State.CLAIMED)
_IS_UNTAKEN = and_(_addressed(messages), messages.c.state.in_([State.KEPT, State.CLAIMED]))
_claim, _claimant = messages.alias("claim"), waits.alias("claimant")
_IS_CLAIM = and_(_addressed(_claim), _claim.c.state == State.CLAIMED)
# Only the case knows if such an item has taken its message, or was withdrawn before it came.
_WAITS_NO_MORE = ~exists().where(
    _claimant.c.tenant_id == _claim.c.tenant_id,
    _claimant.c.number == _claim.c.number,
    _claimant.c.serial == _claim.c.serial,
)
_WAITS = select(waits.c.key, waits.c.number, waits.c.serial).where(_addressed(waits))
_WAITS = _WAITS.order_by(waits.c.number, waits.c.serial).limit(1)
_FIRST_IN_LINE = _WAITS.where(~exists().where(_IS_UNTAKEN))
_UNCLAIMED = _WAITS.where(
    waits.c.number.not_in(bindparam("passed", expanding=True)),
    ~exists().where(
        _IS_CLAIM,
        _claim.c.number == waits.c.number,
        or_(_claim.c.serial == waits.c.serial, _WAITS_NO_MORE),
    ),
)
_UNSETTLED = select(_claim).where(_IS_CLAIM, _WAITS_NO_MORE).limit(1)
_waiting = cases.alias("waiting")


def _in_time_for(used_by: Any, sent_at: Any) -> Select[*tuple[Any, ...]]:
    """Finds the first item that may take a message whose key the case `used_by` has used."""
    its_case = (_waiting.c.tenant_id == waits.c.tenant_id) & (_waiting.c.number == waits.c.number)
    in_time = or_(waits.c.number == used_by, _waiting.c.started_at <= sent_at)
    return _UNCLAIMED.join(_waiting, its_case).where(in_time)


_HAS_A_TAKER = _in_time_for(messages.c.number, messages.c.sent_at).order_by(None).exists()
_LAST_SENT = select(func.max(messages.c.sent_at))
_LAST_KEPT, _LAST_CLAIMED = (
    _LAST_SENT.where(state).scalar_subquery() for state in (_IS_KEPT, _IS_CLAIMED)
)
_LAST_UNTAKEN = select(_LAST_KEPT, _LAST_CLAIMED)
_OLDEST_KEPT = (
    select(messages)
    .where(_IS_KEPT, messages.c.expires_at > bindparam("now"))
    .where(messages.c.models.not_in(bindparam("unfit", expanding=True)))
    .where(messages.c.id.not_in(bindparam("late", expanding=True)))
    .where(or_(messages.c.number + 0 == 0, _HAS_A_TAKER))
    .order_by(messages.c.sent_at)
    .limit(1)
    .with_for_update(of=messages)  # against `take_due`, which takes no other lock
)


def _within(of_waits: _Query, models: str) -> _Query:
    """Narrows a query to the items that a message for these models may go to."""
    if not models:
        return of_waits
    return of_waits.where(
        exists().where(
            cases.c.tenant_id == waits.c.tenant_id,
            cases.c.number == waits.c.number,
            specifications.c.id == cases.c.specification_id,
            specifications.c.key.in_(msgspec.json.decode(models)),
        )
    )


def last_untaken(connection: Connection, address: dict[str, Any]) -> int:
    """Gives the time of the newest message that is kept or claimed, or 0."""
    return max(at or 0 for at in connection.execute(_LAST_UNTAKEN, address).one())


def unclaimed_wait(connection: Connection, address: dict[str, Any], models: str) -> Any:
    return connection.execute(_within(_UNCLAIMED, models), address).first()


def next_pair(connection: Connection, address: dict[str, Any]) -> tuple[Any, Any] | None:
    """Finds the oldest kept message that can go to an item, and that item.

    One that is only for other models than those that wait, or for earlier cases, holds up nothing.
    """
    skipped: dict[str, list[str]] = {"unfit": [], "late": []}
    while kept := connection.execute(_OLDEST_KEPT, address | skipped).first():
        takers = _in_time_for(kept.number, kept.sent_at) if kept.number else _UNCLAIMED
        if wait := connection.execute(_within(takers, kept.models), address).first():
            return kept, wait
        if kept.number:
            skipped["late"].append(kept.id)
        elif kept.models:
            skipped["unfit"].append(kept.models)
        else:
            break
    return None


def first_wait(
    connection: Connection, tenant_id: int, name: str, key: str, models: str = ""
) -> Wait | None:
    """Finds the item that a new message goes to, unless an older one has the first right."""
    address = {"tenant": tenant_id, "name": name, "key": key}
    row = connection.execute(_within(_FIRST_IN_LINE, models), address).first()
    return Wait(*row) if row else None


def unsettled_claim(
    connection: Connection, tenant_id: int, name: str, key: str
) -> MessageRow | None:
    """Finds a claimed message whose item waits no more, if only that holds up a new message."""
    address = {"tenant": tenant_id, "name": name, "key": key}
    row = connection.execute(_UNSETTLED, address).first()
    if row is None or connection.scalar(select(_LAST_KEPT), address):
        return None
    return msgspec.convert(row, MessageRow, from_attributes=True)


def waits_after(
    connection: Connection, tenant_id: int, broadcast: MessageRow, after: Wait, limit: int
) -> list[Wait]:
    """Lists the next items that were waiting when a broadcast was sent."""
    order = (waits.c.key, waits.c.number, waits.c.serial)
    query = select(*order).where(waits.c.tenant_id == tenant_id, waits.c.name == broadcast.name)
    query = query.where(waits.c.since <= broadcast.sent_at)
    if broadcast.key:
        query = query.where(waits.c.key == broadcast.key, waits.c.number > after.number)
    else:
        query = query.where(tuple_(*order[:2]) > (after.key, after.number))
    return fetch_all(
        connection, Wait, _within(query, broadcast.models).order_by(*order).limit(limit)
    )


def user_of_key(
    connection: Connection, tenant_id: int, row: MessageRow, takers: Collection[str]
) -> int:
    """Finds the newest case of these models that has waited for the key or has it as reference."""
    if not row.can_be_late:
        return 0
    theirs = select(cases.c.number).where(cases.c.tenant_id == tenant_id)
    theirs = theirs.join(specifications, specifications.c.id == cases.c.specification_id)
    theirs = theirs.where(specifications.c.key.in_(takers)).limit(1)
    # The lock makes an erasure wait, which then finds this message.
    theirs = theirs.with_for_update(read=True, key_share=True, of=cases)
    waited = theirs.join(awaited_keys, of_case(awaited_keys)).where(_addressed(awaited_keys))
    named = theirs.where(cases.c.reference == row.key, HAS_REFERENCE)
    address = {"tenant": tenant_id, "name": row.name, "key": row.key}
    # The sum keeps the planner from reading all cases in the order of their numbers.
    queries = (waited.order_by(awaited_keys.c.number.desc()), named.order_by(0 - cases.c.number))
    return max(connection.scalar(query, address) or 0 for query in queries)
