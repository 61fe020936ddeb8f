"""Lists, adds, drains and disables engines and routers. The controller carries out the changes."""

from collections.abc import Sequence
from typing import TypeVar

import msgspec
from sqlalchemy import Connection

from marina.core.refusals import Cause, Refusal
from marina.schemas.management import fleet as records
from marina.store import attached_engines, fleet, placement
from marina.store.audit import AuditEntry, record_audit_entry
from marina.store.cases import count_open_cases
from marina.store.fleet import SILENT_MS, Member, State
from marina.store.nodes import list_nodes
from marina.store.overview import tenant_names
from marina.store.postgresql_checks import check_connection_limit
from marina_management.context import ManagementContext
from marina_management.records import record_of

MOST_ENGINES = 1000

AnyMember = TypeVar("AnyMember", bound=records.Member | Member)


def is_alive(member: Member) -> bool:
    return member.silent_ms <= SILENT_MS


def _fields(member: Member) -> dict[str, object]:
    silent = member.state is State.SERVING and not is_alive(member)
    return msgspec.structs.asdict(member) | {"state": "silent" if silent else member.state.value}


def describe_engines(connection: Connection) -> list[records.Engine]:
    pins = fleet.read_pins(connection)
    names = tenant_names(connection) if pins else {}
    described, unreachable = [], fleet.unreachable_engines(connection)
    for engine in fleet.list_engines(connection):
        pinned = sorted(name for one, name in names.items() if engine.id in pins.get(one, ()))
        fields = _fields(engine) | {"pinned_tenants": pinned}
        if fields["state"] == "serving" and engine.address in unreachable:
            fields["state"] = "silent"
        described.append(msgspec.convert(fields, records.Engine))
    return described + [
        _attached(connection, one) for one in attached_engines.list_attached(connection)
    ]


def _attached(connection: Connection, engine: attached_engines.AttachedEngine) -> records.Engine:
    is_silent = engine.silent and engine.state is State.SERVING
    return records.Engine(
        id=engine.id,
        node="",
        state="silent" if is_silent else engine.state.value,
        pid=0,
        address=engine.url,
        requests=0,
        epoch=0,
        open_cases=count_open_cases(connection, engine.id),
        pinned_tenants=[],
        yawl_url=engine.url,
        tenants=sorted(attached_engines.tenants_of(connection, engine.id).values()),
        worklist_url=engine.worklist_url,
        exclusive=engine.exclusive,
        problem=engine.problem,
    )


def describe_routers(connection: Connection) -> list[records.Member]:
    return [record_of(records.Member, _fields(one)) for one in fleet.list_routers(connection)]


def _among(members: Sequence[AnyMember], kind: str, member_id: int) -> AnyMember:
    for member in members:
        if member.id == member_id:
            return member
    raise Refusal(Cause.NOT_FOUND, f"There is no {kind} {member_id}.")


def describe_engine(connection: Connection, engine_id: int) -> records.Engine:
    return _among(describe_engines(connection), "engine", engine_id)


def describe_router(connection: Connection, router_id: int) -> records.Member:
    return _among(describe_routers(connection), "router", router_id)


def check_pins(connection: Connection, tenant_id: int, pinned: frozenset[int]) -> None:
    if not pinned:
        return
    serving = {one.id for one in fleet.list_engines(connection) if one.state is State.SERVING}
    if unfit := pinned - serving:
        raise Refusal(
            Cause.CONFLICT, f"Cannot pin a tenant to engine {min(unfit)}, which is not serving."
        )
    pins = fleet.read_pins(connection) | {tenant_id: pinned}
    if not placement.usable_by(placement.UNPINNED, serving, pins):
        raise Refusal(
            Cause.CONFLICT,
            "That would leave no engine for the tenants that are not pinned. Add an engine first.",
        )


async def add_engine(management: ManagementContext, actor: str, node: str) -> records.Engine:
    def add(connection: Connection) -> records.Engine:
        if node and not any(
            one.name == node and one.hosts_engines for one in list_nodes(connection)
        ):
            raise Refusal(Cause.CONFLICT, f'There is no node "{node}" that can run an engine.')
        engine_id = fleet.add_engine(connection, node)
        if len(fleet.list_engines(connection)) > MOST_ENGINES:
            raise Refusal(Cause.CONFLICT, f"A deployment can have {MOST_ENGINES} engines.")
        check_connection_limit(connection)
        details = {"node": node} if node else {}
        record_audit_entry(
            connection, AuditEntry(actor, "engine.add", f"engine/{engine_id}", details)
        )
        return describe_engine(connection, engine_id)

    return await management.database.write(add)


async def drain_engine(management: ManagementContext, actor: str, engine_id: int) -> records.Engine:
    """Starts a drain: the engine's cases move to others, and then it is removed."""

    def drain(connection: Connection) -> records.Engine:
        if not (engine := describe_engine(connection, engine_id)).yawl_url:
            placement.drain_engine(connection, engine_id)
        elif engine.state == "starting":
            raise Refusal(Cause.CONFLICT, f"Engine {engine_id} is still being attached.")
        else:
            attached_engines.change_attached(connection, engine_id, state=State.DRAINING)
        return describe_engine(connection, engine_id)

    return await management.audited_write(
        AuditEntry(actor, "engine.drain", f"engine/{engine_id}"), drain
    )


async def resume_engine(
    management: ManagementContext, actor: str, engine_id: int
) -> records.Engine:
    """Calls a drain off."""

    def resume(connection: Connection) -> records.Engine:
        engine = describe_engine(connection, engine_id)
        if engine.state == "draining" and engine.yawl_url:
            attached_engines.change_attached(connection, engine_id, state=State.SERVING)
        elif engine.state == "draining":
            state = State.SERVING if engine.epoch else State.STARTING
            fleet.set_engine_state(connection, engine_id, state)
        return describe_engine(connection, engine_id)

    return await management.audited_write(
        AuditEntry(actor, "engine.resume", f"engine/{engine_id}"), resume
    )


async def set_router_enabled(
    management: ManagementContext, actor: str, router_id: int, enabled: bool
) -> records.Member:
    def change(connection: Connection) -> records.Member:
        routers = describe_routers(connection)
        if _among(routers, "router", router_id).state == "draining":
            raise Refusal(Cause.CONFLICT, f"Router {router_id} is already being stopped.")
        if not enabled and all(one.state != "serving" for one in routers if one.id != router_id):
            raise Refusal(
                Cause.CONFLICT,
                f"Without router {router_id}, none would be serving. Enable another first.",
            )
        fleet.set_router_state(connection, router_id, State.SERVING if enabled else State.DISABLED)
        return describe_router(connection, router_id)

    action = "router.enable" if enabled else "router.disable"
    return await management.audited_write(AuditEntry(actor, action, f"router/{router_id}"), change)
