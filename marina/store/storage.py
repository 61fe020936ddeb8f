"""The bytes that each tenant stores, and its quota for them.

A row counts as its content and `ROW_BYTES` more, for its keys and indexes. Whoever adds or deletes
rows in the tables of `_SIZES` adjusts the tenant's total, so nothing has to measure a whole tenant.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from msgspec.structs import replace
from sqlalchemy import (
    ColumnElement,
    Connection,
    LargeBinary,
    Table,
    case,
    cast,
    func,
    literal_column,
    select,
)
from sqlalchemy.sql.dml import ReturningInsert

from marina.core.refusals import Cause, Refusal
from marina.store.migrate import all_tables
from marina.store.schema import upsert
from marina.store.steps import ROW_BYTES
from marina.store.tables import storage
from marina.store.tenants import Quotas, change_settings, read_tenant

_ONE_STATEMENT = {"insertmanyvalues_page_size": 16_000}
# By table, the columns that hold its content.
_SIZES = {
    "cases": ("head",),
    "case_parts": ("body",),
    "steps": ("events", "reply"),
    "texts": ("body",),
    "attachments": ("content",),
    "messages": ("data",),
    "notes": ("text",),
    "specifications": ("document", "source"),
    "model_drafts": ("text",),
    "drafts": ("content",),
    "checkouts": ("bundle",),
    "checkout_returns": ("replay",),
}


def storage_full(used: int, quota: int) -> Refusal:
    return Refusal(
        Cause.QUOTA,
        f"This tenant stores {used:,} bytes, and its storage quota is {quota:,}. Erase cases"
        " that are no longer needed, after cancelling open ones, or ask the operator for a higher"
        " quota.",
    )


def read_storage(
    connection: Connection, tenant_ids: Collection[int] | None = None
) -> dict[int, int]:
    """Returns the bytes stored per tenant. One that has never stored anything is left out."""
    query = select(storage.c.tenant_id, storage.c.bytes)
    if tenant_ids is not None:
        query = query.where(storage.c.tenant_id.in_(tenant_ids))
    return dict(connection.execute(query).all())


def add_bytes(connection: Connection, added: Mapping[int, int]) -> dict[int, int]:
    """Adds to tenants' totals, or takes from them, in one statement. Returns the new totals."""
    # Sorted, so that engines lock these rows in one order and cannot deadlock.
    rows = [{"tenant_id": tenant_id, "bytes": size} for tenant_id, size in sorted(added.items())]
    adding = _adding(connection.dialect.name)
    return dict(connection.execute(adding, rows, execution_options=_ONE_STATEMENT).all())


@cache
def _adding(dialect: str) -> ReturningInsert[int, int]:
    """Builds the upsert of `add_bytes`, once: every busy engine runs it each second."""
    statement = upsert(dialect, storage)
    total = storage.c.bytes + statement.excluded.bytes
    changes = {"bytes": case((total > literal_column("0"), total), else_=literal_column("0"))}
    summing = statement.on_conflict_do_update(index_elements=["tenant_id"], set_=changes)
    adding: ReturningInsert[int, int] = summing.returning(storage.c.tenant_id, storage.c.bytes)
    return adding


def charge_storage(
    connection: Connection, tenant_id: int, size: int, by_codelet: bool = False
) -> None:
    """Counts a row that this transaction adds, and refuses it if it does not fit the quota.

    What a codelet adds is never refused, so that open cases go on. Engines stop their loops.
    """
    quota = read_tenant(connection, tenant_id).settings.quotas.storage_bytes
    used = add_bytes(connection, {tenant_id: ROW_BYTES + size})[tenant_id]
    if used > quota and not by_codelet:
        raise storage_full(used - ROW_BYTES - size, quota)


@contextmanager
def counting(
    connection: Connection, tenant_id: int, table: Table, *where: ColumnElement[bool]
) -> Iterator[None]:
    """Counts what the block adds to these rows or takes from them, and refuses nothing.

    For a case's rows, call `refuse_erased` first: an erasure takes its locks in that order.
    """
    add_bytes(connection, {tenant_id: 0})  # its lock makes writers take turns
    before = measure(connection, table, *where)
    yield
    if change := measure(connection, table, *where) - before:
        add_bytes(connection, {tenant_id: change})


def measure(connection: Connection, table: Table, *where: ColumnElement[bool]) -> int:
    """Returns the bytes that these rows count for."""
    if table.name not in _SIZES:
        return 0
    size = sum(_length(connection, table.c[name]) for name in _SIZES[table.name]) + ROW_BYTES
    return int(connection.scalar(select(func.sum(size)).where(*where)) or 0)


def _length(connection: Connection, column: ColumnElement[Any]) -> ColumnElement[int]:
    if connection.dialect.name == "postgresql":
        return func.octet_length(column)
    is_binary = isinstance(column.type, LargeBinary)
    return func.length(column if is_binary else cast(column, LargeBinary))


def measure_tenant(connection: Connection, tenant_id: int) -> int:
    """Returns the bytes that a tenant stores, by reading all its rows."""
    tables = (all_tables().tables[name] for name in _SIZES)
    return sum(measure(connection, table, table.c.tenant_id == tenant_id) for table in tables)


def count_imported(connection: Connection, tenant_id: int, size: int) -> None:
    """Sets an imported tenant's total, and raises a default quota that would stop it."""
    add_bytes(
        connection, {tenant_id: size - read_storage(connection, [tenant_id]).get(tenant_id, 0)}
    )
    quotas = read_tenant(connection, tenant_id).settings.quotas
    if quotas.storage_bytes == Quotas().storage_bytes < 2 * size:
        change_settings(connection, tenant_id, quotas=replace(quotas, storage_bytes=2 * size))
