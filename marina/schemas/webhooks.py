"""Webhooks."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, field

from marina.schemas.events import EventType
from marina.schemas.fields import NoArguments, Record, Request, Text, doc
from marina.schemas.operations import NOTHING, Mode, Resource, listed, operation
from marina.schemas.scopes import READ


class Failing(Record, frozen=True):
    since: datetime
    error: str


class Webhook(Record, frozen=True):
    id: str
    url: str
    events: list[str]
    description: str
    created_at: datetime
    failing: Annotated[Failing | None, doc("While deliveries to it fail.")] = None
    disabled_at: Annotated[
        datetime | None, doc("When it answered 410. A PUT enables it again.")
    ] = None
    dropped_cases: Annotated[int, doc("That retention deleted before it got their events.")] = 0
    headers: dict[str, str] = {}
    warning: Annotated[str, doc("Which of the tenant's cases it does not hear of.")] = ""


class NewWebhook(Webhook, kw_only=True, frozen=True):
    secret: Annotated[str, doc("To verify signatures with. It is shown only once.")]


if TYPE_CHECKING:
    _Events = Sequence[str]
else:
    _Events = Annotated[list[EventType], doc("All, by default.")]
_Description = Annotated[Text, Meta(max_length=1000)]
_Headers = Annotated[
    dict[str, Annotated[str, Meta(max_length=4000)]],
    Meta(max_length=20),
    doc("Sent with each event. Keep tokens in secrets.", {"Authorization": "Bearer ${secret:x}"}),
]


class WebhookRequest(Request, frozen=True):
    url: Text
    events: _Events = []
    description: _Description = ""
    headers: _Headers = {}


class OfWebhook(Request, frozen=True):
    webhook: str = field(name="webhook_id")


class WebhookChange(OfWebhook, frozen=True):
    url: Text
    events: _Events = []
    description: _Description = ""
    headers: _Headers = {}


class Webhooks(Resource[Mode]):
    create = operation(
        "POST /webhooks",
        WebhookRequest,
        NewWebhook,
        "Adds a webhook. Each such event is posted to the URL, until it answers with a 2xx status.",
        status=201,
    )
    list = listed("GET /webhooks", NoArguments, Webhook, "Lists the webhooks.", scope=READ)
    get = operation(
        "GET /webhooks/{webhook_id}", OfWebhook, Webhook, "Shows a webhook.", scope=READ
    )
    change = operation(
        "PUT /webhooks/{webhook_id}",
        WebhookChange,
        Webhook,
        "Replaces all but its secret, and enables it. What is undelivered goes to the new URL.",
    )
    delete = operation(
        "DELETE /webhooks/{webhook_id}",
        OfWebhook,
        NOTHING,
        "Removes it, and drops what has not been delivered.",
    )
