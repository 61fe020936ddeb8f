"""Records in a tenant's audit log what no transaction does.

A change to the database calls `record` in its own transaction instead.
"""

import contextlib
from contextlib import AbstractAsyncContextManager
from typing import Any

from sqlalchemy import Connection

from marina.core.commands import AnyCommand
from marina.core.refusals import Refusal
from marina.store.audit import Caller as Caller
from marina.store.audit import Kind as Kind
from marina.store.audit import add_entries, new_entry
from marina.store.audit import current_caller as current_caller
from marina.store.audit import record as record
from marina_router.routing.router import Tenant

UNKNOWN_NAME, NOBODY = "(unknown name)", "(not logged in)"


def look(tenant: Tenant, case: int = 0) -> None:
    """Notes that the caller has seen a case, or without one a list of cases or their items."""
    action = "case.view" if case else "case.list"
    tenant.router.audit.note(new_entry(tenant.id, action, kind=Kind.LOOK, case=case))


async def export(tenant: Tenant, what: str, case: int = 0) -> None:
    """Records a download before it is sent. On a full disk it is sent, and recorded later."""
    tenant.router.audit.note(new_entry(tenant.id, "export", what, kind=Kind.EXPORT, case=case))
    with contextlib.suppress(Refusal):
        await tenant.router.audit.flush()


def denied(tenant: Tenant, case: int = 0) -> None:
    """Notes a request for which the caller lacks the right."""
    if caller := current_caller.get():
        tenant.router.audit.note(
            new_entry(tenant.id, "deny", caller.request, kind=Kind.REFUSAL, case=case)
        )


def failed_login(tenant: Tenant, name: str | None, via: str, address: str, **details: Any) -> None:
    """Notes a failed login. Give `name` only if someone has it: a typed one may be a password."""
    caller = Caller(name or UNKNOWN_NAME, via, address)
    entry = new_entry(tenant.id, "login.fail", "", details, kind=Kind.REFUSAL, caller=caller)
    tenant.router.audit.note(entry)


def record_login(connection: Connection, tenant_id: int, action: str, name: str = "") -> None:
    """Records a session's start or end, in its transaction. The caller is `name` from then on."""
    if name and (caller := current_caller.get()):
        caller.name = name
    add_entries(connection, [new_entry(tenant_id, action, kind=Kind.LOGIN)])


def recording(
    tenant: Tenant, kind: Kind, action: str, subject: str = "", case: int = 0, **details: Any
) -> AbstractAsyncContextManager[None]:
    """Records the enclosed action before it is done, and then its outcome."""
    entry = new_entry(tenant.id, action, subject, details, kind=kind, case=case)
    return tenant.router.audit.ahead(entry)


def correcting(
    tenant: Tenant, number: int, command: AnyCommand
) -> AbstractAsyncContextManager[None]:
    """Records a command that has `audited_as`, unless it is a dry run or Marina's own."""
    if getattr(command, "dry_run", False) or not current_caller.get():
        return contextlib.nullcontext()
    subject = f"item/{number}{item}" if (item := getattr(command, "item", "")) else ""
    return recording(tenant, Kind.CORRECTION, command.audited_as, subject, number)
