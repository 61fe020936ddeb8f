"""The central database on PostgreSQL."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache, partial
from itertools import count
from time import monotonic

import asyncpg
import msgspec
from sqlalchemy import Connection, event
from sqlalchemy.exc import DBAPIError, DisconnectionError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.ext.asyncio import create_async_engine
from sqlalchemy.pool import ConnectionPoolEntry

from store.commits import Batch, Channel, Contested, Rejected, Statement, Superseded
from store.database import Database, DatabaseUnavailable, Result
from store.servers import connect_to_any
from store.suitability import KEPT_CONNECTIONS

CONNECT_SECONDS = 5
COMMIT_SECONDS = 10  # well within the time for which routers hold a call
_LOST_SECONDS = 10
_TURN_SECONDS = 0.05
_FULL_SECONDS = 0.05

_SETTINGS = {
    "application_name": "marina",
    "synchronous_commit": "on",  # whatever the server's default is
    "default_transaction_isolation": "read committed",
    "jit": "off",
    # Or a node that is lost would keep its connections and snapshots for two hours.
    "tcp_keepalives_idle": "10",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "4",
}
_QUERY_SETTINGS = _SETTINGS | {
    # A frozen process must not keep the locks of its transaction.
    "idle_in_transaction_session_timeout": "5s",
    # A plan that was made while a table was small must not outlive its growth.
    "plan_cache_mode": "force_custom_plan",
}
# A commit reaches rows by key only, so one plan serves for good if it may not scan.
_COMMIT_SETTINGS = _SETTINGS | {
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
}
# SQLSTATE classes: connection, log-in, no such database, rollback, resources, shutdown, system.
_OUTAGES = ("08", "25", "28", "3D", "40", "53", "55", "57", "58")
_CLIENT_ERRORS = (asyncpg.InterfaceError, asyncpg.InternalClientError)
_CONNECT_ERRORS = (OSError, OverflowError, ValueError, asyncpg.PostgresError, *_CLIENT_ERRORS)
_ARRAY_TYPES = {int: "text::bigint[]", bool: "text::boolean[]", str: "text[]", bytes: "bytea[]"}

_json = msgspec.json.encode


class Postgresql(Database):
    def __init__(self, url: str) -> None:
        """In libpq's form, which may name several hosts. The one that is primary is used."""
        self._url = url
        self._pool = create_async_engine(
            "postgresql+asyncpg://",
            async_creator=lambda: self._connect(_QUERY_SETTINGS),
            pool_size=KEPT_CONNECTIONS,
            max_overflow=KEPT_CONNECTIONS,
            pool_use_lifo=True,
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
        )
        self._kept = asyncio.Semaphore(KEPT_CONNECTIONS)
        event.listen(self._pool.sync_engine, "checkout", _refuse_if_closed)

    async def _connect(self, settings: dict[str, str]) -> "asyncpg.Connection":
        connect = partial(
            asyncpg.connect,
            timeout=CONNECT_SECONDS,
            server_settings=settings,
            statement_cache_size=512,
            target_session_attrs="primary",
        )
        try:
            connection = await connect_to_any(self._url, connect)
            _notice_a_lost_machine(connection)
            return connection
        except _CONNECT_ERRORS as error:
            raise DatabaseUnavailable.because(error) from error

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        """A further connection costs as much as twenty queries, so first wait for a kept one."""
        try:
            async with asyncio.timeout(_TURN_SECONDS if self._kept.locked() else None):
                is_kept: bool = await self._kept.acquire()
        except TimeoutError:
            is_kept = False
        try:
            yield
        finally:
            if is_kept:
                self._kept.release()

    async def _on_a_connection(self, run: Callable[[Connection], Result]) -> Result:
        """If the server takes no more connections, one of ours will be free in a moment."""
        until = monotonic() + CONNECT_SECONDS
        while True:
            try:
                async with self._turn(), self._pool.connect() as connection:
                    return await connection.run_sync(run)
            except DatabaseUnavailable as error:
                is_full = isinstance(error.__cause__, asyncpg.TooManyConnectionsError)
                if not is_full or monotonic() > until:
                    raise
            await asyncio.sleep(_FULL_SECONDS)

    async def _run(
        self, query: Callable[[Connection], Result], writes: bool, atomic: bool
    ) -> Result:
        def run(connection: Connection) -> Result:
            if atomic:
                level = "READ COMMITTED" if writes else "REPEATABLE READ"
                connection.execution_options(isolation_level=level)
            with connection.begin():
                if atomic and not writes:  # a long export blocks nobody
                    connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
                return query(connection)

        try:
            return await self._on_a_connection(run)
        except DBAPIError as error:
            state = getattr(error.orig, "sqlstate", None) or ""
            if error.connection_invalidated or state.startswith(_OUTAGES):
                raise DatabaseUnavailable.because(error) from error
            raise
        except (OSError, PoolTimeout, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
            raise DatabaseUnavailable.because(error) from error

    async def channel(self, engine_id: int, epoch: int) -> Channel:
        return _Channel(await self._connect(_COMMIT_SETTINGS), engine_id, epoch)

    async def close(self) -> None:
        await self._pool.dispose()


def _notice_a_lost_machine(connection: "asyncpg.Connection") -> None:
    """It closes nothing, so a query would wait for good. asyncpg has no setting for this."""
    line = connection._transport.get_extra_info("socket")  # type: ignore[attr-defined]
    if line.family != socket.AF_UNIX and hasattr(socket, "TCP_USER_TIMEOUT"):
        line.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 2)
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 1)
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _LOST_SECONDS * 1000)


