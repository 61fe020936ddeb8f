"""Partitions that are checked out for offline work, and the work that has come back."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import (
    ColumnElement,
    Connection,
    Index,
    Select,
    bindparam,
    delete,
    exists,
    insert,
    literal_column,
    select,
    tuple_,
    update,
)

from marina.store.erased_cases import refuse_erased
from marina.store.schema import (
    DatabaseNow,
    blob,
    json_value,
    key,
    number,
    partial_index,
    string,
    tenant_table,
    text_key,
)
from marina.store.steps import ROW_BYTES
from marina.store.storage import add_bytes, charge_storage, counting
from marina.store.tables import attachments, cases

checkouts = tenant_table(
    "checkouts",
    key("id"),  # random
    number("number"),
    number("specification_id"),
    string("person"),  # empty for an API key
    string("taker"),
    string("net"),
    json_value("tasks"),
    number("created_at"),
    number("expires_at"),
    string("state"),
    number("ended_at"),
    blob("bundle"),  # empty until the tasks are reserved
    string("tokens"),  # the digests of those that phones have for its return, between spaces
    Index("checkouts_by_case", "tenant_id", "number"),
    Index("checkouts_by_time", "tenant_id", "created_at", "id"),
    Index("checkouts_by_person", "tenant_id", "person", "created_at", "id"),
)
checkout_returns = tenant_table(
    "checkout_returns",
    key("checkout"),
    text_key("digest"),
    number("number"),
    number("at"),
    string("refusal"),  # empty for the work that took effect
    blob("replay"),
    Index("checkout_returns_by_case", "tenant_id", "number"),
    partial_index("checkout_returns_refused", "tenant_id", "checkout", where="refusal <> ''"),
)

MOST_RETURNS = 10
_MOST_TOKENS = 10
_IS_REFUSED = checkout_returns.c.refusal != literal_column("''")  # as the partial index says it


class State(StrEnum):
    OUT = "out"
    RETURNED = "returned"
    REVOKED = "revoked"


class Checkout(Struct, frozen=True):
    id: int
    number: int
    specification_id: int
    person: str
    taker: str
    net: str
    tasks: list[str]
    created_at: int
    expires_at: int
    state: str = State.OUT
    ended_at: int = 0
    case_state: str = ""
    kept: bool = False  # work has come back, and none has taken effect

    @property
    def holder(self) -> str:
        return f"device:{self.id}"


class Return(Struct, frozen=True):
    digest: str
    at: int
    refusal: str
    replay: bytes


def _this(tenant_id: int, checkout: int) -> ColumnElement[bool]:
    return (checkouts.c.tenant_id == tenant_id) & (checkouts.c.id == checkout)


def _selected() -> Select[Any]:
    own = (checkouts.c[name] for name in Checkout.__struct_fields__[:-2])
    of_case = (cases.c.tenant_id == checkouts.c.tenant_id) & (cases.c.number == checkouts.c.number)
    refused = exists().where(
        checkout_returns.c.tenant_id == checkouts.c.tenant_id,
        checkout_returns.c.checkout == checkouts.c.id,
        _IS_REFUSED,
    )
    kept = ((checkouts.c.state != State.RETURNED) & refused).label("kept")
    return select(*own, cases.c.state.label("case_state"), kept).join_from(
        checkouts, cases, of_case
    )


def add_checkout(connection: Connection, tenant_id: int, checkout: Checkout) -> None:
    columns = {name: value for name, value in asdict(checkout).items() if name in checkouts.c}
    charge_storage(connection, tenant_id, 0)
    connection.execute(insert(checkouts).values(tenant_id=tenant_id, bundle=b"", **columns))


def remove_checkout(connection: Connection, tenant_id: int, checkout: Checkout) -> None:
    _lock(connection, tenant_id, checkout)
    with counting(connection, tenant_id, checkouts, this := _this(tenant_id, checkout.id)):
        connection.execute(delete(checkouts).where(this))


def keep_bundle(connection: Connection, tenant_id: int, checkout: Checkout, bundle: bytes) -> None:
    _lock(connection, tenant_id, checkout)
    with counting(connection, tenant_id, checkouts, this := _this(tenant_id, checkout.id)):
        connection.execute(update(checkouts).where(this).values(bundle=bundle))


def bundle_of(connection: Connection, tenant_id: int, checkout: int) -> bytes:
    return connection.scalar(select(checkouts.c.bundle).where(_this(tenant_id, checkout))) or b""


def read_checkout(connection: Connection, tenant_id: int, checkout: int) -> Checkout | None:
    row = connection.execute(_selected().where(_this(tenant_id, checkout))).first()
    return Checkout(**row._asdict()) if row else None


_NEWEST = (
    _selected()
    .where(checkouts.c.tenant_id == bindparam("tenant"))
    .order_by(checkouts.c.created_at.desc(), checkouts.c.id.desc())
    .limit(bindparam("most"))
)
_NEWEST_OF_PERSON = _NEWEST.where(checkouts.c.person == bindparam("person"))


def list_checkouts(
    connection: Connection,
    tenant_id: int,
    person: str | None,
    case: int,
    before: tuple[int, int] | None,
    limit: int,
    versions: tuple[int, ...] | None = None,
    only_kept: bool = False,
) -> list[Checkout]:
    """Lists a page of check-outs, the newest first."""
    query = _NEWEST if person is None else _NEWEST_OF_PERSON
    if case:
        query = query.where(checkouts.c.number == case)
    if versions is not None:
        query = query.where(checkouts.c.specification_id.in_(versions))
    if only_kept:
        refused = select(checkout_returns.c.checkout).filter_by(tenant_id=tenant_id)
        query = query.where(checkouts.c.id.in_(refused.where(_IS_REFUSED)))
        query = query.where(checkouts.c.state != State.RETURNED)
        # They are few. The sum keeps the planner from reading all check-outs by time instead.
        query = query.order_by(None).order_by(
            (checkouts.c.created_at + 0).desc(), checkouts.c.id.desc()
        )
    if before:
        query = query.where(tuple_(checkouts.c.created_at, checkouts.c.id) < before)
    rows = connection.execute(query, {"tenant": tenant_id, "person": person, "most": limit})
    return [Checkout(**row._asdict()) for row in rows]


def mark_revoked(connection: Connection, tenant_id: int, checkout: int) -> None:
    still_out = update(checkouts).where(_this(tenant_id, checkout), checkouts.c.state == State.OUT)
    connection.execute(still_out.values(state=State.REVOKED, ended_at=DatabaseNow()))


def tokens_of(connection: Connection, tenant_id: int, checkout: int) -> list[str]:
    digests = connection.scalar(select(checkouts.c.tokens).where(_this(tenant_id, checkout)))
    return str(digests or "").split()


def add_token(connection: Connection, tenant_id: int, checkout: Checkout, digest: str) -> None:
    _lock(connection, tenant_id, checkout)
    if digest not in (known := tokens_of(connection, tenant_id, checkout.id)):
        newest = " ".join([*known, digest][-_MOST_TOKENS:])
        connection.execute(
            update(checkouts).where(_this(tenant_id, checkout.id)).values(tokens=newest)
        )


def returns_of(connection: Connection, tenant_id: int, checkout: int) -> list[Return]:
    table = checkout_returns.c
    query = select(*(table[name] for name in Return.__struct_fields__))
    query = query.where(table.tenant_id == tenant_id, table.checkout == checkout)
    return [Return(*row) for row in connection.execute(query.order_by(table.at, table.digest))]


def _lock(connection: Connection, tenant_id: int, checkout: Checkout) -> None:
    refuse_erased(connection, tenant_id, checkout.number)
    this = select(checkouts.c.id).where(_this(tenant_id, checkout.id))
    connection.execute(this.with_for_update())


def record_return(connection: Connection, tenant_id: int, checkout: Checkout, made: Return) -> None:
    """Records returned work. It replaces an earlier refusal of the same work, never a success."""
    _lock(connection, tenant_id, checkout)
    table = checkout_returns.c
    same = (
        table.tenant_id == tenant_id,
        table.checkout == checkout.id,
        table.digest == made.digest,
    )
    if connection.scalar(select(table.refusal).where(*same)) == "":
        return
    keys = {"tenant_id": tenant_id, "checkout": checkout.id, "number": checkout.number}
    with counting(connection, tenant_id, checkout_returns, *same):
        connection.execute(delete(checkout_returns).where(*same))
        connection.execute(insert(checkout_returns).values(keys | asdict(made)))
    if not made.refusal:
        this = update(checkouts).where(_this(tenant_id, checkout.id))
        connection.execute(this.values(state=State.RETURNED, ended_at=made.at))


def discard_return(connection: Connection, tenant_id: int, checkout: Checkout, digest: str) -> bool:
    """Deletes work that took no effect. Returns False if there is none with this digest."""
    _lock(connection, tenant_id, checkout)
    table = checkout_returns.c
    this = (table.tenant_id == tenant_id, table.checkout == checkout.id, table.digest == digest)
    with counting(connection, tenant_id, checkout_returns, *this):
        return bool(connection.execute(delete(checkout_returns).where(*this, _IS_REFUSED)).rowcount)


def add_returned_files(
    connection: Connection,
    tenant_id: int,
    checkout: Checkout,
    files: Mapping[int, tuple[str, bytes]],
) -> None:
    """Stores files under the ids that the case data uses. An id that is taken keeps its file.

    They pass the quota, since the device may have the only copy. A check-out does not.
    """
    _lock(connection, tenant_id, checkout)
    owner = {"tenant_id": tenant_id, "number": checkout.number, "person": checkout.person}
    known = select(attachments.c.id).where(attachments.c.tenant_id == tenant_id)
    taken = set(connection.scalars(known.where(attachments.c.id.in_(files))))
    for file_id in files.keys() - taken:
        name, content = files[file_id]
        add_bytes(connection, {tenant_id: ROW_BYTES + len(content)})
        file = {"id": file_id, "name": name, "size": len(content), "content": content}
        connection.execute(insert(attachments).values(added_at=DatabaseNow(), **owner, **file))
