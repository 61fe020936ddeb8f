"""Adds, changes, lists and removes a tenant's webhooks."""

import base64
import secrets
from urllib.parse import urlsplit

from msgspec.structs import asdict
from sqlalchemy import Connection

from marina.core.refusals import Cause, Refusal
from marina.runtime.metrics import FailingDelivery
from marina.schemas.events import EventType
from marina.schemas.webhooks import Failing, NewWebhook, Webhook, WebhookChange, WebhookRequest
from marina.store import destinations
from marina.store.destinations import Destination, Kind
from marina.web.json_encoding import moment, moment_or_none
from marina.web.problems import refusal_at
from marina_router.delivery import outbound
from marina_router.delivery.dispatcher import outbound_client
from marina_router.routing.router import Tenant
from marina_router.services import audit
from marina_router.services.deliveries import failing_destinations
from marina_router.services.idempotency import Change

SECRET_PREFIX = "whsec_"


async def create(tenant: Tenant, asked: WebhookRequest, change: Change) -> NewWebhook:
    secret = SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
    name = f"wh_{secrets.token_hex(8)}"
    webhook = await _checked(tenant, asked, name, tenant.router.vault.seal(secret))
    return await change(
        lambda c, tenant_id: NewWebhook(**asdict(_put(c, tenant_id, webhook)), secret=secret)
    )


async def list_all(tenant: Tenant) -> list[Webhook]:
    webhooks = [one for one in tenant.record.destinations if one.kind is Kind.WEBHOOK]
    failures = await failing_destinations(tenant) if webhooks else {}
    return [_shown(one, failures.get(one.id)) for one in webhooks]


async def show(tenant: Tenant, name: str) -> Webhook:
    webhook = _named(tenant.record.destinations, name)
    return _shown(webhook, (await failing_destinations(tenant)).get(webhook.id))


async def replace(tenant: Tenant, asked: WebhookChange, change: Change) -> Webhook:
    old = _named(tenant.record.destinations, asked.webhook)
    webhook = await _checked(tenant, asked, old.name, old.secret)

    def put(connection: Connection, tenant_id: int) -> Webhook:
        _named(destinations.list_destinations(connection, tenant_id), old.name)  # still there
        return _put(connection, tenant_id, webhook)

    return await change(put)


async def remove(tenant: Tenant, name: str, change: Change) -> None:
    webhook = _named(tenant.record.destinations, name)

    def delete(connection: Connection, tenant_id: int) -> None:
        destinations.remove_destination(connection, tenant_id, webhook.id)
        audit.record(connection, tenant_id, "webhook.remove", f"webhook/{name}")

    await change(delete)


def _shown(webhook: Destination, failure: FailingDelivery | None = None) -> Webhook:
    return Webhook(
        id=webhook.name,
        url=webhook.url,
        events=[EventType[name] for name in webhook.events],
        description=webhook.documentation,
        created_at=moment(webhook.created_at),
        failing=Failing(moment(failure.since), failure.error) if failure else None,
        disabled_at=moment_or_none(webhook.disabled_at),
        dropped_cases=webhook.dropped_cases,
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
        await outbound_client(tenant.router).check(asked.url)
    except outbound.ForbiddenUrl as error:
        raise refusal_at("url", str(error)) from None
    events = tuple(kind.name for kind in EventType if kind in asked.events or not asked.events)
    return Destination(Kind.WEBHOOK, name, asked.url, sealed, asked.description, events=events)


def _put(connection: Connection, tenant_id: int, webhook: Destination) -> Webhook:
    destinations.put_destination(connection, tenant_id, webhook)
    host = urlsplit(webhook.url).hostname  # the rest of a URL may be a secret
    audit.record(connection, tenant_id, "webhook.put", f"webhook/{webhook.name}", host=host)
    return _shown(_named(destinations.list_destinations(connection, tenant_id), webhook.name))
