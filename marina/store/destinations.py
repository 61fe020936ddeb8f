"""Where a tenant's events go: YAWL services, Interface X listeners and webhooks."""

from enum import StrEnum

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, delete, insert, select, update

from marina.core.refusals import Cause, Refusal
from marina.store.schema import DatabaseNow, fetch_all
from marina.store.tables import destinations, outbox

DEFAULT_WORKLIST = "DefaultWorklist"
MOST_PER_TENANT = 200

# Destinations within Marina have no row, and the same id for every tenant.
WORKLIST = -1
RELATED_CASES = -2
ROUTER_CODELETS = -3  # called directly, so it never has a row in the outbox


class Kind(StrEnum):
    SERVICE = "service"
    LISTENER = "listener"
    WEBHOOK = "webhook"


class Destination(Struct, frozen=True):
    kind: Kind
    name: str
    url: str
    secret: str = ""  # sealed by the vault
    documentation: str = ""
    assignable: bool = True
    events: tuple[str, ...] = ()  # the class names of the events that a webhook wants
    id: int = 0
    created_at: int = 0
    added_from: str = ""  # the address of the caller that added a listener
    disabled_at: int = 0  # when a webhook answered 410 Gone
    dropped_cases: int = 0  # that retention deleted before their events could be delivered
    headers: dict[str, str] = {}  # of a webhook, with references to secrets


def list_destinations(connection: Connection, tenant_id: int) -> list[Destination]:
    query = select(destinations).where(destinations.c.tenant_id == tenant_id).order_by("id")
    return fetch_all(connection, Destination, query)


def put_destination(connection: Connection, tenant_id: int, destination: Destination) -> int:
    """Adds a destination, or updates that of the same kind and name, which keeps its outbox."""
    fields = msgspec.structs.asdict(destination)
    del fields["id"], fields["created_at"]
    present = list_destinations(connection, tenant_id)
    for other in present:
        if (other.kind, other.name) == (destination.kind, destination.name):
            connection.execute(update(destinations).where(destinations.c.id == other.id), fields)
            return other.id
    if len(present) >= MOST_PER_TENANT:
        raise Refusal(
            Cause.QUOTA, f"A tenant can have {MOST_PER_TENANT} services, listeners and webhooks."
        )
    row = insert(destinations).values(tenant_id=tenant_id, created_at=DatabaseNow(), **fields)
    added: int = connection.execute(row.returning(destinations.c.id)).scalar_one()
    return added


def remove_destination(connection: Connection, tenant_id: int, destination_id: int) -> bool:
    """Deletes a destination. Engines delete its outbox rows, since they may be writing them."""
    mine = (destinations.c.tenant_id == tenant_id, destinations.c.id == destination_id)
    return connection.execute(delete(destinations).where(*mine)).rowcount > 0


def disable_destination(connection: Connection, tenant_id: int, gone: Destination) -> bool:
    """Disables a destination, unless its URL has changed meanwhile. Returns whether it did."""
    this = update(destinations).where(
        destinations.c.tenant_id == tenant_id,
        destinations.c.id == gone.id,
        destinations.c.url == gone.url,
        destinations.c.disabled_at == 0,
    )
    return connection.execute(this.values(disabled_at=DatabaseNow())).rowcount > 0


def count_dropped_cases(connection: Connection, destination_id: int, count: int) -> None:
    this = update(destinations).where(destinations.c.id == destination_id)
    connection.execute(this.values(dropped_cases=destinations.c.dropped_cases + count))


def delete_outbox_rows(connection: Connection, tenant_id: int, destination_id: int) -> None:
    connection.execute(
        delete(outbox).where(
            outbox.c.tenant_id == tenant_id, outbox.c.destination_id == destination_id
        )
    )
