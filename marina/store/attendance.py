"""When people are away and who stands in for them, and what is new on their worklist."""

from msgspec import Struct, structs
from sqlalchemy import Connection, Index, bindparam, delete, insert, select

from marina.store.schema import fetch_all, key, number, string, tenant_table, text_key, upsert
from marina.store.tables import items

absences = tenant_table(
    "absences",
    text_key("person"),
    string("stand_in"),
    string("first_day"),
    string("last_day"),
)

visits = tenant_table(
    "visits",
    text_key("person"),
    number("seen_until"),
    number("last_at"),
    info={"transient": True},
)

handovers = tenant_table(
    "handovers",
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


_VISIT = select(*visits.c[Visit.__struct_fields__]).filter_by(
    tenant_id=bindparam("tenant"), person=bindparam("person")
)


def find_visit(connection: Connection, tenant_id: int, person: str) -> Visit | None:
    row = connection.execute(_VISIT, {"tenant": tenant_id, "person": person}).first()
    return Visit(*row) if row else None


def put_visit(connection: Connection, tenant_id: int, person: str, visit: Visit) -> None:
    times = structs.asdict(visit)
    first = upsert(connection.dialect.name, visits).values(
        tenant_id=tenant_id, person=person, **times
    )
    connection.execute(first.on_conflict_do_update(index_elements=visits.primary_key, set_=times))


def put_handovers(
    connection: Connection, tenant_id: int, number: int, serials: list[int], at: int
) -> None:
    put = upsert(connection.dialect.name, handovers).on_conflict_do_update(
        index_elements=handovers.primary_key, set_={"at": at}
    )
    case = {"tenant_id": tenant_id, "number": number, "at": at}
    connection.execute(put, [case | {"serial": serial} for serial in sorted(serials)])


_ITS_ITEM = select(items.c.serial).where(*(items.c[c.name] == c for c in handovers.primary_key))
_HANDOVERS = (
    select(handovers.c.number, handovers.c.serial)
    .where(handovers.c.tenant_id == bindparam("tenant"), handovers.c.at > bindparam("after"))
    .where(_ITS_ITEM.scalar_subquery().is_not(None))
    .order_by(handovers.c.at.desc())
    .limit(bindparam("most"))
)


def read_handovers(
    connection: Connection, tenant_id: int, after: int, limit: int
) -> list[tuple[int, int]]:
    """Lists case and serial of the open items that were handed over most recently."""
    rows = connection.execute(_HANDOVERS, {"tenant": tenant_id, "after": after, "most": limit})
    return [(number, serial) for number, serial in rows]
