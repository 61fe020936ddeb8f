"""The history of the fleet: when nodes, engines and routers started, stopped or failed."""

from enum import StrEnum

from msgspec import Struct
from sqlalchemy import Connection, delete, func, insert, select

from marina.runtime.background import BackgroundTasks
from marina.runtime.retry import with_retries
from marina.store.database import Database
from marina.store.schema import (
    DatabaseNow,
    define_table,
    fetch_all,
    identity,
    newest_first,
    number,
    string,
)

KEPT_EVENTS = 10_000

fleet_events = define_table(
    "fleet_events",
    identity(),
    number("at"),
    string("subject"),
    string("kind"),
    string("message"),
    info={"transient": True},
)


class EventKind(StrEnum):
    STARTED = "started"
    RELOADED = "reloaded"
    MOVED = "moved"
    RETURNED = "returned"
    STOPPED = "stopped"
    REMOVED = "removed"
    CRASHED = "crashed"
    FROZEN = "frozen"
    UNREACHABLE = "unreachable"
    LOST = "lost"


FAILURES = frozenset({EventKind.CRASHED, EventKind.FROZEN, EventKind.UNREACHABLE, EventKind.LOST})


class FleetEventRecord(Struct, frozen=True):
    id: int
    at: int
    subject: str  # such as "engine/3", "router/1" or "node/a"
    kind: EventKind
    message: str


def record_fleet_event(connection: Connection, subject: str, kind: EventKind, message: str) -> None:
    row = insert(fleet_events).values(at=DatabaseNow(), subject=subject, kind=kind, message=message)
    connection.execute(row)


def list_fleet_events(
    connection: Connection, subject: str, before: int, limit: int
) -> list[FleetEventRecord]:
    """Lists a page of events, the newest first."""
    return fetch_all(
        connection, FleetEventRecord, newest_first(fleet_events, subject, before, limit)
    )


def count_failures(connection: Connection, within_ms: int) -> int:
    recent = (fleet_events.c.at > DatabaseNow() - within_ms, fleet_events.c.kind.in_(FAILURES))
    return connection.scalar(select(func.count()).where(*recent)) or 0


def delete_old_fleet_events(connection: Connection) -> None:
    newest_first = select(fleet_events.c.id).order_by(fleet_events.c.id.desc())
    last_kept = newest_first.offset(KEPT_EVENTS - 1).limit(1).scalar_subquery()
    connection.execute(delete(fleet_events).where(fleet_events.c.id < last_kept))


class FleetEventWriter:
    """Records events in the background, so that no recovery waits for the database."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._background = BackgroundTasks()

    def record(self, subject: str, kind: EventKind, message: str) -> None:
        event = (record_fleet_event, subject, kind, message)
        self._background.start(with_retries(lambda: self._database.write_statement(*event)))

    async def close(self) -> None:
        await self._background.cancel()
