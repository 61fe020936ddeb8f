"""The central database on PostgreSQL.

A pooler such as PgBouncer refuses or drops settings at login, and may give each transaction to
another session. So behind one, all work is a transaction that makes its own settings, and no
prepared statement has a name.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext
from functools import cache, partial
from itertools import count
from time import monotonic
from typing import Any

import asyncpg
import msgspec
from sqlalchemy import Connection, event
from sqlalchemy.exc import DBAPIError, DisconnectionError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.ext.asyncio import create_async_engine
from sqlalchemy.pool import ConnectionPoolEntry
from sqlalchemy.util import greenlet_spawn

from marina.store.commits import (
    Batch,
    CommitChannel,
    ConstraintConflict,
    RowRejected,
    StaleEpoch,
    Statement,
)
from marina.store.database import Database, DatabaseUnavailable, Result
from marina.store.postgresql_checks import BEHIND_POOLER, KEPT_CONNECTIONS, lift_time_limits
from marina.store.postgresql_hosts import connect_to_any
from marina.store.postgresql_keepalives import set_keepalives
from marina.store.postgresql_stalls import STALLED_SECONDS, StallWatch
from marina.store.postgresql_url import CONNECT_SECONDS, read_url

COMMIT_SECONDS = 10  # well within the time for which routers hold a call
_SLOT_WAIT_SECONDS = 0.05
_FULL_SECONDS = 0.05

_SESSION_SETTINGS = {
    "default_transaction_isolation": "read committed",
    # Or a node that is lost would keep its connections and snapshots for two hours.
    "tcp_keepalives_idle": "10",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "4",
}
_SETTINGS = {
    "synchronous_commit": "on",  # whatever the server's default is
    "jit": "off",
    # A frozen process must not keep the locks of its transaction.
    "idle_in_transaction_session_timeout": f"{STALLED_SECONDS}s",
}
# A plan that was made while a table was small must not outlive its growth.
_QUERY_SETTINGS = _SETTINGS | {"plan_cache_mode": "force_custom_plan"}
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
_ARRAY_TYPES = {
    int: "text::bigint[]",
    bool: "text::boolean[]",
    str: "text::text[]",
    bytes: "bytea[]",
    object: "text[]::json[]",
}

_json = msgspec.json.encode


def _set_for_session(settings: dict[str, str]) -> str:
    return "; ".join(f"SET {name} = '{value}'" for name, value in settings.items())


def _set_locally(settings: dict[str, str]) -> str:
    """Builds one statement for a transaction's settings: SQLAlchemy sends one at a time."""
    calls = (f"set_config('{name}', '{value}', true)" for name, value in settings.items())
    return f"SELECT {', '.join(calls)}"


# The default, pglz, takes most of a large write's time. Not every server is built with lz4.
_COMPRESSION = "default_toast_compression"
_IF_IT_HAS_LZ4 = f"FROM pg_settings WHERE name = '{_COMPRESSION}' AND 'lz4' = ANY(enumvals)"
_PREFER_LZ4 = f"SELECT set_config(name, 'lz4', false) {_IF_IT_HAS_LZ4}"


class _PoolerConnection(asyncpg.Connection):
    """Marks a connection to a pooler. asyncpg makes `isinstance` true for any connection."""

    set_locally: str  # the statement that each of its transactions begins with


