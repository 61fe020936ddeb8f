"""Stores messages on their way to a case. `message_pairing` finds where they go.

A message is first claimed for one waiting item, and only then delivered. So whoever repeats a
delivery repeats it at the same case, which takes it once. All that concerns one name and key
happens under one lock, so a message and a wait that arrive together cannot miss each other.
No message passes an older one that is claimed, so whatever ends a claim also makes the next.
"""

from collections import Counter
from collections.abc import Collection
from typing import Any

import msgspec
from sqlalchemy import (
    ColumnElement,
    Connection,
    and_,
    bindparam,
    delete,
    exists,
    insert,
    literal,
    select,
    tuple_,
    update,
)

from marina.core.times import DAY
from marina.store.cases import HAS_REFERENCE
from marina.store.child_cases import Child, advisory_lock, children, renumber_child
from marina.store.message_pairing import last_untaken, next_pair, unclaimed_wait, user_of_key
from marina.store.message_table import UNDER_WAY, MessageRow, State, messages
from marina.store.schema import fetch_all
from marina.store.storage import add_bytes, charge_storage, measure
from marina.store.tables import awaited_keys, cases, specifications

RESUME_MS = 5000  # after which another router takes over a delivery that has not ended

_WITHOUT_DATA: list[ColumnElement[Any]] = [column for column in messages.c if column.name != "data"]
_WITHOUT_DATA.append(literal("").label("data"))
_THIS = and_(messages.c.tenant_id == bindparam("tenant"), messages.c.id == bindparam("message"))
_READ = select(messages).where(_THIS)
_UPDATE = update(messages).where(_THIS)


def find_message(connection: Connection, tenant_id: int, message_id: str) -> MessageRow | None:
    row = connection.execute(_READ, {"tenant": tenant_id, "message": message_id}).first()
    return msgspec.convert(row, MessageRow | None, from_attributes=True)


def _lock(connection: Connection, tenant_id: int, name: str, key: str) -> None:
    advisory_lock(connection, tenant_id, f"message {name} {key}")


def _current(connection: Connection, tenant_id: int, row: MessageRow) -> MessageRow | None:
    """Takes the lock, and returns the stored row if nobody has moved it on since it was read."""
    _lock(connection, tenant_id, row.name, row.key)
    found = connection.execute(_READ.with_for_update(), {"tenant": tenant_id, "message": row.id})
    now = msgspec.convert(found.first(), MessageRow | None, from_attributes=True)
    same = now and (now.state, now.number, now.serial) == (row.state, row.number, row.serial)
    return now if same else None


def _change(connection: Connection, tenant_id: int, row: MessageRow, **values: object) -> None:
    connection.execute(_UPDATE, {"tenant": tenant_id, "message": row.id, **values})


def add_message(
    connection: Connection, tenant_id: int, row: MessageRow, takers: Collection[str] = ()
) -> MessageRow:
    """Stores a message, or returns the one that has its id. One that can go to a case is claimed.

    A message with a `specification_id` launches that if nobody waits. `takers` are the keys of
    the models that take its name.
    """
    _lock(connection, tenant_id, row.name, row.key)
    if earlier := find_message(connection, tenant_id, row.id):
        return earlier
    row = msgspec.structs.replace(row)
    address = {"tenant": tenant_id, "name": row.name, "key": row.key}
    if row.state is State.KEPT:
        # The time gives the order, and routers' clocks differ.
        ahead = max(0, last_untaken(connection, address) + 1 - row.sent_at)
        row.sent_at, row.expires_at = row.sent_at + ahead, row.expires_at + ahead
        wanted = address | {"now": row.sent_at, "passed": []}
        wait = unclaimed_wait(connection, wanted, row.models)
        if wait and not next_pair(connection, wanted):
            row.state, row.number, row.serial = State.CLAIMED, wait.number, wait.serial
        elif row.specification_id and not wait:
            row.state = State.LAUNCHING
        else:
            row.number = user_of_key(connection, tenant_id, row, takers)
    check_at = row.expires_at if row.state is State.KEPT else row.sent_at + RESUME_MS
    values = {"tenant_id": tenant_id, "check_at": check_at, **msgspec.to_builtins(row)}
    connection.execute(insert(messages), values)
    charge_storage(connection, tenant_id, len(row.data.encode()), bool(row.sender))
    return row


