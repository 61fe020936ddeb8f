"""Each person's own copy of what they last typed for a work item, which outlives the item."""

from msgspec import Struct, structs
from sqlalchemy import ColumnElement, Connection, Index, bindparam, delete, exists, select

from marina.store.erased_cases import refuse_erased
from marina.store.schema import key, number, string, tenant_table, text_key, upsert
from marina.store.storage import counting
from marina.store.tables import items

drafts = tenant_table(
    "drafts",
    key("number"),
    key("serial"),
    text_key("holder"),
    string("title"),
    number("saved_at"),
    string("content"),
    Index("drafts_by_holder", "tenant_id", "holder", "saved_at"),
)


class Draft(Struct, frozen=True):
    number: int
    serial: int
    holder: str
    title: str
    saved_at: int
    content: str = ""


def _this(*key: int | str) -> list[ColumnElement[bool]]:
    return [column == value for column, value in zip(drafts.primary_key, key, strict=True)]


def put_draft(connection: Connection, tenant_id: int, draft: Draft) -> None:
    refuse_erased(connection, tenant_id, draft.number)
    first = upsert(connection.dialect.name, drafts).values(
        tenant_id=tenant_id, **structs.asdict(draft)
    )
    again = {name: first.excluded[name] for name in ("saved_at", "content")}
    put = first.on_conflict_do_update(index_elements=drafts.primary_key, set_=again)
    this = _this(tenant_id, draft.number, draft.serial, draft.holder)
    with counting(connection, tenant_id, drafts, *this):
        connection.execute(put)


_DRAFT = select(*drafts.c[Draft.__struct_fields__]).where(
    *(column == bindparam(column.name) for column in drafts.primary_key)
)


def find_draft(
    connection: Connection, tenant_id: int, case: int, serial: int, holder: str
) -> Draft | None:
    this = {"tenant_id": tenant_id, "number": case, "serial": serial, "holder": holder}
    row = connection.execute(_DRAFT, this).first()
    return Draft(*row) if row else None


def delete_draft(
    connection: Connection, tenant_id: int, case: int, serial: int, holder: str
) -> None:
    refuse_erased(connection, tenant_id, case)
    this = _this(tenant_id, case, serial, holder)
    with counting(connection, tenant_id, drafts, *this):
        connection.execute(delete(drafts).where(*this))


_IS_HELD = exists().where(*(items.c[column.name] == column for column in drafts.primary_key))
_ORPHANED = (
    select(*drafts.c[Draft.__struct_fields__[:-1]])
    .where(drafts.c.tenant_id == bindparam("tenant"), drafts.c.holder == bindparam("holder"))
    .where(~_IS_HELD)
    .order_by(drafts.c.saved_at.desc())
    .limit(bindparam("most"))
)


def orphaned_drafts(connection: Connection, tenant_id: int, holder: str, limit: int) -> list[Draft]:
    """Lists the newest drafts whose items the person no longer holds, without their content."""
    rows = connection.execute(_ORPHANED, {"tenant": tenant_id, "holder": holder, "most": limit})
    return [Draft(*row) for row in rows]
