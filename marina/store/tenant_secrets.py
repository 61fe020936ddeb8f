"""A tenant's named secrets, each sealed and bound to the hosts that it may be sent to."""

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, delete, func, insert, select, update

from marina.core.refusals import Cause, Refusal
from marina.store.schema import (
    DatabaseNow,
    fetch_all,
    json_value,
    number,
    string,
    tenant_table,
    text_key,
)

MOST_PER_TENANT = 200

tenant_secrets = tenant_table(
    "tenant_secrets",
    text_key("name"),
    string("secret"),
    json_value("hosts"),
    string("token_url"),
    string("client_id"),
    string("scope"),
    string("ca"),
    number("changed_at"),
)


class StoredSecret(Struct, frozen=True):
    name: str
    secret: str  # sealed by the vault; empty if there is only a CA
    hosts: tuple[str, ...]  # each as host:port
    # With these, `secret` is an OAuth client's, and calls get an access token in its place.
    token_url: str = ""
    client_id: str = ""
    scope: str = ""
    ca: str = ""  # the certificates, in PEM, that calls to `hosts` trust
    changed_at: int = 0


def list_secrets(connection: Connection, tenant_id: int) -> list[StoredSecret]:
    query = select(tenant_secrets).where(tenant_secrets.c.tenant_id == tenant_id)
    return sorted(fetch_all(connection, StoredSecret, query), key=lambda one: one.name)


def put_secret(connection: Connection, tenant_id: int, secret: StoredSecret) -> StoredSecret:
    """Adds a secret, or replaces all of that of the same name. Call `revise` first."""
    values = msgspec.structs.asdict(secret) | {"changed_at": DatabaseNow()}
    mine = tenant_secrets.c.tenant_id == tenant_id
    this = (mine, tenant_secrets.c.name == secret.name)
    if not connection.execute(update(tenant_secrets).where(*this).values(values)).rowcount:
        if connection.execute(select(func.count()).where(mine)).scalar_one() >= MOST_PER_TENANT:
            raise Refusal(Cause.QUOTA, f"A tenant can have {MOST_PER_TENANT} secrets.")
        connection.execute(insert(tenant_secrets).values(tenant_id=tenant_id, **values))
    return fetch_all(connection, StoredSecret, select(tenant_secrets).where(*this))[0]


def remove_secret(connection: Connection, tenant_id: int, name: str) -> bool:
    this = (tenant_secrets.c.tenant_id == tenant_id, tenant_secrets.c.name == name)
    return connection.execute(delete(tenant_secrets).where(*this)).rowcount > 0
