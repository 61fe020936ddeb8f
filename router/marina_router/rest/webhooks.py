"""Routes for webhooks, and their delivery as Standard Webhooks specifies it."""

import base64
import hmac
import logging
import secrets
import time
from datetime import datetime
from http import HTTPStatus
from typing import Annotated, NotRequired

from pydantic import Field
from sqlalchemy import Connection
from typing_extensions import TypedDict

from marina.core.caching import cached
from marina.core.history import HistoryEvent, is_nominal_start
from marina.core.model import Specification
from marina.core.refusals import Cause, Refusal
from marina.protocol.messages import Deliver
from marina.store import destinations
from marina.store.audit import AuditEntry, record_audit_entry
from marina.store.destinations import Destination, Kind
from marina.web.json_encoding import encode, moment
from marina.web.problems import refusal_at
from marina_router.delivery import outbound
from marina_router.rest.calls import Call
from marina_router.rest.events import EventType, show_event
from marina_router.rest.fields import Body, Text
from marina_router.rest.resources import CaseDataRenderer
from marina_router.rest.routing import reveals_secret, routes
from marina_router.routing.router import Tenant, Undelivered
from marina_router.services.deliveries import failing_destinations

api = routes("Webhooks")

_SECRET_PREFIX = "whsec_"
_ANSWER_SECONDS = 15.0
log = logging.getLogger(__name__)


class WebhookRequest(Body):
    url: Text
    events: list[Annotated[EventType, Field(strict=False)]] = []  # noqa: RUF012
    """All, by default."""
    description: Annotated[Text, Field(max_length=1000)] = ""


class Failing(TypedDict):
    since: datetime
    error: str


class Webhook(TypedDict):
    id: str
    url: str
    events: list[EventType]
    description: str
    created_at: datetime
    failing: NotRequired[Annotated[Failing, Field(description="While deliveries to it fail.")]]
    disabled_at: NotRequired[
        Annotated[datetime, Field(description="When it answered 410. A PUT enables it again.")]
    ]
    dropped_cases: NotRequired[
        Annotated[int, Field(description="That retention deleted before it got their events.")]
    ]


class NewWebhook(Webhook):
    secret: Annotated[str, Field(description="To verify signatures with. It is shown only once.")]


class Webhooks(TypedDict):
    items: list[Webhook]


def _shown(webhook: Destination) -> Webhook:
    shown: Webhook = {
        "id": webhook.name,
        "url": webhook.url,
        "events": [EventType[name] for name in webhook.events],
        "description": webhook.documentation,
        "created_at": moment(webhook.created_at),
    }
    if webhook.disabled_at:
        shown["disabled_at"] = moment(webhook.disabled_at)
    if webhook.dropped_cases:
        shown["dropped_cases"] = webhook.dropped_cases
    return shown


async def _with_failures(call: Call, webhooks: list[Destination]) -> list[Webhook]:
    failures = await failing_destinations(call.tenant) if webhooks else {}
    shown = [_shown(webhook) for webhook in webhooks]
    for webhook, one in zip(webhooks, shown, strict=True):
        if failure := failures.get(webhook.id):
            one["failing"] = {"since": moment(failure.since), "error": failure.error}
    return shown


def _named(known: list[Destination], webhook_id: str) -> Destination:
    for one in known:
        if (one.kind, one.name) == (Kind.WEBHOOK, webhook_id):
            return one
    raise Refusal(Cause.NOT_FOUND, f"There is no webhook {webhook_id}.")


async def _checked(call: Call, body: WebhookRequest, name: str, sealed: str) -> Destination:
    try:
        await call.router.outbound.check(body.url)
    except outbound.ForbiddenUrl as error:
        raise refusal_at("url", str(error)) from None
    events = tuple(kind.name for kind in EventType if kind in body.events or not body.events)
    return Destination(Kind.WEBHOOK, name, body.url, sealed, body.description, events=events)


def _put(connection: Connection, tenant_id: int, webhook: Destination) -> Webhook:
    destinations.put_destination(connection, tenant_id, webhook)
    return _shown(_named(destinations.list_destinations(connection, tenant_id), webhook.name))