def claim_next(
    connection: Connection, tenant_id: int, name: str, key: str, now: int, passed: Collection[int]
) -> MessageRow | None:
    """Pairs the oldest kept message with the first waiting item outside the `passed` cases."""
    _lock(connection, tenant_id, name, key)
    address = {"tenant": tenant_id, "name": name, "key": key}
    if not (pair := next_pair(connection, address | {"now": now, "passed": list(passed)})):
        return None
    kept, wait = pair
    row = msgspec.convert(kept, MessageRow, from_attributes=True)
    row.state, row.number, row.serial = State.CLAIMED, wait.number, wait.serial
    place = {"number": row.number, "serial": row.serial}
    _change(connection, tenant_id, row, state=row.state, check_at=now + RESUME_MS, **place)
    if row.can_be_late and not kept.number:  # those behind it may be repeats
        behind = update(messages).filter_by(tenant_id=tenant_id, name=name, key=key)
        behind = behind.filter_by(state=State.KEPT, any_case=False)
        behind = behind.where(messages.c.number + 0 == 0, messages.c.models.in_(("", row.models)))
        connection.execute(behind.values(number=row.number))
    return row


def keep_again(
    connection: Connection, tenant_id: int, row: MessageRow, now: int, passed: Collection[int]
) -> MessageRow | None:
    """Takes back a message that its case did not want, and claims the next one."""
    if _current(connection, tenant_id, row):
        _forget_child(connection, tenant_id, row)
        used_by = row.number if row.can_be_late else 0
        if row.state is State.LAUNCHING:  # another case has its key as reference
            model = select(specifications.c.key).filter_by(id=row.specification_id)
            used_by = user_of_key(connection, tenant_id, row, connection.scalars(model).all())
        kept = {"state": State.KEPT, "number": used_by, "serial": 0, "check_at": row.expires_at}
        _change(connection, tenant_id, row, **kept)
    return claim_next(connection, tenant_id, row.name, row.key, now, passed)


def end_message(
    connection: Connection, tenant_id: int, row: MessageRow, state: State, now: int, cause: str = ""
) -> MessageRow | None:
    """Drops the data, and claims the next message if this one was claimed.

    The rest stays for a day, to tell a repeat, or a week if it has failed.
    """
    stored = _current(connection, tenant_id, row)
    if not stored:
        return None
    days = 7 if state in (State.EXPIRED, State.REFUSED) else 1
    ended = {"state": state, "data": "", "cause": cause, "check_at": now + days * DAY}
    _change(connection, tenant_id, row, **ended)
    following = _claim_after(connection, tenant_id, row, now)
    add_bytes(connection, {tenant_id: -len(stored.data.encode())})
    return following


def withdraw_message(
    connection: Connection, tenant_id: int, row: MessageRow, now: int
) -> MessageRow | None:
    """Deletes a message whose sender is told of its refusal, and claims the next one."""
    deleted = delete_message(connection, tenant_id, row)
    return _claim_after(connection, tenant_id, row, now) if deleted else None


def _claim_after(
    connection: Connection, tenant_id: int, row: MessageRow, now: int
) -> MessageRow | None:
    if row.state is not State.CLAIMED:
        return None
    return claim_next(connection, tenant_id, row.name, row.key, now, ())


def delete_message(connection: Connection, tenant_id: int, row: MessageRow) -> bool:
    """Returns False if the message has moved on since it was read."""
    if not _current(connection, tenant_id, row):
        return False
    _forget_child(connection, tenant_id, row)
    this = (messages.c.tenant_id == tenant_id, messages.c.id == row.id)
    size = measure(connection, messages, *this)
    connection.execute(delete(messages).where(*this))
    add_bytes(connection, {tenant_id: -size})
    return True


