"""Posts events to webhooks, signed as Standard Webhooks specifies."""

import base64
import hmac
import logging
import time
from collections.abc import Mapping
from http import HTTPStatus

from sqlalchemy import Connection

from marina.core.caching import cached
from marina.core.history import HistoryEvent, is_nominal_start
from marina.core.model import Specification
from marina.core.secret_references import REFERENCE
from marina.protocol.messages import Deliver
from marina.store import destinations
from marina.store.audit import AuditEntry, record_audit_entry
from marina.store.destinations import Destination
from marina.web.json_encoding import encode
from marina_router import outbound
from marina_router.delivery.dispatcher import Undelivered
from marina_router.routing.router import Tenant
from marina_router.services.representations.cases import CaseDataRenderer
from marina_router.services.representations.events import show_event
from marina_router.services.secrets.calls import SecretCall
from marina_router.services.webhooks import SECRET_PREFIX, secrets_in

_ANSWER_SECONDS = 15.0
log = logging.getLogger(__name__)


async def deliver(
    tenant: Tenant, delivery: Deliver, _: Specification, history_event: HistoryEvent
) -> None:
    webhook = tenant.destinations[delivery.destination_id]
    if webhook.disabled_at or is_nominal_start(history_event.event):
        return
    renderer = await CaseDataRenderer.of(tenant, delivery.specification_id)
    event = await show_event(renderer, delivery.number, history_event)
    body = encode({"type": event.type, "timestamp": event.at, "data": event})
    message_id = f"msg_{webhook.name}_{delivery.number}_{history_event.sequence}"
    # Case numbers recur after a restore, and times do not.
    if history_event.at >= tenant.record.timed_ids_since:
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

    async def send(secrets: Mapping[str, str], ca: str) -> outbound.Response:
        own = {
            name: REFERENCE.sub(lambda found: secrets[found[1]], text)
            for name, text in webhook.headers.items()
        }
        return await tenant.router.outbound.request(
            "POST", webhook.url, body, own | headers, _ANSWER_SECONDS, repeatable=True, ca=ca
        )

    response = await SecretCall(tenant, webhook.url, secrets_in(webhook.headers)).make(send)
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
    return base64.b64decode(secret.removeprefix(SECRET_PREFIX))