def _refuse_if_closed(_: object, entry: ConnectionPoolEntry, __: object) -> None:
    """After a restart of the server the pool then connects anew, and no ping is needed."""
    if entry.driver_connection is None or entry.driver_connection.is_closed():
        raise DisconnectionError


class _Channel:
    """Commits are single autocommit statements, so a frozen engine holds no lock."""

    def __init__(self, connection: "asyncpg.Connection", engine_id: int, epoch: int) -> None:
        self._connection = connection
        self._fence = (engine_id, epoch)

    async def commit(self, batch: Batch) -> None:
        arrays = [
            _array_literal(values) if as_text else values
            for statement, rows in batch.items()
            for as_text, values in zip(_as_text(statement), zip(*rows, strict=True), strict=True)
        ]
        try:
            held = await self._connection.fetchval(
                _fenced_sql(tuple(batch)), *self._fence, *arrays, timeout=COMMIT_SECONDS
            )
        except asyncpg.IntegrityConstraintViolationError as error:
            raise Contested from error
        except (asyncpg.DataError, asyncpg.ProgramLimitExceededError) as error:
            raise Rejected from error
        except (OSError, asyncpg.PostgresError, *_CLIENT_ERRORS) as error:
            if getattr(error, "sqlstate", "08").startswith(_OUTAGES):
                raise DatabaseUnavailable.because(error) from error
            raise
        if not held:
            raise Superseded

    def close(self) -> None:
        self._connection.terminate()


def _array_literal(values: tuple[int, ...]) -> str:
    """asyncpg inspects each element of an array, which costs ten times as much as this."""
    return f"{{{_json(values)[1:-1].decode()}}}"


@cache
def _as_text(statement: Statement) -> tuple[bool, ...]:
    return tuple(column.type.python_type in (int, bool) for column in statement.columns)


@cache
def _fenced_sql(statements: tuple[Statement, ...]) -> str:
    numbers = count(3)
    parts: list[str] = []
    for statement in statements:
        arrays = (
            f"${next(numbers)}::{_ARRAY_TYPES[c.type.python_type]}" for c in statement.columns
        )
        rows = f"SELECT * FROM unnest({', '.join(arrays)}) WHERE EXISTS (TABLE fence)"
        table, names = statement.table.name, statement.names()
        if statement.deletes:
            sql = f"DELETE FROM {table} WHERE ({names}) IN ({rows})"
        else:
            sql = f"INSERT INTO {table} ({names}) {rows} {statement.on_conflict}"
        parts.append(f"write{len(parts)} AS ({sql})")
    fence = "fence AS MATERIALIZED (SELECT FROM engines WHERE id = $1 AND epoch = $2 FOR SHARE)"
    # PostgreSQL runs writes that nothing reads from last to first.
    return f"WITH {', '.join([fence, *reversed(parts)])} SELECT count(*) FROM fence"
