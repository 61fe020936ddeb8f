"""When people are away and who stands in for them, and what is new on their worklist."""

from msgspec import Struct, structs
from sqlalchemy import Column, Connection, Index, Table, Text, delete, insert, select
from sqlalchemy.dialects import postgresql, sqlite

from marina.store.schema import fetch_all, key, metadata, number, string
from marina.store.tables import items

absences = Table(
    "absences",
    metadata,
    key("tenant_id"),
    Column("person", Text, primary_key=True),
    string("stand_in"),
    string("first_day"),
    string("last_day"),
)

visits = Table(
    "visits",
    metadata,
    key("tenant_id"),
    Column("person", Text, primary_key=True),
    number("seen_until"),
    number("last_at"),
    info={"transient": True},
)

handovers = Table(
    "handovers",
    metadata,
    key("tenant_id"),
    key("number"),
    key("serial"),
    number("at"),
    Index("handovers_by_time", "tenant_id", "at"),
    info={"transient": True},
)


class Absence(Struct, frozen=True):
    """People are named by id, and days as YYYY-MM-DD in the tenant's time zone."""

    person: str
    stand_in: str
    first_day: str
    last_day: str  # empty until further notice


class Visit(Struct, frozen=True):
    seen_until: int  # work that became ready after this is new
    last_at: int


def read_absences(connection: Connection, tenant_id: int) -> list[Absence]:
    return fetch_all(connection, Absence, select(absences).filter_by(tenant_id=tenant_id))


def put_absence(
    connection: Connection, tenant_id: int, person: str, absence: Absence | None
) -> None:
    connection.execute(delete(absences).filter_by(tenant_id=tenant_id, person=person))
    if absence:
        connection.execute(insert(absences), {"tenant_id": tenant_id, **structs.asdict(absence)})


def find_visit(connection: Connection, tenant_id: int, person: str) -> Visit | None:
    query = select(visits).filter_by(tenant_id=tenant_id, person=person)
    return next(iter(fetch_all(connection, Visit, query)), None)


def put_visit(connection: Connection, tenant_id: int, person: str, visit: Visit) -> None:
    upsert = postgresql.insert if connection.dialect.name == "postgresql" else sqlite.insert
    times = structs.asdict(visit)
    first = upsert(visits).values(tenant_id=tenant_id, person=person, **times)
    connection.execute(first.on_conflict_do_update(index_elements=visits.primary_key, set_=times))


def put_handovers(
    connection: Connection, tenant_id: int, number: int, serials: list[int], at: int
) -> None:
    upsert = postgresql.insert if connection.dialect.name == "postgresql" else sqlite.insert
    put = upsert(handovers).on_conflict_do_update(
        index_elements=handovers.primary_key, set_={"at": at}
    )
    case = {"tenant_id": tenant_id, "number": number, "at": at}
    connection.execute(put, [case | {"serial": serial} for serial in sorted(serials)])


def read_handovers(
    connection: Connection, tenant_id: int, after: int, limit: int
) -> list[tuple[int, int]]:
    """Lists case and serial of the open items that were handed over most recently."""
    this = (items.c[one.name] == one for one in handovers.primary_key)
    query = select(handovers.c.number, handovers.c.serial).where(
        handovers.c.tenant_id == tenant_id,
        handovers.c.at > after,
        select(items.c.serial).where(*this).scalar_subquery().is_not(None),
    )
    rows = connection.execute(query.order_by(handovers.c.at.desc()).limit(limit))
    return [(number, serial) for number, serial in rows]
