"""A tenant's single sign-on: its settings, its provider, and the people whom that lets in."""

from functools import partial
from typing import Any

import msgspec
from sqlalchemy import Connection

from marina.core.caching import cached
from marina.core.refusals import Refusal
from marina.core.sso import Claims, SsoSettings
from marina.schemas import sso as schemas
from marina.store.people import Person, edit_roster
from marina.store.sso import SECRET_NAME, NewSecret, apply_change, find_client_secret, unseal_for
from marina.store.tenant_secrets import remove_secret
from marina.store.tenants import change_settings, read_tenant
from marina.web.sso.login import CALLBACK
from marina.web.sso.provider import (
    ANSWER_BYTES,
    ANSWER_SECONDS,
    Provider,
    ProviderUnreachable,
    host_of,
)
from marina_router.outbound import ForbiddenUrl, Unreachable
from marina_router.routing.router import Tenant
from marina_router.services import audit
from marina_router.services.mail.staff import portal_url
from marina_router.services.people import Change, organisation_of
from marina_router.services.resourcing import identities
from marina_router.services.secrets.calls import trusted_ca


def redirect_uri(tenant: Tenant) -> str:
    return portal_url(tenant) + CALLBACK


@cached
def provider_of(tenant: Tenant) -> Provider:
    return _provider(tenant, tenant.record.settings.sso)


def _provider(tenant: Tenant, settings: SsoSettings) -> Provider:
    async def secret_for(host: str) -> str:
        return unseal_for(await tenant.read(find_client_secret), host, tenant.router.vault)

    return Provider(settings, partial(_send, tenant), secret_for)


async def _send(
    tenant: Tenant, method: str, url: str, body: bytes, headers: dict[str, str]
) -> tuple[int, bytes]:
    """Calls the provider under the callback rules."""
    client, limits = tenant.router.outbound, (ANSWER_SECONDS, ANSWER_BYTES)
    try:
        ca = await trusted_ca(tenant, url)
        response = await client.request(method, url, body, headers, *limits, ca=ca)
    except (ForbiddenUrl, Unreachable) as error:
        raise ProviderUnreachable(str(error)) from None
    if response.truncated:
        raise ProviderUnreachable("its answer is too long")
    return response.status, response.body


async def show(tenant: Tenant) -> schemas.SsoSettings:
    return await tenant.read(_shown, redirect_uri(tenant))


def _shown(connection: Connection, tenant_id: int, uri: str) -> schemas.SsoSettings:
    stored = msgspec.to_builtins(read_tenant(connection, tenant_id).settings.sso)
    has_secret = bool(find_client_secret(connection, tenant_id))
    more = {"has_client_secret": has_secret, "redirect_uri": uri}
    return msgspec.convert(stored | more, schemas.SsoSettings)


async def change_sso(
    tenant: Tenant, asked: schemas.SsoChange, change: Change | None = None
) -> schemas.SsoSettings:
    """Changes what is given. Only a new issuer or secret needs the provider to answer."""
    changes: dict[str, Any] = msgspec.to_builtins(asked)
    given, stored = changes.pop("client_secret", None), tenant.record.settings.sso
    wanted = stored.changed(changes)
    secret = None if given is None else NewSecret("", "")
    if given or wanted.issuer != stored.issuer:
        host = host_of((await _provider(tenant, wanted).endpoints()).token_endpoint)
        secret = NewSecret(tenant.router.vault.seal(given), host) if given else secret

    def store(connection: Connection, tenant_id: int) -> schemas.SsoSettings:
        old = read_tenant(connection, tenant_id).settings.sso
        new = apply_change(connection, tenant_id, old, changes, secret)
        change_settings(connection, tenant_id, sso=new)
        said = {} if secret is None else {"client_secret": "changed"}
        audit.record(connection, tenant_id, "sso.change", **changes, **said)
        return _shown(connection, tenant_id, redirect_uri(tenant))

    shown: schemas.SsoSettings = await (change or tenant.change)(store)
    return shown


def remove_sso(connection: Connection, tenant_id: int) -> None:
    """Within `Tenant.change`. People stay, and are known again if the same issuer comes back."""
    remove_secret(connection, tenant_id, SECRET_NAME)
    change_settings(connection, tenant_id, sso=SsoSettings())
    audit.record(connection, tenant_id, "sso.remove")


async def person_for(tenant: Tenant, claims: Claims) -> Person:
    """The person whom the claims are about, added or brought up to date. Refuses others."""
    sso = tenant.record.settings.sso
    person = identities.unchanged_person(await organisation_of(tenant), sso, claims)
    if person is None:
        if caller := audit.current_caller.get():
            caller.name = "(single sign-on)"
        edit = partial(identities.update_roster, sso=sso, claims=claims)
        person = await tenant.change(edit_roster, edit)
    sso.check_access(claims)  # only now, so that they have lost what the rules gave them
    return person


async def record_refusal(tenant: Tenant, address: str, claims: Claims, refusal: Refusal) -> None:
    name = tenant.record.settings.sso.login_in(claims) if claims else None
    details = {"method": "sso", "reason": refusal.message}
    details |= {"subject": claims["sub"]} if claims else {}
    audit.failed_login(tenant, name, "portal", address, **details)
