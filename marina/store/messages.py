"""Messages on their way to a case. Engines write who waits, in `tables.waits`.

A message is first claimed for one waiting item, and only then delivered. So whoever repeats a
delivery repeats it at the same case, which takes it once. All that concerns one name and key
happens under one lock, so a message and a wait that arrive together cannot miss each other.
No message passes an older one that is claimed, so whatever ends a claim also makes the next.

A kept message whose key a case has used may be late, or a repeat. It holds that case's `number`,
so it is erased with that case, and it goes to no other that was launched after it was sent.
"""

from collections import Counter
from collections.abc import Collection
from enum import StrEnum
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    Index,
    Select,
    and_,
    bindparam,
    delete,
    exists,
    func,
    insert,
    literal,
    or_,
    select,
    tuple_,
    update,
)

from marina.core.times import DAY
from marina.store.cases import HAS_REFERENCE, of_case
from marina.store.child_cases import Child, advisory_lock, children, renumber_child
from marina.store.schema import fetch_all, flag, number, string, tenant_table, text_key
from marina.store.storage import add_bytes, charge_storage, measure
from marina.store.tables import awaited_keys, cases, specifications, waits

_Query = TypeVar("_Query", bound=Select[*tuple[Any, ...]])

RESUME_MS = 5000  # after which another router takes over a delivery that has not ended

messages = tenant_table(
    "messages",
    text_key("id"),
    string("name"),
    string("key"),
    string("data"),  # emptied once it is no longer needed
    flag("broadcast", default=False),
    string("state"),
    string("actor"),
    string("sender"),  # the id of the work item that has sent it
    number("sent_at"),
    number("expires_at"),
    number("check_at"),  # when it is resumed, expires or is deleted, whichever its state asks for
    number("number"),  # the case that it goes to or, while it is kept, that has used its key
    number("serial"),  # of the waiting item there
    number("specification_id"),  # that it launches
    string("cause"),  # of a refusal
    string("models"),  # that it may go to: a JSON array of specifications' keys, or empty for all
    flag("any_case", default=False),
    Index("messages_by_key", "tenant_id", "state", "name", "key", "sent_at"),
    Index("messages_by_time", "tenant_id", "state", "sent_at", "id"),
    Index("messages_by_check", "check_at"),
    Index("messages_by_case", "tenant_id", "number"),
    Index("messages_by_key_alone", "tenant_id", "key"),
)


class State(StrEnum):
    KEPT = "kept"
    CLAIMED = "claimed"
    LAUNCHING = "launching"
    BROADCASTING = "broadcasting"
    DELIVERED = "delivered"
    LAUNCHED = "launched"
    EXPIRED = "expired"
    REFUSED = "refused"


UNDER_WAY = (State.CLAIMED, State.LAUNCHING, State.BROADCASTING)


class MessageRow(Struct, kw_only=True):
    id: str
    name: str
    key: str
    data: str = ""
    broadcast: bool = False
    state: State = State.KEPT
    actor: str = ""
    sender: str = ""
    sent_at: int
    expires_at: int
    number: int = 0
    serial: int = 0
    specification_id: int = 0
    cause: str = ""
    models: str = ""
    any_case: bool = False

    @property
    def can_be_late(self) -> bool:
        return bool(self.key) and not self.any_case


class Wait(Struct, frozen=True):
    key: str
    number: int
    serial: int


_WITHOUT_DATA: list[ColumnElement[Any]] = [column for column in messages.c if column.name != "data"]
_WITHOUT_DATA.append(literal("").label("data"))
_THIS = and_(messages.c.tenant_id == bindparam("tenant"), messages.c.id == bindparam("message"))
_READ = select(messages).where(_THIS)
_UPDATE = update(messages).where(_THIS)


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


def _next_pair(connection: Connection, address: dict[str, Any]) -> tuple[Any, Any] | None:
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


def _user_of_key(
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
        last = max(at or 0 for at in connection.execute(_LAST_UNTAKEN, address).one())
        ahead = max(0, last + 1 - row.sent_at)
        row.sent_at, row.expires_at = row.sent_at + ahead, row.expires_at + ahead
        wanted = address | {"now": row.sent_at, "passed": []}
        wait = connection.execute(_within(_UNCLAIMED, row.models), wanted).first()
        if wait and not _next_pair(connection, wanted):
            row.state, row.number, row.serial = State.CLAIMED, wait.number, wait.serial
        elif row.specification_id and not wait:
            row.state = State.LAUNCHING
        else:
            row.number = _user_of_key(connection, tenant_id, row, takers)
    check_at = row.expires_at if row.state is State.KEPT else row.sent_at + RESUME_MS
    values = {"tenant_id": tenant_id, "check_at": check_at, **msgspec.to_builtins(row)}
    connection.execute(insert(messages), values)
    charge_storage(connection, tenant_id, len(row.data.encode()))
    return row


def claim_next(
    connection: Connection, tenant_id: int, name: str, key: str, now: int, passed: Collection[int]
) -> MessageRow | None:
    """Pairs the oldest kept message with the first waiting item outside the `passed` cases."""
    _lock(connection, tenant_id, name, key)
    address = {"tenant": tenant_id, "name": name, "key": key}
    if not (pair := _next_pair(connection, address | {"now": now, "passed": list(passed)})):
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
            used_by = _user_of_key(connection, tenant_id, row, connection.scalars(model).all())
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
