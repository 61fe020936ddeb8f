"""Access to the central database, SQLite or PostgreSQL.

A query is a plain function whose first argument is a SQLAlchemy connection. It may run in another
thread, and must not keep the connection.
"""

import errno
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection

from marina.core.refusals import Cause, Refusal
from marina.runtime.retry import DISK_FULL as DISK_FULL
from marina.store.commits import CommitChannel

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Query = Callable[Concatenate[Connection, Arguments], Result]


class DatabaseUnavailable(Refusal):
    """The database did not answer. A write may or may not have happened."""

    @classmethod
    def because(cls, error: BaseException) -> "DatabaseUnavailable":
        cause = getattr(error, "orig", None) or error
        if _is_disk_full(cause):
            return DiskFull()
        reason = str(cause).partition("\n")[0] or type(cause).__name__
        return cls(Cause.UNAVAILABLE, f"The database is not available: {reason}")


class DiskFull(DatabaseUnavailable):
    """Nothing was written."""

    def __init__(self) -> None:
        super().__init__(Cause.UNAVAILABLE, DISK_FULL)


def _is_disk_full(error: BaseException) -> bool:
    if getattr(error, "sqlstate", "") == "53100":
        return getattr(error, "severity", None) != "PANIC"  # then the server stops mid-commit
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_FULL
    return isinstance(error, OSError) and error.errno == errno.ENOSPC


class Database(ABC):
    async def read(
        self, query: Query[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """Runs a query that only reads. Each statement may see a later state than the last."""
        return await self._run(lambda c: query(c, *args, **kwargs), writes=False, atomic=False)

    async def snapshot(
        self, query: Query[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """Runs a query that only reads, and whose statements all see one state."""
        return await self._run(lambda c: query(c, *args, **kwargs), writes=False, atomic=True)

    async def write(
        self, query: Query[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """Runs a query as one durable transaction."""
        return await self._run(lambda c: query(c, *args, **kwargs), writes=True, atomic=True)

    async def write_statement(
        self, query: Query[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """Runs a write of one statement. On PostgreSQL a frozen caller then holds no lock."""
        return await self._run(lambda c: query(c, *args, **kwargs), writes=True, atomic=False)

    @abstractmethod
    async def _run(
        self, query: Callable[[Connection], Result], writes: bool, atomic: bool
    ) -> Result: ...

    @abstractmethod
    async def channel(self, engine_id: int, epoch: int) -> CommitChannel:
        """Opens a connection of its own for one engine's commits."""

    @abstractmethod
    async def close(self) -> None: ...
