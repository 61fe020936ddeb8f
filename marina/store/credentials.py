"""YAWL accounts, their session handles, and API keys."""

import secrets
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, Row, delete, insert, select, update

from marina.store.schema import DatabaseNow, fetch_all
from marina.store.secrets import Vault, token_digest, yawl_digest
from marina.store.tables import accounts, api_keys, handles

ADMIN = "admin"
API_KEY_PREFIX = "mk_"


class Account(Struct, frozen=True):
    name: str
    secret: str  # YAWL's digest of the password, sealed by the vault
    documentation: str = ""


class KeyRights(Struct, frozen=True):
    scopes: frozenset[str] = frozenset({"administer"})
    models: tuple[str, ...] = ()  # the keys of specifications; none for all
    expires_at: int = 0  # as chosen for the key, and so for those that replace it


ALL_RIGHTS, READING = KeyRights(), frozenset({"read"})


class ApiKey(Struct, frozen=True):
    id: int
    tenant_id: int
    name: str
    hint: str  # enough of the key to recognise it by
    rights: KeyRights
    created_at: int
    expires_at: int  # which a rotation brings forward


def list_accounts(connection: Connection, tenant_id: int) -> list[Account]:
    query = select(accounts).where(accounts.c.tenant_id == tenant_id).order_by("name")
    return fetch_all(connection, Account, query)


def put_account(connection: Connection, tenant_id: int, account: Account) -> None:
    remove_account(connection, tenant_id, account.name)
    connection.execute(insert(accounts), {"tenant_id": tenant_id} | msgspec.structs.asdict(account))


def remove_account(connection: Connection, tenant_id: int, name: str) -> bool:
    named = (accounts.c.tenant_id == tenant_id, accounts.c.name == name)
    return connection.execute(delete(accounts).where(*named)).rowcount > 0


def reset_admin_password(connection: Connection, tenant_id: int, vault: Vault) -> str:
    password = secrets.token_hex(16)
    sealed = vault.seal(yawl_digest(password))
    put_account(connection, tenant_id, Account(ADMIN, sealed, "generic admin user"))
    end_handles_of(connection, tenant_id, ADMIN)
    return password


def add_handle(connection: Connection, tenant_id: int, handle: str, name: str, until: int) -> None:
    expired = (handles.c.tenant_id == tenant_id, handles.c.expires_at < DatabaseNow())
    connection.execute(delete(handles).where(*expired))
    connection.execute(
        insert(handles).values(
            tenant_id=tenant_id, digest=token_digest(handle), name=name, expires_at=until
        )
    )


def renew_handle(connection: Connection, tenant_id: int, handle: str, until: int) -> str | None:
    """Extends a live session handle, and returns the name that it was given to."""
    name: str | None = connection.scalar(
        update(handles)
        .where(handles.c.tenant_id == tenant_id, handles.c.digest == token_digest(handle))
        .where(handles.c.expires_at >= DatabaseNow())
        .values(expires_at=until)
        .returning(handles.c.name)
    )
    return name


def logged_in_names(connection: Connection, tenant_id: int) -> set[str]:
    live = (handles.c.tenant_id == tenant_id, handles.c.expires_at >= DatabaseNow())
    return set(connection.scalars(select(handles.c.name).where(*live).distinct()))


def end_handle(connection: Connection, tenant_id: int, handle: str) -> None:
    this = (handles.c.tenant_id == tenant_id, handles.c.digest == token_digest(handle))
    connection.execute(delete(handles).where(*this))


def end_handles_of(connection: Connection, tenant_id: int, name: str) -> None:
    theirs = (handles.c.tenant_id == tenant_id, handles.c.name == name)
    connection.execute(delete(handles).where(*theirs))


def _key_of(row: Row[Any]) -> ApiKey:
    scopes = READING if row.read_only else ALL_RIGHTS.scopes
    scopes = frozenset(msgspec.json.decode(row.scopes)) if row.scopes else scopes
    rights = KeyRights(scopes, tuple(msgspec.json.decode(row.models or "[]")), row.chosen_expiry)
    return ApiKey(row.id, row.tenant_id, row.name, row.hint, rights, row.created_at, row.expires_at)


def add_api_key(
    connection: Connection, tenant_id: int, name: str, rights: KeyRights = ALL_RIGHTS
) -> tuple[ApiKey, str]:
    """Creates an API key. Returns its record and the key itself, which is not stored."""
    secret = f"{API_KEY_PREFIX}{secrets.token_urlsafe(32)}"
    row = insert(api_keys).values(
        tenant_id=tenant_id,
        name=name,
        digest=token_digest(secret),
        hint=secret[:7],
        scopes=msgspec.json.encode(sorted(rights.scopes)).decode(),
        models=msgspec.json.encode(rights.models).decode() if rights.models else "",
        expires_at=rights.expires_at,
        chosen_expiry=rights.expires_at,
        created_at=DatabaseNow(),
    )
    added = connection.execute(row.returning(api_keys)).one()
    return _key_of(added), secret


def find_api_key(connection: Connection, secret: str) -> ApiKey | None:
    rows = connection.execute(select(api_keys).where(api_keys.c.digest == token_digest(secret)))
    return _key_of(row) if (row := rows.first()) else None


def list_api_keys(connection: Connection, tenant_id: int) -> list[ApiKey]:
    query = select(api_keys).where(api_keys.c.tenant_id == tenant_id).order_by("id")
    return [_key_of(row) for row in connection.execute(query)]


def expire_api_key(connection: Connection, tenant_id: int, key_id: int, at: int) -> bool:
    this = (api_keys.c.tenant_id == tenant_id, api_keys.c.id == key_id)
    return connection.execute(update(api_keys).where(*this).values(expires_at=at)).rowcount > 0


def revoke_api_key(connection: Connection, tenant_id: int, key_id: int) -> bool:
    this = (api_keys.c.tenant_id == tenant_id, api_keys.c.id == key_id)
    return connection.execute(delete(api_keys).where(*this)).rowcount > 0
