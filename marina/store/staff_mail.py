"""Which mail each of a tenant's people wants, and which work they have been told of."""

from collections.abc import Collection, Sequence

from msgspec import Struct
from sqlalchemy import Connection, Index, delete, exists, literal_column, select, tuple_, update

from marina.store.schema import fetch_all, flag, key, number, string, tenant_table, text_key, upsert
from marina.store.tables import items, offers

_ITEM_KEY = ("tenant_id", "number", "serial")

staff_mail = tenant_table(
    "staff_mail",
    text_key("person"),
    flag("new_work", default=False),
    flag("overdue_work", default=False),
    number("checked_at"),  # when a router last looked for work to tell of
    number("reset_at"),  # when a link to reset the password was last asked for
    string("failure"),  # why the last mail was not sent
    number("failed_at"),
)

mailed_items = tenant_table(
    "mailed_items",
    key("number"),
    key("serial"),
    text_key("person"),
    key("due_at"),  # the deadline that had passed, or 0 for a mail about new work
    Index("mailed_items_by_person", "tenant_id", "person"),
)


class StaffMail(Struct, frozen=True):
    tenant_id: int
    person: str
    new_work: bool = False
    overdue_work: bool = False
    failure: str = ""
    failed_at: int = 0


class UnmailedItem(Struct, frozen=True):
    number: int
    serial: int
    specification_id: int
    net: str
    task: str
    status: str
    due_at: int  # as in `mailed_items`


def change_staff_mail(
    connection: Connection, tenant_id: int, person: str, changes: dict[str, object]
) -> None:
    first = upsert(connection.dialect.name, staff_mail).values(
        tenant_id=tenant_id, person=person, **changes
    )
    connection.execute(
        first.on_conflict_do_update(index_elements=staff_mail.primary_key, set_=changes)
    )


def read_staff_mail(connection: Connection, tenant_id: int, person: str) -> StaffMail:
    query = select(staff_mail).filter_by(tenant_id=tenant_id, person=person)
    return next(iter(fetch_all(connection, StaffMail, query)), StaffMail(tenant_id, person))


def list_failures(connection: Connection, tenant_id: int) -> list[StaffMail]:
    query = select(staff_mail).filter_by(tenant_id=tenant_id).where(staff_mail.c.failure != "")
    return fetch_all(connection, StaffMail, query.order_by(staff_mail.c.failed_at.desc()))


def claim_reset(connection: Connection, tenant_id: int, person: str, now: int, pause: int) -> bool:
    """Notes that a reset is asked for. Returns False if another was within the last `pause`."""
    first = upsert(connection.dialect.name, staff_mail).values(
        tenant_id=tenant_id, person=person, reset_at=now
    )
    claim = first.on_conflict_do_update(
        index_elements=staff_mail.primary_key,
        set_={"reset_at": now},
        where=staff_mail.c.reset_at <= now - pause,
    )
    return bool(connection.execute(claim.returning(staff_mail.c.person)).first())


def list_due(connection: Connection, checked_before: int) -> list[StaffMail]:
    """Lists, for all tenants, who wants mail about work and was not checked since then."""
    wanted = staff_mail.c.new_work | staff_mail.c.overdue_work
    query = select(staff_mail).where(wanted, staff_mail.c.checked_at <= checked_before)
    return fetch_all(connection, StaffMail, query.order_by(staff_mail.c.checked_at))


def claim_check(connection: Connection, tenant_id: int, person: str, now: int, pause: int) -> bool:
    """Takes a person's turn for this router, and forgets their items that have ended."""
    this = update(staff_mail).filter_by(tenant_id=tenant_id, person=person)
    due = this.where(staff_mail.c.checked_at <= now - pause)
    if not connection.execute(due.values(checked_at=now)).rowcount:
        return False
    live = exists().where(*(items.c[name] == mailed_items.c[name] for name in _ITEM_KEY))
    theirs = delete(mailed_items).filter_by(tenant_id=tenant_id, person=person)
    connection.execute(theirs.where(~live))
    return True


def unmailed_items(
    connection: Connection,
    tenant_id: int,
    person: str,
    parties: Sequence[str],
    overdue_at: int,
    limit: int,
) -> list[UnmailedItem]:
    """Lists what a person holds or is offered, and has had no mail of.

    With `overdue_at`, that is the work that is overdue then. Without, it is all work.
    """
    due_at = items.c.due_at if overdue_at else literal_column("0")
    mailed = exists().where(
        *(mailed_items.c[name] == items.c[name] for name in _ITEM_KEY),
        mailed_items.c.person == person,
        mailed_items.c.due_at == due_at,
    )
    query = select(*items.c[UnmailedItem.__struct_fields__[:-1]], due_at.label("due_at"))
    query = query.where(items.c.tenant_id == tenant_id, ~mailed)
    if overdue_at:
        query = query.where(items.c.due_at.between(1, overdue_at))
    offered = select(offers.c.number, offers.c.serial).where(
        offers.c.tenant_id == tenant_id, offers.c.party.in_(parties)
    )
    held = query.where(literal_column("NOT free"), items.c.holder == f"person:{person}")
    free = query.where(items.c.free, tuple_(items.c.number, items.c.serial).in_(offered))
    found = (fetch_all(connection, UnmailedItem, one.limit(limit)) for one in (held, free))
    return [item for part in found for item in part]


def mark_mailed(
    connection: Connection, tenant_id: int, person: str, mailed: Collection[UnmailedItem]
) -> None:
    whose = {"tenant_id": tenant_id, "person": person}
    rows = [whose | {"number": i.number, "serial": i.serial, "due_at": i.due_at} for i in mailed]
    connection.execute(upsert(connection.dialect.name, mailed_items).on_conflict_do_nothing(), rows)
