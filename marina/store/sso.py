"""Stores the settings of single sign-on: a tenant's, or under `OPERATOR` the dashboard's.

The client secret is one of the owner's named secrets, bound to the provider's token endpoint.
"""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, select, update

from marina.core.refusals import Cause, Refusal
from marina.core.sso import SsoSettings
from marina.store.secrets import Vault
from marina.store.tables import deployment
from marina.store.tenant_secrets import StoredSecret, list_secrets, put_secret, remove_secret

SECRET_NAME = "sso-client"


class DashboardSso(Struct, frozen=True):
    settings: SsoSettings = SsoSettings()
    url: str = ""  # where browsers reach the dashboard


class NewSecret(Struct, frozen=True):
    sealed: str  # empty for a public client
    host: str  # of the token endpoint, as host:port


def find_client_secret(connection: Connection, owner: int) -> StoredSecret | None:
    return next((one for one in list_secrets(connection, owner) if one.name == SECRET_NAME), None)


def unseal_for(secret: StoredSecret | None, host: str, vault: Vault) -> str:
    """The client secret, if it may go to this host."""
    if secret is None or not secret.secret:
        return ""
    if host not in secret.hosts:
        raise Refusal(
            Cause.CONFLICT,
            f"The client secret may not be sent to {host}. An administrator must enter it anew.",
        )
    return vault.unseal(secret.secret)


def apply_change(
    connection: Connection,
    owner: int,
    stored: SsoSettings,
    changes: Mapping[str, Any],
    secret: NewSecret | None,
) -> SsoSettings:
    """Stores the secret, and gives the changed settings for the caller to store."""
    new = stored.changed(changes)
    if secret and secret.sealed:
        put_secret(connection, owner, StoredSecret(SECRET_NAME, secret.sealed, (secret.host,)))
    elif secret:
        remove_secret(connection, owner, SECRET_NAME)
    elif stored.issuer not in ("", new.issuer) and find_client_secret(connection, owner):
        raise Refusal(Cause.INVALID, "Another issuer needs the client secret anew.")
    return new


def read_dashboard_sso(connection: Connection, lock: bool = False) -> DashboardSso:
    query = select(deployment.c.sso)
    stored = connection.scalar(query.with_for_update() if lock else query)
    return msgspec.convert(stored or {}, DashboardSso)


def write_dashboard_sso(connection: Connection, sso: DashboardSso) -> None:
    connection.execute(update(deployment).values(sso=msgspec.to_builtins(sso)))
