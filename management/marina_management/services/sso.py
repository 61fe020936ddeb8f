"""The dashboard's single sign-on: its settings and its provider."""

from typing import Any

import httpx
import msgspec
from sqlalchemy import Connection

from marina.core.caching import cached
from marina.core.sso import SsoSettings
from marina.schemas.management.sso import DashboardSsoChange, DashboardSsoSettings
from marina.schemas.sso import Condition
from marina.store.audit import AuditEntry
from marina.store.form_store import OPERATOR
from marina.store.operator_logins import end_sso_sessions
from marina.store.sso import (
    SECRET_NAME,
    DashboardSso,
    NewSecret,
    apply_change,
    find_client_secret,
    read_dashboard_sso,
    unseal_for,
    write_dashboard_sso,
)
from marina.store.tenant_secrets import remove_secret
from marina.web.sso.login import CALLBACK
from marina.web.sso.provider import (
    ANSWER_BYTES,
    ANSWER_SECONDS,
    Provider,
    ProviderUnreachable,
    host_of,
)
from marina_management.context import ManagementContext


@cached
def provider_of(management: ManagementContext, settings: SsoSettings) -> Provider:
    async def secret_for(host: str) -> str:
        secret = await management.database.read(find_client_secret, OPERATOR)
        return unseal_for(secret, host, management.vault)

    return Provider(settings, _send, secret_for)


async def _send(method: str, url: str, body: bytes, headers: dict[str, str]) -> tuple[int, bytes]:
    """Calls the provider. The callback rules are for tenants: the operator may name any host."""
    answer = b""
    try:
        async with (
            httpx.AsyncClient(timeout=ANSWER_SECONDS) as client,
            client.stream(method, url, content=body, headers=headers) as response,
        ):
            async for chunk in response.aiter_bytes():
                if len(answer := answer + chunk) > ANSWER_BYTES:
                    raise ProviderUnreachable("its answer is too long")
    except httpx.TransportError as error:
        # The text of a protocol error may quote a header, and so a secret.
        plain = isinstance(error, httpx.NetworkError)
        raise ProviderUnreachable((plain and str(error)) or type(error).__name__) from None
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise ProviderUnreachable(type(error).__name__) from None
    return response.status_code, answer


def show(connection: Connection, own_url: str) -> DashboardSsoSettings:
    stored = read_dashboard_sso(connection)
    settings = stored.settings
    return DashboardSsoSettings(
        settings.issuer,
        settings.client_id,
        bool(find_client_secret(connection, OPERATOR)),
        list(settings.scopes),
        (stored.url or own_url) + CALLBACK,
        [Condition(rule.claim, rule.value) for rule in settings.rules],
        settings.passwords,
    )


async def change(
    management: ManagementContext, actor: str, asked: DashboardSsoChange, own_url: str
) -> DashboardSsoSettings:
    """Changes what is given. Only a new issuer or secret needs the provider to answer."""
    changes: dict[str, Any] = msgspec.to_builtins(asked)
    given = changes.pop("client_secret", None)
    details = changes | ({} if given is None else {"client_secret": "changed"})
    url = changes.pop("dashboard_url", "").rstrip("/")
    if "token_login" in changes:
        changes["passwords"] = changes.pop("token_login")
    stored = (await management.database.read(read_dashboard_sso)).settings
    wanted = stored.changed(changes)
    secret = None if given is None else NewSecret("", "")
    if given or wanted.issuer != stored.issuer:
        host = host_of((await provider_of(management, wanted).endpoints()).token_endpoint)
        secret = NewSecret(management.vault.seal(given), host) if given else secret

    def store(connection: Connection) -> DashboardSsoSettings:
        old = read_dashboard_sso(connection)
        new = apply_change(connection, OPERATOR, old.settings, changes, secret)
        write_dashboard_sso(connection, DashboardSso(new, url or old.url or own_url))
        end_sso_sessions(connection, and_others=not new.passwords)
        return show(connection, own_url)

    return await management.audited_write(
        AuditEntry(actor, "sso.change", "dashboard", details), store
    )


async def remove(management: ManagementContext, actor: str) -> None:
    def store(connection: Connection) -> None:
        remove_secret(connection, OPERATOR, SECRET_NAME)
        write_dashboard_sso(connection, DashboardSso())
        end_sso_sessions(connection)

    await management.audited_write(AuditEntry(actor, "sso.remove", "dashboard"), store)
