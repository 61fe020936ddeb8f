"""The audit logs: one for each tenant, and the operators' own.

`record` adds to a tenant's log, in the transaction of the change. Who acts comes from
`current_caller`, which each face sets once it knows. `record_audit_entry` adds to the operators'
log, and to the tenant's too if a tenant is its subject. No entry may hold case data or a secret.
"""

import hashlib
from contextvars import ContextVar
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from msgspec import Struct
from sqlalchemy import Column, Connection, Index, Text, bindparam, insert, select, text, update

from marina.store.schema import (
    DatabaseNow,
    define_table,
    fetch_all,
    identity,
    json_value,
    newest_first,
    number,
    partial_index,
    string,
    upsert,
)
from marina.store.tables import tenants
from marina.store.tenants import TenantState

MARINA = "Marina"  # the actor of what nobody has asked for
FOLD_MS = 3_600_000  # repeats within one hour of the clock share an entry
_LONGEST_TEXT, _LONGEST_LIST = 200, 50
_NOT_REMOVED = tenants.c.state != TenantState.REMOVED

# It has no `tenant_id`, so that it outlives the tenants it names.
audit = define_table(
    "audit",
    identity(),
    number("at"),
    string("actor"),
    string("action"),
    string("subject"),
    json_value("details"),
    Index("audit_by_subject", "subject", "id"),
)

_IS_FOLDED = "fold IS NOT NULL"
# `case_number`, not `number`: who has seen, changed and erased a case outlives that case.
tenant_audit = define_table(
    "tenant_audit",
    identity(),
    number("tenant_id"),
    number("at"),
    number("last_at"),
    number("times"),
    string("kind"),
    string("actor"),
    string("via"),
    string("address"),
    string("action"),
    string("subject"),
    number("case_number"),
    string("outcome"),
    json_value("details"),
    Column("fold", Text),  # what the repeats that share this entry have in common
    Index("tenant_audit_by_kind", "tenant_id", "kind", "at", "id"),
    partial_index("tenant_audit_by_case", "tenant_id", "case_number", where="case_number > 0"),
    partial_index("tenant_audit_by_fold", "tenant_id", "fold", where=_IS_FOLDED, unique=True),
)
_ADDING = (
    insert(tenant_audit)
    .values(at=DatabaseNow())
    .returning(tenant_audit.c.id, sort_by_parameter_order=True)
)
_SETTLING = update(tenant_audit).where(tenant_audit.c.id == bindparam("entry"))


class Kind(StrEnum):
    """Each kind has its own room in the log, so that a flood of one pushes out no other."""

    CHANGE = "change"
    CORRECTION = "correction"
    EXPORT = "export"
    LOGIN = "login"
    LOOK = "look"
    REFUSAL = "refusal"


class Outcome(StrEnum):
    DONE = "done"
    REFUSED = "refused"
    UNKNOWN = "unknown"  # under way, or cut off


@dataclass(slots=True)
class Caller:
    """Who makes the current request."""

    name: str
    via: str  # "api", "portal", "yawl", "management" or "marina"
    address: str = ""
    request: str = ""  # its method and path, or its action
    recorded: int = 0  # the entries that it has made


current_caller: ContextVar[Caller | None] = ContextVar("current_caller", default=None)


class TenantAuditEntry(Struct):
    tenant_id: int
    kind: Kind
    actor: str
    via: str
    address: str
    action: str  # such as "key.create"
    subject: str  # such as "key/3"
    case_number: int
    details: dict[str, Any]
    outcome: Outcome = Outcome.DONE
    times: int = 1
    at: int = 0
    last_at: int = 0
    id: int = 0


class AuditEntry(Struct, frozen=True):
    """An entry of the operators' log."""

    actor: str
    action: str  # such as "tenant.suspend"
    subject: str  # such as "tenant/ede"
    details: dict[str, Any] = {}
    id: int = 0
    at: int = 0


def _bounded(value: Any) -> Any:
    """Shortens texts and lists, and drops the characters that a database would refuse."""
    if isinstance(value, str):
        return value[:_LONGEST_TEXT].replace("\0", "").encode(errors="replace").decode()
    if isinstance(value, dict):
        return {_bounded(name): _bounded(one) for name, one in list(value.items())[:_LONGEST_LIST]}
    if isinstance(value, list | tuple):
        rest = len(value) - _LONGEST_LIST
        return [_bounded(one) for one in value[:_LONGEST_LIST]] + [f"+{rest}"] * (rest > 0)
    return value


