"""Logging in to YAWL's interfaces. Handles are stored, so they work on every router."""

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
from marina.store.secrets import PUBLIC_PASSWORD, is_public, yawl_digest
from marina.web.login_throttle import LoginThrottle
from marina_router.routing.router import Router, Tenant
from marina_router.services import audit, yawl_import

IDLE_SECONDS = 3600
RENEWAL_SECONDS = 300
_MOST_CACHED = 10_000


@dataclass(frozen=True, slots=True)
class Caller:
    """Who makes a change through one of YAWL's interfaces."""

    name: str
    handle: str
    address: str

    def __str__(self) -> str:
        """The caller as the operator's audit log names it."""
        return f"{self.name or 'no login'} (YAWL interface, {self.address})"


@dataclass(slots=True)
class _Session:
    actor: Actor
    renew_at: float


@cached
def _sessions(tenant: Tenant) -> dict[str, _Session]:
    return {}


def cached_actor(tenant: Tenant, handle: str) -> Actor | None:
    """Whose a handle is, without any I/O, if it was renewed a moment ago."""
    session = _sessions(tenant).get(handle)
    return session.actor if session and monotonic() < session.renew_at else None


async def renew(tenant: Tenant, handle: str) -> Actor:
    """Extend the life of a handle, and say whose it is."""
    name, write = None, tenant.router.database.write_statement
    if _is_genuine(tenant, handle):
        renewal = (tenant.id, handle, handle_expiry())
        name = await with_retries(lambda: write(credentials.renew_handle, *renewal))
    if not name or await _has_public_password(tenant, name):  # an earlier release let those in
        raise Refusal(Cause.UNAUTHENTICATED, "Invalid or expired session.")
    sessions = _sessions(tenant)
    if len(sessions) >= _MOST_CACHED:
        sessions.clear()
    sessions[handle] = session = _Session(Actor(name, SERVICE), monotonic() + RENEWAL_SECONDS)
    return session.actor


def handle_expiry() -> int:
    return int((time() + IDLE_SECONDS + RENEWAL_SECONDS) * 1000)


def _signed_handle(tenant: Tenant, nonce: bytes) -> str:
    """A handle, half of which is a signature, so that made-up ones never reach the database."""
    signature = tenant.router.vault.derive(f"handle {tenant.id} {nonce.hex()}")
    return str(UUID(bytes=nonce + signature[:8]))


def _is_genuine(tenant: Tenant, handle: str) -> bool:
    try:
        nonce = UUID(handle).bytes[:8]
    except ValueError:
        return False
    return hmac.compare_digest(_signed_handle(tenant, nonce).encode(), handle.encode())


def sealed_passwords(connection: Connection, tenant_id: int) -> dict[str, str]:
    """The sealed password of every account and service, by its name."""
    services = (one for one in list_destinations(connection, tenant_id) if one.kind is Kind.SERVICE)
    accounts = credentials.list_accounts(connection, tenant_id)
    return {one.name: one.secret for one in services} | {one.name: one.secret for one in accounts}


@cached_async
async def passwords_of(tenant: Tenant) -> dict[str, str]:
    """`sealed_passwords`, cached."""
    return await tenant.read(sealed_passwords)


async def _has_public_password(tenant: Tenant, name: str) -> bool:
    sealed = (await passwords_of(tenant)).get(name)
    return bool(sealed and is_public(tenant.router.vault.unseal(sealed)))


@cached
def _throttle(router: Router) -> LoginThrottle:
    return LoginThrottle()


async def throttle_anonymous(tenant: Tenant, address: str) -> None:
    """Pace a call without a handle like a wrong password, whatever it achieves."""

    async def is_right() -> bool:
        return False

    await _throttle(tenant.router).attempt((tenant.id, Kind.LISTENER), address, is_right)


async def log_in(tenant: Tenant, name: str, password: str, is_digest: bool, address: str) -> str:
    """Check a password, and return a new handle."""
    router, digest = tenant.router, password if is_digest else yawl_digest(password)
    sealed = (await passwords_of(tenant)).get(name)
    if is_public(digest):
        audit.failed_login(tenant, name if sealed else None, "yawl", address)
        raise Refusal(
            Cause.UNAUTHENTICATED,
            f"{PUBLIC_PASSWORD} It cannot log in. Set another with Interface A's updateAccount.",
        )

    async def is_right() -> bool:
        expected = router.vault.unseal(sealed) if sealed else ""
        return bool(expected) and hmac.compare_digest(expected.encode(), digest.encode())

    def issue(connection: Connection) -> str:
        stored = sealed_passwords(connection, tenant.id).get(name)
        if not stored or router.vault.unseal(stored) != digest:  # changed this moment
            return ""
        handle = _signed_handle(tenant, os.urandom(8))
        credentials.add_handle(connection, tenant.id, handle, name, handle_expiry())
        audit.record_login(connection, tenant.id, "login", name)
        return handle

    if await _throttle(router).attempt((tenant.id, name), address, is_right):
        await tenant.admit()
        if handle := await with_retries(lambda: router.database.write(issue)):
            if name == DEFAULT_WORKLIST and yawl_import.is_held(tenant):
                await yawl_import.set_held(tenant, False, name)  # it has switched to Marina
            return handle
    audit.failed_login(tenant, name if sealed else None, "yawl", address)
    raise Refusal(Cause.UNAUTHENTICATED, "Unknown service or client, or incorrect password.")


async def log_out(tenant: Tenant, handle: str) -> None:
    def end(connection: Connection, tenant_id: int) -> None:
        credentials.end_handle(connection, tenant_id, handle)
        audit.record_login(connection, tenant_id, "logout")

    await tenant.change(end)
