"""The central database in one SQLite file.

Writers queue on a lock file. The kernel wakes the next one at once, where SQLite's own busy handler
would sleep and let a busy writer starve the others.
"""

import asyncio
import fcntl
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import copy_context
from functools import cache
from pathlib import Path

from sqlalchemy import Connection, QueuePool, create_engine
from sqlalchemy.exc import OperationalError

from marina.core.refusals import Cause, Refusal
from marina.store.commits import (
    Batch,
    CommitChannel,
    ConstraintConflict,
    RowRejected,
    StaleEpoch,
    Statement,
)
from marina.store.database import Database, DatabaseUnavailable, Result

_OLDEST = (3, 35)  # the first with RETURNING
_READERS = 4
_LOG_BYTES = 64 * 1024 * 1024  # the log grows during a backup, and would stay that large


class Sqlite(Database):
    def __init__(self, path: str) -> None:
        if sqlite3.sqlite_version_info < _OLDEST:
            raise Refusal(
                Cause.CONFLICT,
                f"This Python has SQLite {sqlite3.sqlite_version}, and Marina needs 3.35 or later."
                " Install a Python with a later one, or use PostgreSQL with --database.",
            )
        self._path = path
        self._lock_path = Path(f"{path}-writers")
        self._readers = ThreadPoolExecutor(_READERS, "database-reader")
        self._writer = ThreadPoolExecutor(1, "database-writer")
        self._pool = create_engine(
            "sqlite://",
            creator=self._connect,
            poolclass=QueuePool,
            pool_size=_READERS + 1,
            hide_parameters=True,
        )

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA fullfsync = ON")  # without it, macOS does not flush the disk
        connection.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES}")
        return connection

    async def _run(
        self, query: Callable[[Connection], Result], writes: bool, atomic: bool
    ) -> Result:
        def run() -> Result:
            with ExitStack() as stack:
                if writes:
                    fcntl.flock(stack.enter_context(self._lock_path.open("a")), fcntl.LOCK_EX)
                connection = stack.enter_context(self._pool.begin())
                if atomic:
                    connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
                return query(connection)

        try:
            threads = self._writer if writes else self._readers
            return await asyncio.get_running_loop().run_in_executor(
                threads, copy_context().run, run
            )
        except (OperationalError, OSError) as error:
            raise DatabaseUnavailable.because(error) from error

    async def channel(self, engine_id: int, epoch: int) -> CommitChannel:
        try:
            return _Channel(self._connect(), self._lock_path, engine_id, epoch)
        except (sqlite3.OperationalError, OSError) as error:
            raise DatabaseUnavailable.because(error) from error

    async def close(self) -> None:
        for threads in (self._readers, self._writer):
            await asyncio.to_thread(threads.shutdown)
        self._pool.dispose()


class _Channel:
    """Commits on the event loop itself: a thread would wait for the GIL after every row."""

    def __init__(
        self, connection: sqlite3.Connection, lock_path: Path, engine_id: int, epoch: int
    ) -> None:
        connection.execute("PRAGMA cache_size = -16000")
        self._connection = connection
        self._lock = lock_path.open("a")
        self._fence = (engine_id, epoch)

    async def commit(self, batch: Batch) -> None:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            await asyncio.to_thread(fcntl.flock, self._lock, fcntl.LOCK_EX)
        try:
            self._write(batch)
        except sqlite3.IntegrityError as error:
            raise ConstraintConflict from error
        except (sqlite3.DataError, OverflowError) as error:
            raise RowRejected from error
        except sqlite3.OperationalError as error:
            raise DatabaseUnavailable.because(error) from error
        finally:
            fcntl.flock(self._lock, fcntl.LOCK_UN)

    def _write(self, batch: Batch) -> None:
        with self._connection as connection:
            connection.execute("BEGIN IMMEDIATE")
            fence = "SELECT 1 FROM engines WHERE id = ? AND epoch = ?"
            if not connection.execute(fence, self._fence).fetchall():
                raise StaleEpoch
            for statement, rows in batch.items():
                connection.executemany(_sql(statement), rows)

    def close(self) -> None:
        self._connection.close()
        self._lock.close()


@cache
def _sql(statement: Statement) -> str:
    table, names = statement.table.name, statement.names()
    row = ", ".join("?" * len(statement.columns))
    if statement.deletes:
        return f"DELETE FROM {table} WHERE ({names}) = ({row})"
    return f"INSERT INTO {table} ({names}) VALUES ({row}) {statement.on_conflict}"