def erase_by_key(connection: Connection, tenant_id: int, numbers: list[int]) -> int:
    """Deletes the messages that belong to no case, and have a key that these cases have used.

    One that is for any case stays, and so does one whose key is the reference of an open case.
    Returns the bytes freed.
    """
    mine = cases.c.tenant_id == tenant_id
    references = select(cases.c.reference).where(mine, cases.c.number.in_(numbers), HAS_REFERENCE)
    # Naming `serial` keeps SQLite from reading the whole index by key, which has all the rest.
    awaited = select(awaited_keys.c.key).filter_by(tenant_id=tenant_id)
    awaited = awaited.where(awaited_keys.c.serial >= 0)
    keys = references.union(awaited.where(awaited_keys.c.number.in_(numbers)))
    in_use = (cases.c.reference == messages.c.key, HAS_REFERENCE, cases.c.ended_at + 0 == 0)
    theirs = (
        messages.c.tenant_id == tenant_id,
        messages.c.key.in_(keys),
        messages.c.number + 0 == 0,
        messages.c.state.not_in(UNDER_WAY),
        ~messages.c.any_case,
        ~exists().where(mine, *in_use),
    )
    if size := measure(connection, messages, *theirs):
        connection.execute(delete(messages).where(*theirs))
    return size


def _forget_child(connection: Connection, tenant_id: int, row: MessageRow) -> None:
    if row.state is State.LAUNCHING and row.sender:
        this = (children.c.tenant_id == tenant_id, children.c.number == row.number)
        connection.execute(delete(children).where(*this))


def choose_case(
    connection: Connection, tenant_id: int, row: MessageRow, fresh: int, child: Child | None
) -> MessageRow | None:
    """Gives a launch a new case number, unless a repeat has done so. Returns the row as it is."""
    if _current(connection, tenant_id, row):
        _change(connection, tenant_id, row, number=fresh)
        if child and row.number:
            renumber_child(connection, tenant_id, row.number, fresh)
        elif child:
            values = {"tenant_id": tenant_id, **msgspec.to_builtins(child)}
            connection.execute(insert(children), values)
    return find_message(connection, tenant_id, row.id)


def postpone_check(connection: Connection, tenant_id: int, row: MessageRow, until: int) -> None:
    if _current(connection, tenant_id, row):
        _change(connection, tenant_id, row, check_at=until)


def any_due(connection: Connection, now: int) -> bool:
    return bool(connection.scalar(select(exists().where(messages.c.check_at <= now))))


def take_due(connection: Connection, now: int, limit: int) -> tuple[list[tuple[int, str]], bool]:
    """Expires and deletes what is due. Returns the messages to resume, and if more may be due."""
    key = (messages.c.tenant_id, messages.c.id)
    query = select(*key, messages.c.state).where(messages.c.check_at <= now)
    query = query.order_by(messages.c.check_at).limit(limit).with_for_update(skip_locked=True)
    due = connection.execute(query).all()
    stalled = [(row.tenant_id, row.id) for row in due if row.state in UNDER_WAY]
    later = update(messages).where(tuple_(*key).in_(stalled))
    connection.execute(later.values(check_at=now + RESUME_MS))
    freed = Counter[int]()
    for tenant_id in {row.tenant_id for row in due}:
        ids = [row.id for row in due if row.tenant_id == tenant_id and row.state not in UNDER_WAY]
        these = (messages.c.tenant_id == tenant_id, messages.c.id.in_(ids))
        freed[tenant_id] -= measure(connection, messages, *these)
        connection.execute(delete(messages).where(*these, messages.c.state != State.KEPT))
        expired = {"state": State.EXPIRED, "data": "", "check_at": now + 7 * DAY}
        connection.execute(update(messages).where(*these).values(expired))
        freed[tenant_id] += measure(connection, messages, *these)
    if freed:
        add_bytes(connection, freed)
    return stalled, len(due) == limit


def list_messages(
    connection: Connection,
    tenant_id: int,
    state: State,
    name: str,
    key: str,
    before: tuple[int, int] | None,
    limit: int,
) -> list[MessageRow]:
    """Lists messages without their data, newest first.

    `before` is a time, and how many of the messages sent at that very time to leave out.
    """
    order = (messages.c.sent_at, messages.c.id)
    query = select(*_WITHOUT_DATA).where(
        messages.c.tenant_id == tenant_id, messages.c.state == state
    )
    for column, wanted in ((messages.c.name, name), (messages.c.key, key)):
        query = query.where(column == wanted) if wanted else query
    if before:
        query = query.where(messages.c.sent_at <= before[0]).offset(max(0, before[1]))
    query = query.order_by(*(column.desc() for column in order)).limit(limit)
    return fetch_all(connection, MessageRow, query)
