"""Stores, lists and removes a tenant's secrets. Nothing here gives a value back."""

import ssl

from sqlalchemy import Connection

from marina.core.caching import cached_async
from marina.core.refusals import Cause, Refusal
from marina.core.times import as_datetime
from marina.schemas.secrets import Secret, SecretRequest
from marina.store import audit, tenant_secrets
from marina.store.tenant_secrets import StoredSecret
from marina.web.problems import refusal_at
from marina_router import outbound
from marina_router.routing.router import Tenant
from marina_router.services.idempotency import Change
from marina_router.services.secrets.hosts import read_host


@cached_async
async def secrets_of(tenant: Tenant) -> dict[str, StoredSecret]:
    return {one.name: one for one in await tenant.read(tenant_secrets.list_secrets)}


async def list_all(tenant: Tenant) -> list[Secret]:
    return [_shown(one) for one in (await secrets_of(tenant)).values()]


async def show(tenant: Tenant, name: str) -> Secret:
    if secret := (await secrets_of(tenant)).get(name):
        return _shown(secret)
    raise _missing(name)


async def put(tenant: Tenant, asked: SecretRequest, change: Change) -> Secret:
    try:
        hosts = tuple(dict.fromkeys(map(read_host, asked.hosts)))
    except ValueError as error:
        raise refusal_at("hosts", str(error)) from None
    value, ca = asked.value.strip(), _certificates(asked.ca)
    if not value and (asked.token_url or not ca):
        raise refusal_at("value", "Give the secret's value. It is needed at every change.")
    await _check_oauth(tenant, asked)

    def store(connection: Connection, tenant_id: int) -> Secret:
        sealed = value and tenant.router.vault.seal(value)
        oauth = (asked.token_url, asked.client_id, asked.scope)
        secret = StoredSecret(asked.name, sealed, hosts, *oauth, ca)
        audit.record(connection, tenant_id, "secret.put", f"secret/{asked.name}", hosts=hosts)
        return _shown(tenant_secrets.put_secret(connection, tenant_id, secret))

    return await change(store)


async def remove(name: str, change: Change) -> None:
    def delete(connection: Connection, tenant_id: int) -> None:
        if not tenant_secrets.remove_secret(connection, tenant_id, name):
            raise _missing(name)
        audit.record(connection, tenant_id, "secret.delete", f"secret/{name}")

    await change(delete)


async def _check_oauth(tenant: Tenant, asked: SecretRequest) -> None:
    if not (asked.token_url or asked.client_id or asked.scope):
        return
    if not (asked.token_url and asked.client_id):
        missing = "client_id" if asked.token_url else "token_url"
        raise refusal_at(missing, "An OAuth client needs both a token URL and a client id.")
    try:
        await tenant.router.outbound.check(asked.token_url)
    except outbound.ForbiddenUrl as error:
        raise refusal_at("token_url", str(error)) from None


def _certificates(text: str) -> str:
    """Only the certificates of a PEM file, since the rest may be a key, and this is shown."""
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import Encoding

    if not text.strip():
        return ""
    try:
        found = x509.load_pem_x509_certificates(text.encode())
        pem = b"".join(one.public_bytes(Encoding.PEM) for one in found).decode()
        outbound.tls_context(pem)
    except (ValueError, x509.InvalidVersion, ssl.SSLError):
        advice = "Give certificates in PEM, which begin with -----BEGIN CERTIFICATE-----."
        raise refusal_at("ca", advice) from None
    return pem


def _missing(name: str) -> Refusal:
    return Refusal(Cause.NOT_FOUND, f'There is no secret "{name[:64]}".')


def _shown(one: StoredSecret) -> Secret:
    oauth = (one.token_url, one.client_id, one.scope)
    return Secret(
        one.name, list(one.hosts), bool(one.secret), as_datetime(one.changed_at), *oauth, one.ca
    )