@api.post("/webhooks", status_code=201)
@reveals_secret
async def create_webhook(call: Call, body: WebhookRequest) -> NewWebhook:
    """From now on each such event is posted to the URL, until it answers with a 2xx status."""
    secret = _SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
    name = f"wh_{secrets.token_hex(8)}"
    webhook = await _checked(call, body, name, call.router.vault.seal(secret))

    def add(connection: Connection, tenant_id: int) -> NewWebhook:
        return {**_put(connection, tenant_id, webhook), "secret": secret}

    return await call.change(add)


@api.get("/webhooks")
async def list_webhooks(call: Call) -> Webhooks:
    known = call.tenant.record.destinations
    return {"items": await _with_failures(call, [one for one in known if one.kind is Kind.WEBHOOK])}


@api.get("/webhooks/{webhook_id}")
async def get_webhook(call: Call, webhook_id: str) -> Webhook:
    return (await _with_failures(call, [_named(call.tenant.record.destinations, webhook_id)]))[0]


@api.put("/webhooks/{webhook_id}")
async def change_webhook(call: Call, webhook_id: str, body: WebhookRequest) -> Webhook:
    """It keeps its secret, and is enabled. What has not been delivered goes to the new URL."""
    old = _named(call.tenant.record.destinations, webhook_id)
    webhook = await _checked(call, body, old.name, old.secret)

    def replace(connection: Connection, tenant_id: int) -> Webhook:
        _named(destinations.list_destinations(connection, tenant_id), webhook_id)  # still there
        return _put(connection, tenant_id, webhook)

    return await call.change(replace)


@api.delete("/webhooks/{webhook_id}", status_code=204)
async def delete_webhook(call: Call, webhook_id: str) -> None:
    """What has not been delivered is dropped."""
    webhook = _named(call.tenant.record.destinations, webhook_id)

    def remove(connection: Connection, tenant_id: int) -> None:
        destinations.remove_destination(connection, tenant_id, webhook.id)

    await call.change(remove)


async def deliver(
    tenant: Tenant, delivery: Deliver, _: Specification, history_event: HistoryEvent
) -> None:
    webhook = tenant.destinations[delivery.destination_id]
    if webhook.disabled_at or is_nominal_start(history_event.event):
        return
    renderer = await CaseDataRenderer.of(tenant, delivery.specification_id)
    event = await show_event(renderer, delivery.number, history_event)
    body = encode({"type": event["type"], "timestamp": event["at"], "data": event})
    message_id = f"msg_{webhook.name}_{delivery.number}_{history_event.sequence}"
    if (
        history_event.at >= tenant.record.timed_ids_since
    ):  # numbers recur after a restore, times do not
        message_id += f"_{history_event.at}"
    now = str(int(time.time()))
    key = _signing_key(tenant, webhook.secret)
    signature = hmac.digest(key, f"{message_id}.{now}.".encode() + body, "sha256")
    headers = {
        "Content-Type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": now,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    response = await tenant.router.outbound.request(
        "POST", webhook.url, body, headers, _ANSWER_SECONDS, repeatable=True
    )
    if response.status == HTTPStatus.GONE:
        await tenant.change(_disable, tenant.name, webhook)
    if not 200 <= response.status < 300:
        raise Undelivered.of(response)


def _disable(connection: Connection, tenant_id: int, tenant: str, webhook: Destination) -> None:
    if destinations.disable_destination(connection, tenant_id, webhook):
        log.warning("webhook %s of %s answered 410 Gone, and is disabled", webhook.name, tenant)
        details = {"webhook": webhook.name, "reason": "It answered 410 Gone."}
        record_audit_entry(
            connection, AuditEntry("Marina", "webhook.disable", f"tenant/{tenant}", details)
        )


@cached
def _signing_key(tenant: Tenant, sealed_secret: str) -> bytes:
    secret = tenant.router.vault.unseal(sealed_secret)
    return base64.b64decode(secret.removeprefix(_SECRET_PREFIX))
