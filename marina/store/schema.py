"""What all tables share. Times are milliseconds since 1970, and 0 means never."""

from typing import Any, TypeVar

import msgspec
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Connection,
    Executable,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Select,
    Table,
    Text,
    false,
    select,
    text,
    true,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.schema import SchemaItem
from sqlalchemy.sql.functions import FunctionElement

Record = TypeVar("Record")

metadata = MetaData(
    naming_convention={
        "pk": "%(table_name)s_key",
        "uq": "%(table_name)s_%(column_0_N_name)s_unique",
        "fk": "%(table_name)s_%(column_0_name)s_reference",
    }
)


def define_table(name: str, *parts: SchemaItem, **options: Any) -> Table:
    has_identity = any(isinstance(one, Column) and one.autoincrement is True for one in parts)
    return Table(name, metadata, *parts, sqlite_autoincrement=has_identity, **options)


def tenant_table(name: str, *parts: SchemaItem, **options: Any) -> Table:
    """A table whose primary key begins with `tenant_id`."""
    return define_table(name, key("tenant_id"), *parts, **options)


def identity() -> Column[int]:
    """An id that is never reused."""
    kind = BigInteger().with_variant(Integer, "sqlite")
    return Column("id", kind, primary_key=True, autoincrement=True)


def key(name: str) -> Column[int]:
    return Column(name, BigInteger, primary_key=True, autoincrement=False)


def text_key(name: str) -> Column[str]:
    return Column(name, Text, primary_key=True)


def number(name: str) -> Column[int]:
    return Column(name, BigInteger, nullable=False, server_default="0")


def string(name: str) -> Column[str]:
    return Column(name, Text, nullable=False, server_default="")


def flag(name: str, default: bool | None = None) -> Column[bool]:
    given = None if default is None else true() if default else false()
    return Column(name, Boolean, nullable=False, server_default=given)


def blob(name: str) -> Column[bytes]:
    return Column(name, LargeBinary, nullable=False)


def json_value(name: str, default: str | None = None) -> Column[Any]:
    return Column(name, JSON, nullable=False, server_default=default)


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(
        name, *columns, unique=unique, postgresql_where=text(where), sqlite_where=text(where)
    )


class DatabaseNow(FunctionElement[int]):
    """The database's clock: the only one that all machines can agree on."""

    type = BigInteger()
    inherit_cache = True


@compiles(DatabaseNow, "postgresql")
def _now_on_postgresql(*_: Any, **__: Any) -> str:
    return "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS bigint)"


@compiles(DatabaseNow, "sqlite")
def _now_on_sqlite(*_: Any, **__: Any) -> str:
    return "CAST((julianday('now') - 2440587.5) * 86400000 AS integer)"


def fetch_all(connection: Connection, kind: type[Record], query: Executable) -> list[Record]:
    """Runs a query, and makes a record of each row by its columns' names."""
    rows = connection.execute(query).all()
    return msgspec.convert(rows, list[kind], from_attributes=True)  # type: ignore[valid-type]


def upsert(dialect: str, table: Table) -> postgresql.Insert | sqlite.Insert:
    """Begins an INSERT that can take `on_conflict_do_update` or `on_conflict_do_nothing`."""
    return postgresql.insert(table) if dialect == "postgresql" else sqlite.insert(table)


def newest_first(log: Table, subject: str, before: int, limit: int) -> Select[*tuple[Any, ...]]:
    """Selects a page of a log: its rows below the id `before`, about one subject or all."""
    query = select(log).order_by(log.c.id.desc()).limit(limit)
    if subject:
        query = query.where(log.c.subject == subject)
    return query.where(log.c.id < before) if before else query
