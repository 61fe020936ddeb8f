"""Handlers for webhooks."""

from marina.schemas.fields import Listing, NoArguments
from marina.schemas.webhooks import (
    NewWebhook,
    OfWebhook,
    Webhook,
    WebhookChange,
    WebhookRequest,
    Webhooks,
)
from marina_router.rest.calls import Call
from marina_router.rest.routing import Routes
from marina_router.services import webhooks

api = Routes("Webhooks")


@api.serves(Webhooks.create, reveals_secret=True)
async def create_webhook(call: Call, asked: WebhookRequest) -> NewWebhook:
    return await webhooks.create(call.tenant, asked, call.change)


@api.serves(Webhooks.list)
async def list_webhooks(call: Call, _: NoArguments) -> Listing[Webhook]:
    return Listing(await webhooks.list_all(call.tenant))


@api.serves(Webhooks.get)
async def get_webhook(call: Call, asked: OfWebhook) -> Webhook:
    return await webhooks.show(call.tenant, asked.webhook)


@api.serves(Webhooks.change)
async def change_webhook(call: Call, asked: WebhookChange) -> Webhook:
    return await webhooks.replace(call.tenant, asked, call.change)


@api.serves(Webhooks.delete)
async def delete_webhook(call: Call, asked: OfWebhook) -> None:
    await webhooks.remove(call.tenant, asked.webhook, call.change)
