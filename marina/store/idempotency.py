"""Callers' idempotency keys, each with the request that it was first used for and its reply."""

from collections.abc import Collection, Set

import msgspec
from msgspec import Struct
from sqlalchemy import (
    Connection,
    Index,
    and_,
    bindparam,
    delete,
    literal_column,
    select,
    tuple_,
    update,
)
from sqlalchemy.dialects import postgresql, sqlite

from marina.store.schema import (
    DatabaseNow,
    blob,
    json_value,
    number,
    partial_index,
    string,
    tenant_table,
    text_key,
)

KEPT_MS = 24 * 3600 * 1000
ERASED = 1  # in place of a status: the reply has been erased with its case
IN_STEP = 2  # in place of a status: the reply is that of a step of its one case
_SEVERAL = -1
_CLOCK_MARGIN_MS = 60_000  # between an engine's clock and the database's

idempotency_keys = _keys = tenant_table(
    "idempotency_keys",
    text_key("digest"),
    string("request_hash"),
    string("request_id"),  # what its commands are known by in `steps`
    json_value("case_numbers"),  # for its launches
    number("created_at"),
    number("status"),  # 0 until it has a reply
    blob("reply"),
    string("secret"),  # in place of a reply that holds one
    number("about"),  # the case that the reply may hold data of, or `_SEVERAL`
    string("about_several"),  # then their numbers, with spaces between them
    Index("idempotency_keys_by_age", "created_at"),
    partial_index(
        "idempotency_keys_by_case", "tenant_id", "about", "created_at", where="about <> 0"
    ),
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
_SUCCEED = update(_keys).where(_THIS_KEY, (_keys.c.status == 0) | (_keys.c.status >= 300))
_IS_ABOUT_CASES = _keys.c.about != literal_column("0")  # spelt as in the partial index


def claim_key(connection: Connection, tenant_id: int, digest: str, use: KeyUse) -> KeyUse:
    """Claims a key and returns its first use, which is this one if it is new or has expired."""
    row = {"tenant_id": tenant_id, "digest": digest} | msgspec.structs.asdict(use)
    row |= _about(use.case_numbers if len(use.case_numbers) == 1 else ())
    while not connection.execute(_CLAIM[connection.dialect.name], row).all():
        if first := read_key(connection, tenant_id, digest):
            return first
    return use


def step_key_row(
    tenant_id: int, digest: str, request_hash: str, request_id: str, number: int, at: int
) -> tuple[object, ...]:
    """Gives the row of a key that an engine commits with the step that answers it."""
    numbers = f"[{number}]"
    return (tenant_id, digest, request_hash, request_id, numbers, at, IN_STEP, b"", "", number, "")


def _about(cases: Collection[int]) -> dict[str, int | str]:
    if len(cases) > 1:
        return {"about": _SEVERAL, "about_several": " ".join(map(str, cases))}
    return {"about": next(iter(cases), 0), "about_several": ""}


def read_key(connection: Connection, tenant_id: int, digest: str) -> KeyUse | None:
    row = connection.execute(_READ, {"tenant": tenant_id, "key": digest}).first()
    return msgspec.convert(row, KeyUse | None, from_attributes=True)


def keep_reply(
    connection: Connection,
    tenant_id: int,
    digest: str,
    status: int,
    reply: bytes,
    secret: str,
    cases: Collection[int] = (),
) -> bool:
    """Stores a key's first reply. Only a concurrent repeat's success replaces a refusal.

    The reply is erased with any of `cases`.
    """
    values = {"status": status, "reply": reply, "secret": secret, **_about(cases)}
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
        about = _about(numbers if len(numbers) == 1 else ())
        changes = {**this, "case_numbers": numbers, **about}
        connection.execute(update(_keys).where(_THIS_KEY), changes)
    return numbers[position]


def replies_about_several(
    connection: Connection, tenant_id: int, cases: Set[int], ended_at: int
) -> list[str]:
    """Finds the keys, claimed before the cases' end, whose replies they share with other cases."""
    query = select(_keys.c.digest, _keys.c.about_several).where(_keys.c.tenant_id == tenant_id)
    query = query.where(_keys.c.about == _SEVERAL, _IS_ABOUT_CASES)
    query = query.where(_keys.c.created_at < ended_at + _CLOCK_MARGIN_MS)
    wanted = set(map(str, cases))
    rows = connection.execute(query).all()
    return [digest for digest, about in rows if not wanted.isdisjoint(about.split())]


def erase_replies(
    connection: Connection, tenant_id: int, cases: list[int], digests: Collection[str]
) -> None:
    """Erases the replies about these cases, and of these keys. A repeat still does nothing."""
    erasing = update(_keys).where(_keys.c.tenant_id == tenant_id)
    erasing = erasing.values(status=ERASED, reply=b"", secret="", **_about(()))
    connection.execute(erasing.where(_keys.c.about.in_(cases), _IS_ABOUT_CASES))
    if digests:
        named = erasing.where(_keys.c.digest == bindparam("key"))
        connection.execute(named, [{"key": digest} for digest in digests])


def delete_expired_keys(connection: Connection, limit: int) -> int:
    # A subquery is evaluated once, which lets PostgreSQL use the index.
    expired = _keys.c.created_at < select(DatabaseNow() - KEPT_MS).scalar_subquery()
    oldest = select(*_keys.primary_key).where(expired).order_by(_keys.c.created_at).limit(limit)
    chosen = delete(_keys).where(tuple_(*_keys.primary_key).in_(oldest), _EXPIRED)
    return connection.execute(chosen).rowcount
