"""When people are away and who stands in for them, and when they last saw their worklist."""

from msgspec import Struct, structs
from sqlalchemy import Column, Connection, Table, Text, delete, insert, select
from sqlalchemy.dialects import postgresql, sqlite

from marina.store.schema import fetch_all, key, metadata, number, string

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
