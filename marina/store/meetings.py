"""Who waits at which meeting point. Meeting and giving up exclude each other."""

import msgspec
from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, Index, and_, delete, insert, select, update

from marina.store.child_cases import advisory_lock
from marina.store.schema import fetch_all, key, number, string, tenant_table, text_key

_WAITING, _LEFT = "waiting", "left"

arrivals = tenant_table(
    "arrivals",
    key("number"),
    text_key("item"),
    number("started_at"),
    string("point"),  # a digest of its name, the key and the number of parties
    string("meeting"),  # waiting, left, or the id of the item whose arrival completed it
    string("data"),
    Index("arrivals_by_point", "tenant_id", "point", "meeting"),
)


class Arrival(Struct):
    number: int
    item: str
    started_at: int
    point: str
    data: str
    meeting: str = _WAITING


def _this(tenant_id: int, case: int, item: str) -> ColumnElement[bool]:
    return and_(
        arrivals.c.tenant_id == tenant_id, arrivals.c.number == case, arrivals.c.item == item
    )


def _at(tenant_id: int, point: str, meeting: str) -> ColumnElement[bool]:
    here = and_(arrivals.c.tenant_id == tenant_id, arrivals.c.point == point)
    return and_(here, arrivals.c.meeting == meeting)


def _read(connection: Connection, where: ColumnElement[bool]) -> list[Arrival]:
    query = select(arrivals).where(where).order_by("started_at", "number", "item")
    return fetch_all(connection, Arrival, query)


def arrive(
    connection: Connection, tenant_id: int, arrival: Arrival, parties: int, gives_up: bool
) -> list[Arrival]:
    """Records an arrival, and returns all parties once they have met. Safe to repeat."""
    advisory_lock(connection, tenant_id, arrival.point)
    this = _this(tenant_id, arrival.number, arrival.item)
    earlier = next(iter(_read(connection, this)), None)
    if earlier and earlier.meeting not in (_WAITING, _LEFT):
        if earlier.started_at < arrival.started_at:
            connection.execute(update(arrivals).where(this).values(started_at=arrival.started_at))
        return _read(connection, _at(tenant_id, earlier.point, earlier.meeting))
    if earlier and (earlier.started_at, True) > (arrival.started_at, gives_up):
        return []  # a repeat, or news of an earlier attempt
    row = msgspec.structs.asdict(arrival) | ({"meeting": _LEFT, "data": ""} if gives_up else {})
    connection.execute(delete(arrivals).where(this))
    connection.execute(insert(arrivals), {"tenant_id": tenant_id, **row})
    waiting = _at(tenant_id, arrival.point, _WAITING)
    present = _read(connection, waiting)
    if gives_up or len(present) < parties:
        return []
    meeting = f"{arrival.number}{arrival.item}"
    connection.execute(update(arrivals).where(waiting).values(meeting=meeting))
    return present


def leave(connection: Connection, tenant_id: int, case: int, item: str, before: int) -> None:
    """Withdraws a waiting arrival, if it started by `before`: the event may come twice."""
    this = and_(_this(tenant_id, case, item), arrivals.c.started_at <= before)
    for point in connection.scalars(select(arrivals.c.point).where(this)).all():
        advisory_lock(connection, tenant_id, point)
        still_waiting = update(arrivals).where(this, arrivals.c.meeting == _WAITING)
        connection.execute(still_waiting.values(meeting=_LEFT, data=""))


def partners(
    connection: Connection, tenant_id: int, case: int, limit: int
) -> list[tuple[int, str]]:
    """Lists the cases that this one has met, each with this one's item."""
    mine, theirs = arrivals, arrivals.alias()
    together = (mine.c[name] == theirs.c[name] for name in ("tenant_id", "point", "meeting"))
    query = select(theirs.c.number, mine.c.item).join_from(mine, theirs, and_(*together))
    query = query.where(mine.c.tenant_id == tenant_id, mine.c.number == case)
    query = query.where(theirs.c.number != case, mine.c.meeting.not_in((_WAITING, _LEFT)))
    rows = connection.execute(query.order_by(theirs.c.number).limit(limit))
    return [(other, item) for other, item in rows]
