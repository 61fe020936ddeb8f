"""The rows of engines and routers: addresses, states, epochs and heartbeats."""

import asyncio
from collections import Counter
from enum import StrEnum
from functools import cache
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import (
    Connection,
    Select,
    Table,
    Update,
    bindparam,
    case,
    func,
    insert,
    null,
    select,
    update,
)

from marina.runtime.metrics import FailingDelivery
from marina.store.commits import StaleEpoch
from marina.store.database import Database
from marina.store.fleet_events import EventKind, record_fleet_event
from marina.store.schema import DatabaseNow, fetch_all
from marina.store.tables import deployment, engines, routers, tenants
from marina.store.tenants import TenantState, next_revision

# An engine answers from memory for this long after a heartbeat, and its successor waits as long.
ENGINE_LEASE_MS = 1500
SILENT_MS = 5000  # without a heartbeat, after which a member no longer counts as working
# A router answers from its caches for this long after a heartbeat.
ROUTER_LEASE_MS = 1000
LOCAL_IDS_PER_EPOCH = 10**9


class State(StrEnum):
    STARTING = "starting"
    SERVING = "serving"
    DRAINING = "draining"  # an engine gets no new cases, a router no new callers
    DISABLED = "disabled"
    REMOVED = "removed"


class Member(Struct, frozen=True):
    id: int
    state: State
    node: str
    address: str
    pid: int
    silent_ms: int  # since its last heartbeat
    requests: int
    metrics: dict[str, Any] | None  # only if asked for: they grow with the number of tenants


class EngineRecord(Member, frozen=True):
    epoch: int
    open_cases: int
    disk_full: bool = False


class RouterRecord(Member, frozen=True):
    seen_revision: int


class EpochClaim(Struct, frozen=True):
    epoch: int
    local_ids: range
    wait_ms: int  # until the lease of the engine's last holder has run out


@cache
def _present(table: Table, metrics: bool) -> Select[*tuple[Any, ...]]:
    silence = (DatabaseNow() - table.c.heartbeat_at).label("silent_ms")
    reported = (table.c.figures if metrics else null()).label("metrics")
    columns = [column for column in table.c if column is not table.c.figures]
    return select(*columns, reported, silence).where(table.c.state != State.REMOVED).order_by("id")


def _heartbeat(table: Table) -> Update:
    """Builds the update for a heartbeat. Any further parameters are columns to set."""
    state = case((table.c.state == State.STARTING, State.SERVING), else_=table.c.state)
    requests = table.c.requests + bindparam("served")
    this = update(table).where(table.c.id == bindparam("member"))
    return this.values(heartbeat_at=DatabaseNow(), state=state, requests=requests)


# Every process runs these several times a second, and building one costs more than running it.
_ROUTER_HEARTBEAT = _heartbeat(routers).returning(routers.c.state)
_IS_HELD = (engines.c.epoch == bindparam("held"), engines.c.state != State.REMOVED)
_ENGINE_HEARTBEAT = _heartbeat(engines).where(*_IS_HELD).returning(engines.c.arrivals)
_UNREACHABLE = select(routers.c.figures["unreachable"]).where(
    routers.c.state != State.REMOVED, routers.c.heartbeat_at > DatabaseNow() - 2 * ROUTER_LEASE_MS
)


def add_engine(connection: Connection, node: str = "") -> int:
    next_revision(connection)
    row = insert(engines).values(state=State.STARTING, node=node)
    added: int = connection.execute(row.returning(engines.c.id)).scalar_one()
    return added


def list_engines(connection: Connection, metrics: bool = False) -> list[EngineRecord]:
    return fetch_all(connection, EngineRecord, _present(engines, metrics))


def set_engine_state(connection: Connection, engine_id: int, state: State) -> None:
    next_revision(connection)
    connection.execute(update(engines).where(engines.c.id == engine_id).values(state=state))


def claim_engine(
    connection: Connection, engine_id: int, holder: str, again: bool, location: dict[str, Any]
) -> EpochClaim:
    """Take a new epoch, which waits for a commit under way and bars all later ones.

    Only on the node that the engine is assigned to, and with `again`, only if no other holder has
    come between.
    """
    next_revision(connection)
    this = engines.c.id == engine_id
    silence = (DatabaseNow() - engines.c.heartbeat_at).label("silent_ms")
    row = connection.execute(select(engines, silence).where(this).with_for_update()).one()
    elsewhere = row.node not in ("", location["node"])
    if row.state == State.REMOVED or elsewhere or (again and row.holder != holder):
        raise StaleEpoch
    last_local = row.last_local + LOCAL_IDS_PER_EPOCH
    connection.execute(
        update(engines)
        .where(this)
        .values(epoch=row.epoch + 1, holder=holder, last_local=last_local, **location)
    )
    process = f"process {location['pid']} on node {location['node']}"
    if again:
        kind, message = EventKind.RELOADED, f"It lost the database or met a fault, in {process}."
    else:
        kind, message = EventKind.STARTED, f"It runs as {process}."
    record_fleet_event(connection, f"engine/{engine_id}", kind, message)
    wait_ms = min(ENGINE_LEASE_MS, max(0, ENGINE_LEASE_MS - row.silent_ms))
    return EpochClaim(row.epoch + 1, range(row.last_local + 1, last_local + 1), wait_ms)


