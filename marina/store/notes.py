"""The notes that people and programs write on a case. They are only ever added."""

from msgspec import Struct, structs
from sqlalchemy import Connection, bindparam, func, insert, select

from marina.core.refusals import Cause, Refusal, no_such_case
from marina.store.schema import key, number, string, tenant_table
from marina.store.storage import charge_storage
from marina.store.tables import cases

MOST_PER_CASE = 1000

notes = tenant_table(
    "notes",
    key("number"),
    key("serial"),
    number("at"),
    string("author"),  # a user name, or the name of an API key
    string("person"),  # the author's id, if it is one of the tenant's people
    string("text"),
    string("request_id"),
)


class Note(Struct, frozen=True):
    number: int
    serial: int
    at: int
    author: str
    person: str
    text: str


_NOTES = select(*notes.c[Note.__struct_fields__])
_NEWEST = (
    _NOTES.filter_by(tenant_id=bindparam("tenant"), number=bindparam("case"))
    .where(notes.c.serial < bindparam("before"))
    .order_by(notes.c.serial.desc())
    .limit(bindparam("most"))
)
_COUNTS = (
    select(notes.c.number, func.count())
    .where(notes.c.tenant_id == bindparam("tenant"), notes.c.number.in_(bindparam("cases")))
    .group_by(notes.c.number)
)


def add_note(connection: Connection, tenant_id: int, note: Note, request_id: str) -> Note:
    """Stores a note under the case's next serial. A repeated request gets its first note."""
    this = {"tenant_id": tenant_id, "number": note.number}
    # The lock puts the writers of one case in turn, and keeps out its erasure.
    if not connection.scalar(select(cases.c.number).filter_by(**this).with_for_update()):
        raise no_such_case(note.number)
    if first := connection.execute(_NOTES.filter_by(**this, request_id=request_id)).first():
        return Note(*first)
    last = connection.scalar(select(func.max(notes.c.serial)).filter_by(**this)) or 0
    if last >= MOST_PER_CASE:
        raise Refusal(Cause.LIMIT, f"A case can have {MOST_PER_CASE:,} notes at most.")
    charge_storage(connection, tenant_id, len(note.text.encode()))
    note = structs.replace(note, serial=last + 1)
    row = {"tenant_id": tenant_id, "request_id": request_id, **structs.asdict(note)}
    connection.execute(insert(notes), row)
    return note


def read_notes(
    connection: Connection, tenant_id: int, case: int, before: int, limit: int
) -> list[Note]:
    """Lists a case's notes, the newest first. `before` is a serial, or 0 for all."""
    page = {"tenant": tenant_id, "case": case, "before": before or MOST_PER_CASE + 1, "most": limit}
    return [Note(*row) for row in connection.execute(_NEWEST, page)]


def count_notes(connection: Connection, tenant_id: int, numbers: set[int]) -> dict[int, int]:
    return dict(connection.execute(_COUNTS, {"tenant": tenant_id, "cases": list(numbers)}).all())
