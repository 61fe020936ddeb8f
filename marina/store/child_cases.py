"""Which case has launched which. A row is written before its launch, and fixes the number."""

from enum import StrEnum

import msgspec
from msgspec import Struct
from sqlalchemy import (
    ColumnElement,
    Connection,
    Index,
    UniqueConstraint,
    and_,
    func,
    insert,
    literal_column,
    select,
    update,
)

from marina.store.cases import of_case
from marina.store.schema import fetch_all, key, number, partial_index, string, tenant_table
from marina.store.tables import cases

children = tenant_table(
    "children",
    key("number"),
    number("parent"),
    string("item"),
    number("started_at"),
    string("codelet"),
    string("state"),
    string("queue"),
    number("room"),
    number("root"),
    number("depth"),
    number("position"),
    UniqueConstraint("tenant_id", "parent", "item", "started_at"),
    Index("children_by_root", "tenant_id", "root", "position"),
    partial_index("children_queued", "tenant_id", "queue", "state", "number", where="room > 0"),
)

_QUEUED = children.c.room > literal_column("0")  # a literal, for the partial index


class Stage(StrEnum):
    WAITING = "waiting"  # for room in its queue
    ADMITTED = "admitted"  # it may have been launched
    LAUNCHED = "launched"  # only one in a queue goes on to these
    OVER = "over"  # it has ended, or was refused or given up


class Child(Struct, kw_only=True):
    number: int
    parent: int
    item: str
    started_at: int  # of the attempt at the parent's item that it answers
    codelet: str
    state: Stage
    queue: str = ""
    room: int = 0  # how many cases of that queue may be open; 0 for no queue
    root: int = 0  # the case that began the family
    depth: int = 0
    position: int = 0  # how many that family had launched by then


def advisory_lock(connection: Connection, tenant_id: int, subject: str) -> None:
    """Locks a subject until the transaction ends. SQLite has one writer, and needs no lock."""
    if connection.dialect.name == "postgresql":
        lock = func.pg_advisory_xact_lock(func.hashtextextended(subject, tenant_id))
        connection.execute(select(lock))


def _this(tenant_id: int, child: int) -> ColumnElement[bool]:
    return and_(children.c.tenant_id == tenant_id, children.c.number == child)


def _children(connection: Connection, *where: ColumnElement[bool]) -> list[Child]:
    query = select(children).where(*where).order_by(children.c.started_at)
    return fetch_all(connection, Child, query)


def find_child(connection: Connection, tenant_id: int, child: int) -> Child | None:
    return next(iter(_children(connection, _this(tenant_id, child))), None)


def child_of(connection: Connection, tenant_id: int, parent: int, item: str) -> Child | None:
    """Finds the child case of the item's latest attempt."""
    theirs = (children.c.tenant_id == tenant_id, children.c.parent == parent)
    return next(reversed(_children(connection, *theirs, children.c.item == item)), None)


def next_in_family(connection: Connection, tenant_id: int, parent: int) -> tuple[int, int, int]:
    """Returns the root, depth and position of a case that this one launches now."""
    above = find_child(connection, tenant_id, parent)
    if above is None:
        root, depth = parent, 0
    else:
        root, depth = above.root, above.depth
    family = (children.c.tenant_id == tenant_id, children.c.root == root)
    last = connection.scalar(select(func.max(children.c.position)).where(*family))
    return root, depth + 1, (last or 0) + 1


def add_child(connection: Connection, tenant_id: int, child: Child) -> Child:
    """Adds a child case, or returns the one that a repeated delivery has added meanwhile."""
    advisory_lock(connection, tenant_id, f"{child.parent}{child.item}")
    present = child_of(connection, tenant_id, child.parent, child.item)
    if present and present.started_at >= child.started_at:
        return present
    connection.execute(insert(children), {"tenant_id": tenant_id, **msgspec.to_builtins(child)})
    return child


def renumber_child(connection: Connection, tenant_id: int, child: int, new: int) -> None:
    connection.execute(update(children).where(_this(tenant_id, child)).values(number=new))


def reuse_child(connection: Connection, tenant_id: int, child: Child) -> None:
    changes = {"started_at": child.started_at, "state": child.state}
    connection.execute(update(children).where(_this(tenant_id, child.number)).values(changes))


def advance_child(
    connection: Connection, tenant_id: int, child: int, new: Stage, *old: Stage
) -> None:
    chosen = update(children).where(_this(tenant_id, child), children.c.state.in_(old or [*Stage]))
    connection.execute(chosen.values(state=new))


def admit_children(connection: Connection, tenant_id: int, queue: str, room: int) -> list[Child]:
    """Fills the queue's room, oldest first. Returns all that are admitted but not yet launched."""
    advisory_lock(connection, tenant_id, queue)
    queued = (children.c.tenant_id == tenant_id, children.c.queue == queue, _QUEUED)
    taking_room = children.c.state.in_((Stage.ADMITTED, Stage.LAUNCHED))
    taken = connection.execute(select(func.count()).where(*queued, taking_room)).scalar_one()
    waiting = select(children.c.number).where(*queued, children.c.state == Stage.WAITING)
    for child in connection.scalars(waiting.order_by("number").limit(max(0, room - taken))).all():
        advance_child(connection, tenant_id, child, Stage.ADMITTED, Stage.WAITING)
    return _children(connection, *queued, children.c.state == Stage.ADMITTED)


def launched_children(
    connection: Connection, tenant_id: int, parent: int, limit: int
) -> list[tuple[int, str, str]]:
    """Lists the number, codelet and item of each case that the parent has launched."""
    query = select(children.c.number, children.c.codelet, children.c.item)
    query = query.join(cases, of_case(children)).order_by(children.c.number).limit(limit)
    theirs = (children.c.tenant_id == tenant_id, children.c.parent == parent)
    return [(row.number, row.codelet, row.item) for row in connection.execute(query.where(*theirs))]
