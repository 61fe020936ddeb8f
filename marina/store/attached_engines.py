"""Stock YAWL engines behind the routers, and the tenants that use each.

An attached engine takes its id from `engines`, so that a case's `engine_id` can name it. That row
is `removed` from the start, because no node runs it. A tenant's settings list the ids.
"""

from typing import Any

from msgspec import Struct
from sqlalchemy import Column, Connection, Text, func, insert, select, update

from marina.core.refusals import Cause, Refusal
from marina.store.fleet import State
from marina.store.schema import (
    DatabaseNow,
    define_table,
    fetch_all,
    flag,
    json_value,
    key,
    number,
    string,
)
from marina.store.tables import engines, tenants
from marina.store.tenants import (
    IS_RESTORED,
    TenantState,
    change_settings,
    next_revision,
    read_tenant,
    revise,
)

attached_engines = define_table(
    "attached_engines",
    key("id"),
    string("state"),
    string("url"),
    string("account"),
    string("secret"),
    number("owner"),  # the tenant that got what was on it
    json_value("moved_urls"),
    json_value("own_specifications"),
    json_value("direct_services"),
    flag("exclusive", default=False),
    string("worklist_url"),
    flag("silent", default=False),
    string("problem"),
    # Emptied once the operator has it.
    Column("report", Text, nullable=False, server_default="", info={"sealed": True}),
)


class AttachedEngine(Struct, frozen=True):
    id: int
    state: State
    url: str
    account: str
    secret: str  # the account's password, sealed
    owner: int
    moved_urls: dict[str, str]
    own_specifications: frozenset[int]  # the owner's, which it holds under their own ids
    direct_services: frozenset[str]  # the names of the owner's services that it calls itself
    exclusive: bool  # it announces to Marina alone
    worklist_url: str  # where it must announce work items for that
    silent: bool
    problem: str
    report: str


class AttachReport(Struct):
    notes: list[str] = []
    new_passwords: dict[str, str] = {}


def list_attached(connection: Connection) -> list[AttachedEngine]:
    present = select(attached_engines).where(attached_engines.c.state != State.REMOVED)
    return fetch_all(connection, AttachedEngine, present.order_by("id"))


def find_attached(connection: Connection, engine_id: int) -> AttachedEngine | None:
    """Finds one that has been detached too."""
    query = select(attached_engines).where(attached_engines.c.id == engine_id)
    return next(iter(fetch_all(connection, AttachedEngine, query)), None)


def lock_attached(connection: Connection, engine_id: int) -> State:
    this = select(attached_engines.c.state).where(attached_engines.c.id == engine_id)
    return State(connection.execute(this.with_for_update()).scalar_one())


def tenants_of(connection: Connection, engine_id: int) -> dict[int, str]:
    """Returns the names of an engine's tenants, by id."""
    listed = tenants.c.settings["attached_engines"]
    query = select(tenants.c.id, tenants.c.name, listed).where(
        tenants.c.state != TenantState.REMOVED, func.json_array_length(listed) > 0
    )
    return {one: name for one, name, ids in connection.execute(query) if engine_id in ids}


def of_restored_tenants(connection: Connection) -> set[int]:
    """Returns the engines that a restored copy uses. They still belong to the original."""
    listed = select(tenants.c.settings["attached_engines"]).where(IS_RESTORED)
    return {engine_id for ids in connection.scalars(listed) for engine_id in ids}


def add_attached(
    connection: Connection, owner: int, url: str, account: str, secret: str, moved: dict[str, str]
) -> int:
    # Local case ids count on from the clock: far above YAWL's own, and above any earlier ones.
    row = insert(engines).values(state=State.REMOVED, last_local=DatabaseNow() * 100)
    engine_id: int = connection.execute(row.returning(engines.c.id)).scalar_one()
    login = {"url": url, "account": account, "secret": secret}
    lists: dict[str, Any] = {"moved_urls": moved, "own_specifications": [], "direct_services": []}
    connection.execute(
        insert(attached_engines).values(
            id=engine_id, state=State.STARTING, owner=owner, **login, **lists
        )
    )
    set_tenant_attached(connection, engine_id, owner, True)
    return engine_id


def set_tenant_attached(connection: Connection, engine_id: int, tenant_id: int, uses: bool) -> None:
    revise(connection, tenant_id)
    others = set(read_tenant(connection, tenant_id).settings.attached_engines) - {engine_id}
    listed = tuple(sorted(others | {engine_id} if uses else others))
    change_settings(connection, tenant_id, attached_engines=listed)


def note_attached(connection: Connection, engine_id: int, /, **columns: object) -> None:
    """Sets columns that no router caches."""
    present = (attached_engines.c.id == engine_id, attached_engines.c.state != State.REMOVED)
    connection.execute(update(attached_engines).where(*present).values(columns))


def change_attached(connection: Connection, engine_id: int, /, **columns: object) -> int:
    """Sets columns that routers cache. Returns the revision."""
    revision = next_revision(connection)
    note_attached(connection, engine_id, **columns)
    return revision


def next_local_id(connection: Connection, engine_id: int) -> int:
    raised = update(engines).where(engines.c.id == engine_id)
    raised = raised.values(last_local=engines.c.last_local + 1)
    local_id: int = connection.execute(raised.returning(engines.c.last_local)).scalar_one()
    return local_id


def require_no_attached(connection: Connection, tenant_id: int, done: str) -> None:
    if listed := read_tenant(connection, tenant_id).settings.attached_engines:
        raise Refusal(
            Cause.CONFLICT,
            f"The tenant cannot be {done} while it uses the attached engine {listed[0]}, which"
            " holds data of its own. Drain or detach that engine first.",
        )
