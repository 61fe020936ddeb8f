"""Which node runs an engine, which engines a tenant may use, and how an engine leaves."""

from collections.abc import Collection, Mapping

from sqlalchemy import Connection, exists, select, update

from marina.core.refusals import Cause, Refusal
from marina.store.cases import IS_OPEN, is_engine_empty, of_case
from marina.store.fleet import EngineRecord, State, list_engines, read_pins, set_engine_state
from marina.store.fleet_events import EventKind, record_fleet_event
from marina.store.tables import cases, engines, outbox, tenants
from marina.store.tenants import next_revision

Pins = Mapping[int, frozenset[int]]
UNPINNED = 0  # stands for every tenant that has no pins


def usable_by(tenant_id: int, among: Collection[int], pins: Pins) -> frozenset[int]:
    if tenant_id in pins:
        return pins[tenant_id].intersection(among)
    return frozenset(among).difference(*pins.values())


def is_indispensable(engine_id: int, fleet: list[EngineRecord], pins: Pins) -> bool:
    """Whether it is the last engine that some tenant can use."""
    staying = {one.id for one in fleet if one.state is not State.DRAINING} | {engine_id}
    return any(usable_by(tenant, staying, pins) == {engine_id} for tenant in (UNPINNED, *pins))


def drain_engine(connection: Connection, engine_id: int) -> None:
    next_revision(connection)  # so that two calls cannot each leave the other's engine as the last
    fleet = list_engines(connection)
    if all(one.id != engine_id for one in fleet):
        raise Refusal(Cause.NOT_FOUND, f"There is no engine {engine_id}.")
    if is_indispensable(engine_id, fleet, read_pins(connection)):
        raise Refusal(
            Cause.CONFLICT,
            f"Engine {engine_id} is the last one that a tenant can use."
            " Add an engine or change the pins first.",
        )
    set_engine_state(connection, engine_id, State.DRAINING)


def remove_drained_engine(connection: Connection, engine_id: int) -> bool:
    """Removes a draining engine if it is empty.

    The row lock waits for a commit under way, and the new epoch bars a launch that is late.
    """
    next_revision(connection)
    this = engines.c.id == engine_id
    state = connection.scalar(select(engines.c.state).where(this).with_for_update())
    if state != State.DRAINING or not is_engine_empty(connection, engine_id):
        return False
    removed = update(engines).where(this).values(state=State.REMOVED, epoch=engines.c.epoch + 1)
    connection.execute(removed)
    record_fleet_event(connection, f"engine/{engine_id}", EventKind.REMOVED, "It was drained.")
    return True


def assign_engine(connection: Connection, engine_id: int, node: str) -> None:
    """Assigns an engine to a node, which starts it and so ends its last holder's epoch."""
    connection.execute(update(engines).where(engines.c.id == engine_id).values(node=node))


def tenants_on(connection: Connection, engine_id: int) -> set[int]:
    """Returns the tenants with open cases or undelivered events on an engine."""
    here = cases.c.engine_id == engine_id
    busy = select(tenants.c.id).where(
        exists().where(here, cases.c.tenant_id == tenants.c.id, IS_OPEN)
    )
    owed = select(outbox.c.tenant_id).join(cases, of_case(outbox)).where(here)
    return set(connection.scalars(busy.union(owed)))