class Postgresql(Database):
    def __init__(self, url: str) -> None:
        """Takes a URL in libpq's form. Of several hosts, the primary is used."""
        self._options = read_url(url)
        self._expects_pooler = True  # the safe guess, until a connection has shown
        self._pool = create_async_engine(
            "postgresql+asyncpg://",
            async_creator=self._connect,
            pool_size=KEPT_CONNECTIONS,
            max_overflow=KEPT_CONNECTIONS,
            pool_use_lifo=True,
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
        )
        self._kept = asyncio.Semaphore(KEPT_CONNECTIONS)
        self._stalls = StallWatch(self._connect)
        event.listen(self._pool.sync_engine, "checkout", _discard_if_closed)

    async def _connect(self, for_commits: bool = False) -> "asyncpg.Connection":
        try:
            for_pooler = self._expects_pooler
            connection = await self._connect_as(for_pooler, for_commits)
            if connection is None:
                self._expects_pooler = not for_pooler
                connection = await self._connect_as(not for_pooler, for_commits)
        except _CONNECT_ERRORS as error:
            raise DatabaseUnavailable.because(error) from error
        if connection is None:
            raise DatabaseUnavailable.because(OSError("its servers have just changed"))
        return connection

    async def _connect_as(self, for_pooler: bool, for_commits: bool) -> "asyncpg.Connection | None":
        """Connects for a pooler or for a server. Returns None if that was the wrong guess."""
        seconds = self._options.connect_seconds
        settings = _COMMIT_SETTINGS if for_commits else _QUERY_SETTINGS
        connect = partial(
            asyncpg.connect,
            timeout=seconds,
            connection_class=_PoolerConnection if for_pooler else asyncpg.Connection,
            statement_cache_size=0 if for_pooler else 512,
            target_session_attrs="primary",
        )
        connection = await connect_to_any(self._options, connect)
        try:
            set_keepalives(connection, self._options.keepalives)
            if await _is_pooler(connection, seconds) != for_pooler:
                await connection.close(timeout=seconds)
                return None
            if type(connection) is _PoolerConnection:
                found = await connection.execute(f"SELECT {_IF_IT_HAS_LZ4}", timeout=seconds)
                lz4 = {_COMPRESSION: "lz4"} if found == "SELECT 1" else {}
                connection.set_locally = _set_locally(settings | lz4)
            else:
                all_settings = _set_for_session(_SESSION_SETTINGS | settings)
                await connection.execute(f"{all_settings}; {_PREFER_LZ4}", timeout=seconds)
                if for_commits:  # or the first would wait five round trips for this type's details
                    await connection.fetchval("SELECT $1::bytea[]", [], timeout=seconds)
            return connection
        except BaseException:
            connection.terminate()
            raise

    @asynccontextmanager
    async def _connection_slot(self) -> AsyncIterator[None]:
        """Waits briefly for a kept connection, since a new one costs as much as 20 queries."""
        try:
            async with asyncio.timeout(_SLOT_WAIT_SECONDS if self._kept.locked() else None):
                is_kept: bool = await self._kept.acquire()
        except TimeoutError:
            is_kept = False
        try:
            yield
        finally:
            if is_kept:
                self._kept.release()

    async def _run_pooled(self, run: Callable[[Connection], Result]) -> Result:
        """Runs on a pooled connection, and retries while the server takes no more."""

        def connect_and_run() -> Result:
            # In one greenlet. An `AsyncConnection` takes three and a task, as much as a query.
            with self._pool.sync_engine.connect() as connection:
                return run(connection)

        until = monotonic() + CONNECT_SECONDS
        while True:
            try:
                async with self._connection_slot():
                    return await greenlet_spawn(connect_and_run)
            except DatabaseUnavailable as error:
                is_full = isinstance(error.__cause__, asyncpg.TooManyConnectionsError)
                if not is_full or monotonic() > until:
                    raise
            await asyncio.sleep(_FULL_SECONDS)

    async def _run(
        self, query: Callable[[Connection], Result], writes: bool, atomic: bool
    ) -> Result:
        def run(connection: Connection) -> Result:
            own: Any = connection.connection.driver_connection
            pooled = type(own) is _PoolerConnection
            connection.info[BEHIND_POOLER] = pooled
            is_snapshot = atomic and not writes
            if atomic or pooled:
                level = "REPEATABLE READ" if is_snapshot else "READ COMMITTED"
                connection.execution_options(isolation_level=level)
            with connection.begin():
                if pooled:
                    connection.exec_driver_sql(own.set_locally)
                if is_snapshot:  # a long export blocks nobody
                    lift_time_limits(connection)
                return query(connection)

        try:
            with self._stalls.watching() if writes else nullcontext():
                return await self._run_pooled(run)
        except DBAPIError as error:
            state = getattr(error.orig, "sqlstate", None) or ""
            if error.connection_invalidated or state.startswith(_OUTAGES):
                raise DatabaseUnavailable.because(error) from error
            raise
        except (OSError, PoolTimeout, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
            raise DatabaseUnavailable.because(error) from error

    async def channel(self, engine_id: int, epoch: int) -> CommitChannel:
        return _Channel(await self._connect(for_commits=True), engine_id, epoch)

    async def close(self) -> None:
        await self._stalls.close()
        await self._pool.dispose()


async def _is_pooler(connection: "asyncpg.Connection", seconds: float) -> bool:
    """Whether the peer is a pooler, which reports a process id of its own making."""
    same = f"SELECT WHERE pg_backend_pid() = {connection.get_server_pid()}"
    return await connection.execute(same, timeout=seconds) != "SELECT 1"


def _discard_if_closed(_: object, entry: ConnectionPoolEntry, __: object) -> None:
    """Makes the pool replace a closed connection, so that no ping is needed after a restart."""
    if entry.driver_connection is None or entry.driver_connection.is_closed():
        raise DisconnectionError


class _Channel:
    """Commits each batch as one statement. Without a pooler, a frozen engine holds no lock."""

    def __init__(self, connection: "asyncpg.Connection", engine_id: int, epoch: int) -> None:
        self._connection = connection
        self._fence = (engine_id, epoch)
        self._execute: Callable[..., Awaitable[Any]] = connection.fetchval
        if type(connection) is _PoolerConnection:
            self._execute = self._in_transaction
            self._begin = f"BEGIN ISOLATION LEVEL READ COMMITTED; {connection.set_locally}"

    async def commit(self, batch: Batch) -> None:
        arrays = [
            literal(values) if literal else values
            for statement, rows in batch.items()
            for literal, values in zip(_literals(statement), zip(*rows, strict=True), strict=True)
        ]
        try:
            held = await self._execute(
                _fenced_sql(tuple(batch)), *self._fence, *arrays, timeout=COMMIT_SECONDS
            )
        except asyncpg.IntegrityConstraintViolationError as error:
            raise ConstraintConflict from error
        except (asyncpg.DataError, asyncpg.ProgramLimitExceededError) as error:
            raise RowRejected from error
        except (OSError, asyncpg.PostgresError, *_CLIENT_ERRORS) as error:
            if getattr(error, "sqlstate", "08").startswith(_OUTAGES):
                raise DatabaseUnavailable.because(error) from error
            raise
        if not held:
            raise StaleEpoch

    async def _in_transaction(self, sql: str, *arguments: object, timeout: float) -> Any:
        """Runs a commit behind a pooler. After a timeout, closing the channel rolls it back."""
        async with asyncio.timeout(timeout):
            await self._connection.execute(self._begin)
            try:
                held = await self._connection.fetchval(sql, *arguments)
            except Exception:
                await self._connection.execute("ROLLBACK")
                raise
            await self._connection.execute("COMMIT")
            return held

    def close(self) -> None:
        self._connection.terminate()


def _array_literal(values: tuple[int, ...]) -> str:
    """Formats an array as text, ten times faster than asyncpg encodes its elements."""
    return f"{{{_json(values)[1:-1].decode()}}}"


def _text_array_literal(values: Sequence[str]) -> str:
    """Formats an array of texts likewise. Within quotes, only these two characters are special."""
    if '"' in (joined := "".join(values)) or "\\" in joined:
        values = [one.replace("\\", "\\\\").replace('"', '\\"') for one in values]
    return '{"' + '","'.join(values) + '"}'


@cache
def _literals(statement: Statement) -> tuple[Callable[[Any], str] | None, ...]:
    """Returns what formats each column's array, or None where asyncpg encodes it."""
    by_type: dict[type, Callable[[Any], str]]
    by_type = {int: _array_literal, bool: _array_literal, str: _text_array_literal}
    return tuple(by_type.get(column.type.python_type) for column in statement.columns)


@cache
def _fenced_sql(statements: tuple[Statement, ...]) -> str:
    numbers = count(3)
    parts: list[str] = []
    for statement in statements:
        # In the select list, since a function in FROM first stores all its rows.
        arrays = (
            f"unnest(${next(numbers)}::{_ARRAY_TYPES[c.type.python_type]})"
            for c in statement.columns
        )
        rows = f"SELECT {', '.join(arrays)} WHERE EXISTS (TABLE fence)"
        table, names = statement.table.name, statement.names()
        if statement.deletes:
            sql = f"DELETE FROM {table} WHERE ctid = ANY(ARRAY({_places(statement, rows)}))"
        else:
            sql = f"INSERT INTO {table} ({names}) {rows} {statement.on_conflict}"
        parts.append(f"write{len(parts)} AS ({sql})")
    fence = "fence AS MATERIALIZED (SELECT FROM engines WHERE id = $1 AND epoch = $2 FOR SHARE)"
    # PostgreSQL runs writes that nothing reads from last to first.
    return f"WITH {', '.join([fence, *reversed(parts)])} SELECT count(*) FROM fence"


def _places(statement: Statement, keys: str) -> str:
    """Builds the query for where the rows with these keys are, with one look-up for each.

    Planned on an empty table, a join would read a whole index, and any index would seem as good as
    the key's. The order of the last column, which only a range keeps, rules the others out.
    """
    *first, last = (f'"{column.name}"' for column in statement.columns)
    same = "".join(f"{name} = given.{name} AND " for name in first)
    one = f"{same}{last} BETWEEN given.{last} AND given.{last} ORDER BY {last}"
    row = f"SELECT ctid FROM {statement.table.name} WHERE {one}"
    return f"SELECT ({row}) FROM ({keys}) AS given ({statement.names()})"