def record_engine_heartbeat(
    connection: Connection, engine_id: int, epoch: int, served: int, report: dict[str, Any]
) -> int:
    """Renews an engine's lease. Returns how often cases have been moved to it."""
    heartbeat = {"member": engine_id, "held": epoch, "served": served}
    row = connection.execute(_ENGINE_HEARTBEAT, heartbeat | report).first()
    if row is None:
        raise StaleEpoch
    return int(row.arrivals)


def check_epoch(connection: Connection, engine_id: int, epoch: int) -> int:
    """Checks the epoch and returns what `record_engine_heartbeat` does, without writing."""
    query = select(engines.c.arrivals).where(engines.c.id == engine_id, *_IS_HELD)
    arrivals: int | None = connection.scalar(query, {"held": epoch})
    if arrivals is None:
        raise StaleEpoch
    return arrivals


def release_engine(connection: Connection, engine_id: int, holder: str) -> None:
    """Ends the lease of a holder that has stopped answering, so its successor need not wait."""
    held = update(engines).where(engines.c.id == engine_id, engines.c.holder == holder)
    connection.execute(held.values(heartbeat_at=0))


def release_dead_engine(connection: Connection, engine_id: int, address: str) -> None:
    """Ends the lease of the process at this address, which the caller has seen to be gone."""
    held = update(engines).where(engines.c.id == engine_id, engines.c.address == address)
    connection.execute(held.values(heartbeat_at=0))


def reported_failures(connection: Connection) -> list[FailingDelivery]:
    """Lists the failing deliveries in each engine's last report, however old. Oldest first."""
    query = select(engines.c.figures["failing"]).where(engines.c.state != State.REMOVED)
    reported = [one for report in connection.scalars(query) for one in report or ()]
    return sorted(msgspec.convert(reported, list[FailingDelivery]), key=lambda one: one.since)


def read_placement(connection: Connection) -> int:
    version: int = connection.execute(select(deployment.c.placement)).scalar_one()
    return version


def read_pins(connection: Connection) -> dict[int, frozenset[int]]:
    """Returns the engines of each tenant that is pinned."""
    pins = tenants.c.settings["engines"]
    query = select(tenants.c.id, pins).where(
        tenants.c.state != TenantState.REMOVED, func.json_array_length(pins) > 0
    )
    return {tenant_id: frozenset(pinned) for tenant_id, pinned in connection.execute(query)}


def add_router(connection: Connection, node: str = "") -> int:
    row = insert(routers).values(state=State.STARTING, node=node)
    added: int = connection.execute(row.returning(routers.c.id)).scalar_one()
    return added


def list_routers(connection: Connection, metrics: bool = False) -> list[RouterRecord]:
    return fetch_all(connection, RouterRecord, _present(routers, metrics))


def unreachable_engines(connection: Connection) -> set[str]:
    """Returns the addresses of the engines that most live routers cannot reach."""
    reports = connection.scalars(_UNREACHABLE).all()
    counts = Counter(address for report in reports for address in report or ())
    return {address for address, count in counts.items() if 2 * count > len(reports)}


def set_router_state(connection: Connection, router_id: int, state: State) -> None:
    present = (routers.c.id == router_id, routers.c.state != State.REMOVED)
    connection.execute(update(routers).where(*present).values(state=state))


def remove_routers_of(connection: Connection, node: str) -> None:
    present = (routers.c.node == node, routers.c.state != State.REMOVED)
    connection.execute(update(routers).where(*present).values(state=State.REMOVED))


def record_router_heartbeat(
    connection: Connection, router_id: int, served: int, report: dict[str, Any]
) -> State:
    now = connection.scalar(_ROUTER_HEARTBEAT, {"member": router_id, "served": served} | report)
    return State(now or State.REMOVED)


async def until_routers_have_seen(database: Database, revision: int) -> None:
    """Waits until each router has seen a revision, or has lost its lease and so its caches."""
    while await database.read(_routers_behind, revision):
        await asyncio.sleep(0.02)


def _routers_behind(connection: Connection, revision: int) -> bool:
    behind = select(routers.c.id).where(
        routers.c.seen_revision < revision, routers.c.heartbeat_at > DatabaseNow() - ROUTER_LEASE_MS
    )
    return connection.execute(behind.limit(1)).first() is not None
