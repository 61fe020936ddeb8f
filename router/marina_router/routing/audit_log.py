"""Writes the audit entries that have no transaction of their own to go in."""

import asyncio
import contextlib
import logging
from collections import Counter
from collections.abc import AsyncIterator

from sqlalchemy import Connection

from marina.core.refusals import Cause, Refusal
from marina.runtime.background import now_ms
from marina.runtime.retry import with_retries
from marina.store import audit
from marina.store.audit import Kind, Outcome, TenantAuditEntry
from marina.store.database import Database

FLUSH_SECONDS = 2.0
MOST_WAITING = 50_000  # beyond that, looks are counted without their case
MOST_REFUSALS = 200  # different ones, of one tenant in an hour; the rest are counted together
_ROWS_AT_ONCE = 500
log = logging.getLogger(__name__)


class AuditLog:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._noted: dict[tuple[int, str], TenantAuditEntry] = {}
        self._flushing = asyncio.Lock()
        self._hour = 0
        self._refusals: set[tuple[int, str]] = set()
        self._refusal_counts: Counter[int] = Counter()
        self._group: list[TenantAuditEntry] = []
        self._group_written: asyncio.Task[None] | None = None
        self._writing = asyncio.Lock()

    def note(self, entry: TenantAuditEntry) -> None:
        """Keeps an entry for the next flush, which folds it with its repeats. It does no I/O."""
        entry.at = entry.last_at = now_ms()
        key = (entry.tenant_id, audit.fold_of(entry))
        if key not in self._noted and self._is_too_many(entry, key):
            entry.subject, entry.case_number, entry.details = "", 0, {"overflow": True}
            if entry.kind is Kind.REFUSAL:
                entry.actor = entry.address = ""
            key = (entry.tenant_id, audit.fold_of(entry))
        self._keep(key, entry)

    def _keep(self, key: tuple[int, str], entry: TenantAuditEntry) -> None:
        if (first := self._noted.setdefault(key, entry)) is not entry:
            first.times += entry.times
            first.at, first.last_at = min(first.at, entry.at), max(first.last_at, entry.last_at)

    def _is_too_many(self, entry: TenantAuditEntry, key: tuple[int, str]) -> bool:
        if entry.kind is not Kind.REFUSAL:
            return len(self._noted) >= MOST_WAITING
        if self._hour != (hour := entry.at // audit.FOLD_MS):
            self._hour, self._refusals, self._refusal_counts = hour, set(), Counter()
        if key not in self._refusals and self._refusal_counts[entry.tenant_id] < MOST_REFUSALS:
            self._refusals.add(key)
            self._refusal_counts[entry.tenant_id] += 1
        return key not in self._refusals

    async def flush(self) -> None:
        """Writes what has been noted. What the database does not take waits for the next time."""
        async with self._flushing:
            keys = list(self._noted)
            for start in range(0, len(keys), _ROWS_AT_ONCE):
                some = {key: self._noted.pop(key) for key in keys[start : start + _ROWS_AT_ONCE]}
                try:
                    await self._database.write(audit.fold_entries, some)
                except (Refusal, asyncio.CancelledError):
                    for key, entry in some.items():
                        self._keep(key, entry)
                    raise

    async def run(self) -> None:
        while True:
            await asyncio.sleep(FLUSH_SECONDS)
            try:
                await self.flush()
            except Refusal:
                pass  # the heartbeat tells of an outage
            except Exception:
                log.exception("audit entries could not be written")

    async def close(self) -> None:
        with contextlib.suppress(TimeoutError, Refusal):
            async with asyncio.timeout(FLUSH_SECONDS):
                await self.flush()

    @contextlib.asynccontextmanager
    async def ahead(self, entry: TenantAuditEntry) -> AsyncIterator[None]:
        """Commits an entry before its action, and the outcome afterwards.

        So nothing is done unrecorded, though an engine commits it. A crash leaves it `unknown`.
        """
        entry.outcome = Outcome.UNKNOWN
        await with_retries(lambda: self._write(entry))
        try:
            yield
        except Refusal as refusal:
            if refusal.cause is not Cause.UNAVAILABLE:
                entry.outcome, entry.kind = Outcome.REFUSED, Kind.REFUSAL
                await self._settle(entry)
            raise
        entry.outcome = Outcome.DONE
        await self._settle(entry)

    async def _settle(self, entry: TenantAuditEntry) -> None:
        with contextlib.suppress(Refusal):  # the caller must still learn what became of the action
            await self._write(entry)

    async def _write(self, entry: TenantAuditEntry) -> None:
        """Adds or settles an entry, in one commit with those that wait beside it."""
        self._group.append(entry)
        if self._group_written is None:
            self._group_written = asyncio.create_task(self._write_group())
        await asyncio.shield(self._group_written)

    async def _write_group(self) -> None:
        async with self._writing:
            group, self._group, self._group_written = self._group, [], None
            new = [one for one in group if one.outcome is Outcome.UNKNOWN]
            settled = [one for one in group if one.outcome is not Outcome.UNKNOWN]

            def write(connection: Connection) -> None:
                audit.add_entries(connection, new)
                audit.settle_entries(connection, settled)

            await self._database.write(write)
