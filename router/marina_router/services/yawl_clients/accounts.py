"""The accounts that log in to YAWL's interfaces, and the passwords of accounts and services."""

import contextlib
from collections.abc import Callable

from msgspec.structs import replace
from sqlalchemy import Connection

from marina.core.refusals import Cause, Refusal
from marina.store import credentials
from marina.store.credentials import ADMIN, Account
from marina.store.destinations import put_destination
from marina.store.secrets import PUBLIC_PASSWORD, is_public, yawl_digest
from marina_router.routing.router import Tenant
from marina_router.services import audit
from marina_router.services.destinations import service_named
from marina_router.services.yawl_clients.sessions import Caller, handle_expiry, sealed_passwords

MOST_ACCOUNTS = 1000
_LONGEST = {"name": 200, "password": 200, "URL": 500, "documentation": 10_000}


def check_length(what: str, text: str) -> str:
    """Refuse a field that is too long, or empty though required."""
    if not text and what != "documentation":
        raise Refusal(Cause.INVALID, f"The {what} is missing.")
    if len(text) > _LONGEST[what]:
        raise Refusal(Cause.LIMIT, f"The {what} may have {_LONGEST[what]} characters at most.")
    return text


def shown_password(tenant: Tenant, name: str, sealed: str) -> str:
    """The digest that Interface A gives out, against which YAWL's services check their logins.

    One that cannot log in here must not there, so a stock or empty one is shown as unguessable.
    """
    vault = tenant.router.vault
    digest = vault.unseal(sealed) if sealed else ""
    if digest and not is_public(digest):
        return digest
    return yawl_digest(vault.derive(f"no password: {tenant.id} {name}").hex())


def seal_password(
    connection: Connection, tenant: Tenant, caller: Caller, name: str, password: str
) -> str:
    """The password to store. If it is a new one, the handles of `name` end, but the caller's."""
    vault = tenant.router.vault
    before = sealed_passwords(connection, tenant.id).get(name)
    if before and vault.unseal(before) == password:
        return before
    credentials.end_handles_of(connection, tenant.id, name)
    if name == caller.name:
        credentials.add_handle(connection, tenant.id, caller.handle, name, handle_expiry())
    return vault.seal(check_length("password", password))


def _refuse_public(password: str) -> None:
    """Refuse a stock password as a change. YAWL's tools register with one, which is allowed."""
    if is_public(password):
        raise Refusal(Cause.INVALID, f"{PUBLIC_PASSWORD} Choose another.")


class _RolledBack(Exception):
    pass


async def change_or_try(
    tenant: Tenant, change: Callable[[Connection, int], None], dry_run: bool
) -> None:
    """Make a change. A dry run makes it too, so that it is refused alike, and rolls it back."""
    if not dry_run:
        return await tenant.change(change)

    def attempt(connection: Connection) -> None:
        change(connection, tenant.id)
        raise _RolledBack

    with contextlib.suppress(_RolledBack):
        await tenant.router.database.write(attempt)


def _account(connection: Connection, tenant_id: int, name: str) -> Account:
    for account in credentials.list_accounts(connection, tenant_id):
        if account.name == name:
            return account
    raise Refusal(Cause.NOT_FOUND, f"There is no account {name}.")


async def list_all(tenant: Tenant) -> list[Account]:
    return await tenant.read(credentials.list_accounts)


async def find(tenant: Tenant, name: str) -> Account:
    return await tenant.read(_account, name)


async def create(
    tenant: Tenant, caller: Caller, name: str, password: str, documentation: str, dry_run: bool
) -> None:
    check_length("name", name)
    check_length("documentation", documentation)

    def add(connection: Connection, tenant_id: int) -> None:
        if name in (taken := sealed_passwords(connection, tenant_id)):
            raise Refusal(Cause.CONFLICT, f"A client or service named {name} already exists.")
        if len(taken) >= MOST_ACCOUNTS:
            raise Refusal(Cause.QUOTA, f"A tenant can have {MOST_ACCOUNTS} accounts and services.")
        secret = seal_password(connection, tenant, caller, name, password)
        credentials.put_account(connection, tenant_id, Account(name, secret, documentation))
        audit.record(connection, tenant_id, "account.add", f"account/{name}")

    await change_or_try(tenant, add, dry_run)


async def update(
    tenant: Tenant, caller: Caller, name: str, password: str, documentation: str | None = None
) -> None:
    """Set the password of an account or a service, and an account's documentation if given."""
    check_length("name", name)
    check_length("documentation", documentation or "")
    _refuse_public(password)

    def change(connection: Connection, tenant_id: int) -> None:
        if service := service_named(tenant, name):
            secret = seal_password(connection, tenant, caller, name, password)
            put_destination(connection, tenant_id, replace(service, secret=secret))
        else:
            old = _account(connection, tenant_id, name)
            secret = seal_password(connection, tenant, caller, name, password)
            text = old.documentation if documentation is None else documentation
            credentials.put_account(connection, tenant_id, Account(name, secret, text))
        audit.record(connection, tenant_id, "account.change", f"account/{name}")

    await tenant.change(change)


async def remove(tenant: Tenant, caller: Caller, name: str) -> None:
    if name in (ADMIN, caller.name):
        raise Refusal(Cause.FORBIDDEN, f"Neither {ADMIN} nor one's own account can be removed.")

    def change(connection: Connection, tenant_id: int) -> None:
        _account(connection, tenant_id, name)
        credentials.remove_account(connection, tenant_id, name)
        credentials.end_handles_of(connection, tenant_id, name)
        audit.record(connection, tenant_id, "account.remove", f"account/{name}")

    await tenant.change(change)
