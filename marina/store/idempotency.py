"""Callers' idempotency keys, each with the request that it was first used for and its reply."""

import msgspec
from msgspec import Struct
from sqlalchemy import (
    JSON,
    Column,
    Connection,
    Index,
    LargeBinary,
    Table,
    Text,
    and_,
    bindparam,
    delete,
    select,
    tuple_,
    update,
)
from sqlalchemy.dialects import postgresql, sqlite

from marina.store.schema import DatabaseNow, key, metadata, number, string

KEPT_MS = 24 * 3600 * 1000

idempotency_keys = _keys = Table(
    "idempotency_keys",
    metadata,
    key("tenant_id"),
    Column("digest", Text, primary_key=True),
    string("request_hash"),
    string("request_id"),  # what its commands are known by in `steps`
    Column("case_numbers", JSON, nullable=False),  # for its launches
    number("created_at"),
    number("status"),  # 0 until it has a reply
    Column("reply", LargeBinary, nullable=False),
    string("secret"),  # in place of a reply that holds one
    Index("idempotency_keys_by_age", "created_at"),
)


class KeyUse(Struct, frozen=True):
    request_hash: str
    request_id: str
    case_numbers: list[int]
    status: int = 0
    reply: bytes = b""
    secret: str = ""


_THIS_KEY = and_(_keys.c.tenant_id == bindparam("tenant"), _keys.c.digest == bindparam("key"))
_EXPIRED = _keys.c.created_at < DatabaseNow() - KEPT_MS
_READ = select(_keys).where(_THIS_KEY)
_CLAIM = {
    name: insert.values(created_at=DatabaseNow())
    .on_conflict_do_update(
        index_elements=_keys.primary_key,
        set_={column.name: column for column in insert.excluded if not column.primary_key},
        where=_EXPIRED,
    )
    .returning(_keys.c.request_id)
    for name, insert in (("postgresql", postgresql.insert(_keys)), ("sqlite", sqlite.insert(_keys)))
}
_ANSWER = update(_keys).where(_THIS_KEY, _keys.c.status == 0)
_SUCCEED = update(_keys).where(_THIS_KEY, ~_keys.c.status.between(200, 299))


def claim_key(connection: Connection, tenant_id: int, digest: str, use: KeyUse) -> KeyUse:
    """Claims a key and returns its first use, which is this one if it is new or has expired."""
    row = {"tenant_id": tenant_id, "digest": digest} | msgspec.structs.asdict(use)
    while not connection.execute(_CLAIM[connection.dialect.name], row).all():
        if first := read_key(connection, tenant_id, digest):
            return first
    return use


def read_key(connection: Connection, tenant_id: int, digest: str) -> KeyUse | None:
    row = connection.execute(_READ, {"tenant": tenant_id, "key": digest}).first()
    return msgspec.convert(row, KeyUse | None, from_attributes=True)


def keep_reply(
    connection: Connection, tenant_id: int, digest: str, status: int, reply: bytes, secret: str
) -> bool:
    """Stores a key's first reply. Only a concurrent repeat's success replaces a refusal."""
    values = {"status": status, "reply": reply, "secret": secret}
    statement = _SUCCEED if status < 300 else _ANSWER
    return connection.execute(statement, {"tenant": tenant_id, "key": digest} | values).rowcount > 0


def delete_key(connection: Connection, tenant_id: int, digest: str) -> None:
    connection.execute(delete(_keys).where(_THIS_KEY), {"tenant": tenant_id, "key": digest})


def replace_case_number(
    connection: Connection, tenant_id: int, digest: str, position: int, taken: int, fresh: int
) -> int:
    """Swaps a taken case number for `fresh`, unless a repeat has done so. Returns the new one."""
    this = {"tenant": tenant_id, "key": digest}
    numbers: list[int] = connection.execute(_READ.with_for_update(), this).one().case_numbers
    if numbers[position] == taken:
        numbers[position] = fresh
        connection.execute(update(_keys).where(_THIS_KEY), this | {"case_numbers": numbers})
    return numbers[position]


def delete_expired_keys(connection: Connection, limit: int) -> int:
    # A subquery is evaluated once, which lets PostgreSQL use the index.
    expired = _keys.c.created_at < select(DatabaseNow() - KEPT_MS).scalar_subquery()
    oldest = select(*_keys.primary_key).where(expired).order_by(_keys.c.created_at).limit(limit)
    chosen = delete(_keys).where(tuple_(*_keys.primary_key).in_(oldest), _EXPIRED)
    return connection.execute(chosen).rowcount
