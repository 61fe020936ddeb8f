"""Logging in, and the handles that it gives. They are stored, so they work on every router."""

import hmac
import os
from dataclasses import dataclass
from time import monotonic, time
from uuid import UUID

from sqlalchemy import Connection

from marina.core.caching import cached, cached_async
from marina.core.items import SERVICE, Actor
from marina.core.refusals import Cause, Refusal
from marina.runtime.retry import with_retries
from marina.store import credentials
from marina.store.destinations import DEFAULT_WORKLIST, Kind, list_destinations
from marina.store.holds import set_held
from marina.store.secrets import PUBLIC_PASSWORD, is_public, yawl_digest
from marina.store.tenants import TenantState
from marina_router.routing.router import Tenant
from marina_router.yawl.calls import A, B, Call, E, action
from marina_router.yawl.markup import SUCCESS

IDLE_SECONDS = 3600
RENEWAL_SECONDS = 300
_MOST_CACHED = 10_000


@dataclass(slots=True)
class _Session:
    actor: Actor
    renew_at: float


@cached
def _sessions(tenant: Tenant) -> dict[str, _Session]:
    return {}


def known_actor(call: Call) -> Actor | None:
    """Without any I/O, for a handle that was renewed a moment ago."""
    session = _sessions(call.tenant).get(call.form.get("sessionHandle", ""))
    return session.actor if session and monotonic() < session.renew_at else None


async def renewed_actor(call: Call) -> Actor:
    handle, database = call.form.get("sessionHandle", ""), call.tenant.router.database
    name = None
    if _is_genuine(call, handle):
        renewal = (call.tenant.id, handle, handle_expiry())
        name = await with_retries(
            lambda: database.write_statement(credentials.renew_handle, *renewal)
        )
    if not name or await _has_public_password(call, name):  # an earlier release let those in
        raise Refusal(Cause.UNAUTHENTICATED, "Invalid or expired session.")
    sessions = _sessions(call.tenant)
    if len(sessions) >= _MOST_CACHED:
        sessions.clear()
    sessions[handle] = session = _Session(Actor(name, SERVICE), monotonic() + RENEWAL_SECONDS)
    return session.actor


def handle_expiry() -> int:
    return int((time() + IDLE_SECONDS + RENEWAL_SECONDS) * 1000)


def _handle_from(call: Call, chance: bytes) -> str:
    """Half of it is a signature, so that made-up handles never reach the database."""
    signature = call.tenant.router.vault.derive(f"handle {call.tenant.id} {chance.hex()}")
    return str(UUID(bytes=chance + signature[:8]))


def _is_genuine(call: Call, handle: str) -> bool:
    try:
        chance = UUID(handle).bytes[:8]
    except ValueError:
        return False
    return hmac.compare_digest(_handle_from(call, chance).encode(), handle.encode())


def sealed_passwords(connection: Connection, tenant_id: int) -> dict[str, str]:
    """Of everyone who can log in: accounts and services."""
    services = (one for one in list_destinations(connection, tenant_id) if one.kind is Kind.SERVICE)
    accounts = credentials.list_accounts(connection, tenant_id)
    return {one.name: one.secret for one in services} | {one.name: one.secret for one in accounts}


@cached_async
async def _passwords(tenant: Tenant) -> dict[str, str]:
    return await tenant.read(sealed_passwords)


async def _sealed_password(call: Call, name: str) -> str | None:
    return (await _passwords(call.tenant)).get(name)


async def _has_public_password(call: Call, name: str) -> bool:
    sealed = await _sealed_password(call, name)
    return bool(sealed and is_public(call.tenant.router.vault.unseal(sealed)))


@action(A, "connect", needs_handle=False)
@action(B, "connect", needs_handle=False)
@action(E, "connect", needs_handle=False)
async def connect(call: Call) -> str:
    router, tenant, form = call.tenant.router, call.tenant, call.form
    name = form.get("userID") or form["userid"]
    digest = yawl_digest(form["password"]) if form.flag("encrypt") else form["password"]
    if is_public(digest):
        raise Refusal(
            Cause.UNAUTHENTICATED,
            f"{PUBLIC_PASSWORD} It cannot log in. Set another with Interface A's updateAccount.",
        )
    sealed = await _sealed_password(call, name)

    async def is_right() -> bool:
        expected = router.vault.unseal(sealed) if sealed else ""
        return bool(expected) and hmac.compare_digest(expected.encode(), digest.encode())

    def issue(connection: Connection) -> str:
        if sealed_passwords(connection, tenant.id).get(name) != sealed:  # changed this moment
            return ""
        handle = _handle_from(call, os.urandom(8))
        credentials.add_handle(connection, tenant.id, handle, name, handle_expiry())
        return handle

    if await call.login_throttle.attempt((tenant.id, name), call.address, is_right):
        await tenant.admit()
        if handle := await with_retries(lambda: router.database.write(issue)):
            if name == DEFAULT_WORKLIST and tenant.record.state is TenantState.HELD:
                await tenant.change(set_held, False, name)  # it has switched to Marina
            return handle
    raise Refusal(Cause.UNAUTHENTICATED, "Unknown service or client, or incorrect password.")


@action(A, "checkConnection")
@action(B, "checkConnection", "checkIsAdmin")
@action(E, "checkConnection")
async def check_connection(call: Call) -> str:
    return SUCCESS


@action(A, "disconnect")
@action(B, "disconnect")
async def disconnect(call: Call) -> str:
    await call.tenant.change(credentials.end_handle, call.form["sessionHandle"])
    return SUCCESS
