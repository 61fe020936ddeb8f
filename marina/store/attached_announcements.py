"""Announcements of attached engines, from their arrival until a service has taken them.

The outbox cannot hold them: it points into the steps of a case, and these cases have none.
"""

from msgspec import Struct
from sqlalchemy import Connection, Index, bindparam, delete, exists, insert, select, update

from marina.store.schema import DatabaseNow, define_table, identity, number, string
from marina.store.tables import destinations

attached_announcements = define_table(
    "attached_announcements",
    identity(),
    number("tenant_id"),
    number("number"),
    number("destination_id"),
    string("form"),
    number("failures"),
    number("retry_at"),  # until then it holds up the later ones of its case
    Index("attached_announcements_by_destination", "destination_id", "id"),
    Index("attached_announcements_by_case", "tenant_id", "number", "destination_id", "retry_at"),
)
_QUEUE = attached_announcements.c
_AT_ONCE = 32


class Announcement(Struct, frozen=True):
    id: int
    number: int
    form: str
    failures: int


_OTHER = attached_announcements.alias().c
_IS_HELD = exists().where(
    _OTHER.tenant_id == _QUEUE.tenant_id,
    _OTHER.number == _QUEUE.number,
    _OTHER.destination_id == _QUEUE.destination_id,
    _OTHER.retry_at > DatabaseNow(),
)
_DUE = (
    select(*_QUEUE[Announcement.__struct_fields__])
    .where(_QUEUE.destination_id == bindparam("to"), ~_IS_HELD)
    .order_by(_QUEUE.id)
    .limit(_AT_ONCE)
)
_NEXT_OWED = (
    select(_QUEUE.destination_id, _QUEUE.tenant_id)
    .where(_QUEUE.destination_id > bindparam("after"))
    .order_by(_QUEUE.destination_id)
    .limit(1)
)
_ADD = insert(attached_announcements)
_DELETE = delete(attached_announcements).where(_QUEUE.id.in_(bindparam("ids", expanding=True)))


def add_announcements(
    connection: Connection, tenant_id: int, added: list[tuple[int, int, str]]
) -> None:
    """Queues forms, each with its case's number and its destination."""
    names = ("number", "destination_id", "form")
    if rows := [dict(zip(names, one, strict=True), tenant_id=tenant_id) for one in added]:
        connection.execute(_ADD, rows)


def owed_destinations(connection: Connection) -> dict[int, int]:
    """Returns the tenant of each destination that has announcements waiting, by a skip scan."""
    found: dict[int, int] = {}
    while row := connection.execute(_NEXT_OWED, {"after": max(found, default=0)}).first():
        found[row.destination_id] = row.tenant_id
    return found


def due_announcements(connection: Connection, destination_id: int) -> list[Announcement]:
    """Returns a destination's oldest, less those of cases that wait for a retry."""
    return [Announcement(*row) for row in connection.execute(_DUE, {"to": destination_id})]


def settle_announcements(connection: Connection, taken: list[int], waits: dict[int, int]) -> None:
    """Deletes those that were taken, and gives each that failed its wait in milliseconds."""
    connection.execute(_DELETE, {"ids": taken})
    for failed, wait in waits.items():
        later = {"failures": _QUEUE.failures + 1, "retry_at": DatabaseNow() + wait}
        connection.execute(update(attached_announcements).where(_QUEUE.id == failed).values(later))


def drop_if_removed(connection: Connection, destination_id: int) -> None:
    is_present = exists().where(destinations.c.id == destination_id)
    theirs = (_QUEUE.destination_id == destination_id) & ~is_present
    connection.execute(delete(attached_announcements).where(theirs))
