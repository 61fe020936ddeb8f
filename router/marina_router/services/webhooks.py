"""Adds, changes, lists and removes a tenant's webhooks."""

import base64
import secrets
from collections.abc import Mapping
from urllib.parse import urlsplit

from msgspec.structs import asdict
from sqlalchemy import Connection

from marina.core.refusals import Cause, Refusal
from marina.core.secret_references import REFERENCE
from marina.core.times import as_datetime, as_datetime_or_none
from marina.runtime.metrics import FailingDelivery
from marina.schemas.events import EventType
from marina.schemas.webhooks import Failing, NewWebhook, Webhook, WebhookChange, WebhookRequest
from marina.store import destinations
from marina.store.destinations import Destination, Kind
from marina.web.problems import refusal_at
from marina_router import outbound
from marina_router.routing.router import Tenant
from marina_router.services import audit
from marina_router.services.deliveries import failing_destinations
from marina_router.services.idempotency import Change
from marina_router.services.secrets.calls import usable_secret

SECRET_PREFIX = "whsec_"
_NOT_OF_ATTACHED = "Webhooks get no events of cases that run on an attached YAWL engine."
_MARINAS_HEADERS = ("content-type", "webhook-id", "webhook-timestamp", "webhook-signature")


def secrets_in(headers: Mapping[str, str]) -> list[str]:
    return [name for text in headers.values() for name in REFERENCE.findall(text)]


async def create(tenant: Tenant, asked: WebhookRequest, change: Change) -> NewWebhook:
    secret = SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
    name = f"wh_{secrets.token_hex(8)}"
    webhook = await _checked(tenant, asked, name, tenant.router.vault.seal(secret))
    return await change(lambda c, _: NewWebhook(**asdict(_put(c, tenant, webhook)), secret=secret))


async def list_all(tenant: Tenant) -> list[Webhook]:
    webhooks = [one for one in tenant.record.destinations if one.kind is Kind.WEBHOOK]
    failures = await failing_destinations(tenant) if webhooks else {}
    return [_shown(tenant, one, failures.get(one.id)) for one in webhooks]


async def show(tenant: Tenant, name: str) -> Webhook:
    webhook = _named(tenant.record.destinations, name)
    return _shown(tenant, webhook, (await failing_destinations(tenant)).get(webhook.id))


async def replace(tenant: Tenant, asked: WebhookChange, change: Change) -> Webhook:
    old = _named(tenant.record.destinations, asked.webhook)
    webhook = await _checked(tenant, asked, old.name, old.secret)

    def put(connection: Connection, tenant_id: int) -> Webhook:
        _named(destinations.list_destinations(connection, tenant_id), old.name)  # still there
        return _put(connection, tenant, webhook)

    return await change(put)


async def remove(tenant: Tenant, name: str, change: Change) -> None:
    webhook = _named(tenant.record.destinations, name)

    def delete(connection: Connection, tenant_id: int) -> None:
        destinations.remove_destination(connection, tenant_id, webhook.id)
        audit.record(connection, tenant_id, "webhook.remove", f"webhook/{name}")

    await change(delete)


def _shown(tenant: Tenant, webhook: Destination, failure: FailingDelivery | None = None) -> Webhook:
    return Webhook(
        id=webhook.name,
        url=webhook.url,
        events=[EventType[name] for name in webhook.events],
        description=webhook.documentation,
        created_at=as_datetime(webhook.created_at),
        failing=Failing(as_datetime(failure.since), failure.error) if failure else None,
        disabled_at=as_datetime_or_none(webhook.disabled_at),
        dropped_cases=webhook.dropped_cases,
        headers=webhook.headers,
        warning=_NOT_OF_ATTACHED if tenant.attached else "",
    )


def _named(known: list[Destination], name: str) -> Destination:
    for one in known:
        if (one.kind, one.name) == (Kind.WEBHOOK, name):
            return one
    raise Refusal(Cause.NOT_FOUND, f"There is no webhook {name}.")


async def _checked(
    tenant: Tenant, asked: WebhookRequest | WebhookChange, name: str, sealed: str
) -> Destination:
    try:
        await tenant.router.outbound.check(asked.url)
    except outbound.ForbiddenUrl as error:
        raise refusal_at("url", str(error)) from None
    await _check_headers(tenant, asked.url, asked.headers)
    events = tuple(kind.name for kind in EventType if kind in asked.events or not asked.events)
    about = (Kind.WEBHOOK, name, asked.url, sealed, asked.description)
    return Destination(*about, events=events, headers=dict(asked.headers))


async def _check_headers(tenant: Tenant, url: str, headers: Mapping[str, str]) -> None:
    try:
        for name, text in headers.items():
            outbound.check_header(name, text)
            if name.lower() in _MARINAS_HEADERS:
                raise Refusal(Cause.INVALID, f"Marina sets the header {name} itself.")
        for name in secrets_in(headers):
            await usable_secret(tenant, name, url)
    except outbound.ForbiddenUrl as error:
        raise refusal_at("headers", str(error)) from None
    except Refusal as refusal:
        if refusal.cause is Cause.UNAVAILABLE:
            raise
        raise refusal_at("headers", refusal.message) from None


def _put(connection: Connection, tenant: Tenant, webhook: Destination) -> Webhook:
    destinations.put_destination(connection, tenant.id, webhook)
    host = urlsplit(webhook.url).hostname  # the rest of a URL may be a secret
    audit.record(connection, tenant.id, "webhook.put", f"webhook/{webhook.name}", host=host)
    return _shown(
        tenant, _named(destinations.list_destinations(connection, tenant.id), webhook.name)
    )