def new_entry(
    tenant_id: int,
    action: str,
    subject: str = "",
    details: dict[str, Any] | None = None,
    *,
    kind: Kind = Kind.CHANGE,
    case: int = 0,
    caller: Caller | None = None,
) -> TenantAuditEntry:
    """Makes an entry for the current caller, or for Marina itself if there is none."""
    caller = caller or current_caller.get() or Caller(MARINA, "marina")
    caller.recorded += 1
    who = (_bounded(caller.name), caller.via, _bounded(caller.address))
    # A number that no column holds would fail the whole batch, other tenants' entries too.
    what = (action, _bounded(subject), case if 0 <= case < 2**63 else 0)
    outcome = Outcome.REFUSED if kind is Kind.REFUSAL else Outcome.DONE
    return TenantAuditEntry(tenant_id, kind, *who, *what, _bounded(details or {}), outcome)


def record(
    connection: Connection, tenant_id: int, action: str, subject: str = "", /, **details: Any
) -> None:
    """Records a change in a tenant's log, as in `record(c, id, "key.revoke", "key/3", name=…)`."""
    add_entries(connection, [new_entry(tenant_id, action, subject, details)])


def _row(entry: TenantAuditEntry, *left_out: str) -> dict[str, Any]:
    return {name: getattr(entry, name) for name in entry.__struct_fields__ if name not in left_out}


def add_entries(connection: Connection, entries: list[TenantAuditEntry]) -> None:
    """Adds entries at the database's time, and gives each its id."""
    if rows := [_row(entry, "id", "at") for entry in entries]:
        for entry, id in zip(entries, connection.scalars(_ADDING, rows), strict=True):
            entry.id = id


def settle_entries(connection: Connection, entries: list[TenantAuditEntry]) -> None:
    """Writes the outcomes of entries that were added ahead of their actions."""
    if rows := [{"entry": one.id, "outcome": one.outcome, "kind": one.kind} for one in entries]:
        connection.execute(_SETTLING, rows)


def fold_of(entry: TenantAuditEntry) -> str:
    who, what = (entry.actor, entry.via, entry.address), (entry.action, entry.subject)
    same = repr((entry.at // FOLD_MS, *who, *what, entry.case_number, entry.details))
    return hashlib.blake2b(same.encode(), digest_size=12).hexdigest()


def fold_entries(connection: Connection, entries: dict[tuple[int, str], TenantAuditEntry]) -> None:
    """Adds entries, by tenant and `fold_of`, or counts them with those that they repeat."""
    named = tenants.c.id.in_({tenant_id for tenant_id, _ in entries})
    present = set(connection.scalars(select(tenants.c.id).where(named, _NOT_REMOVED)))
    # Sorted, so that routers lock these rows in one order.
    rows = [_row(entries[key], "id") | {"fold": key[1]} for key in sorted(entries)]
    if not (rows := [row for row in rows if row["tenant_id"] in present]):
        return
    adding = upsert(connection.dialect.name, tenant_audit)
    repeat = adding.excluded
    counted = {"times": tenant_audit.c.times + repeat.times, "last_at": repeat.last_at}
    summing = adding.on_conflict_do_update(
        index_elements=["tenant_id", "fold"], index_where=text(_IS_FOLDED), set_=counted
    )
    connection.execute(summing, rows)


def operator(actor: str) -> Caller:
    """An actor of the operators' log, as a tenant's log names it."""
    return Caller(f"Operator: {actor}", "management")


def record_audit_entry(connection: Connection, audit_entry: AuditEntry) -> None:
    row = {name: getattr(audit_entry, name) for name in ("actor", "action", "subject", "details")}
    connection.execute(insert(audit).values(at=DatabaseNow(), **row))
    sort, _, name = audit_entry.subject.partition("/")
    named = select(tenants.c.id).where(tenants.c.name == name, _NOT_REMOVED)
    if sort == "tenant" and (tenant_id := connection.scalar(named)):
        actor, action = audit_entry.actor, audit_entry.action
        caller = current_caller.get() or operator(actor)
        entry = new_entry(
            *(tenant_id, action, "", audit_entry.details),
            kind=Kind.EXPORT if action.endswith(".export") else Kind.CHANGE,
            caller=Caller(MARINA, "marina") if actor == MARINA else caller,
        )
        add_entries(connection, [entry])


def list_audit_entries(
    connection: Connection, subject: str, before: int, limit: int
) -> list[AuditEntry]:
    """Lists a page of the operators' log, the newest first."""
    return fetch_all(connection, AuditEntry, newest_first(audit, subject, before, limit))
