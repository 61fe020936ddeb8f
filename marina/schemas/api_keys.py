"""API keys."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, field

from marina.schemas.fields import (
    DAY_SECONDS,
    Label,
    Name,
    NoArguments,
    Record,
    Request,
    Time,
    doc,
    one_of,
)
from marina.schemas.operations import NOTHING, Mode, Resource, listed, operation
from marina.schemas.scopes import READ, Scope


class ApiKey(Record, frozen=True):
    id: str
    name: str
    hint: Annotated[str, doc("How the key begins.")]
    read_only: Annotated[bool, doc("Its only scope is `read`.")]
    created_at: datetime
    expires_at: datetime | None
    scopes: list[Annotated[str, one_of(Scope)]]
    models: Annotated[list[str] | None, doc("The ids of its specifications. Null for all.")]


class NewApiKey(ApiKey, frozen=True):
    key: Annotated[str, doc("Marina cannot show it again.")]


class KeyRequest(Request, frozen=True):
    name: Annotated[Label, doc("Goes into the history of the cases that the key acts on.")]
    read_only: Annotated[bool, doc("The same as the scope `read` alone.")] = False
    scopes: Annotated[
        Annotated[list[Scope], Meta(min_length=1, max_length=100)] | None,
        doc("By default `administer`, which includes the others."),
    ] = None
    models: Annotated[
        Annotated[list[Name], Meta(min_length=1, max_length=100)] | None,
        doc("Limits it to these specifications, by `id` or `uri`, with all their versions."),
    ] = None
    expires_at: Annotated[Time | None, doc("Never, by default.")] = None


class OfKey(Request, frozen=True):
    key: str = field(name="key_id")


class KeyRotation(OfKey, frozen=True):
    grace_seconds: Annotated[
        float, Meta(ge=0, le=30 * DAY_SECONDS), doc("How long the old key goes on working.")
    ] = 0
    expires_at: Annotated[Time | None, doc("Of the new key. By default, as for the old.")] = None


class Keys(Resource[Mode]):
    list = listed("GET /keys", NoArguments, ApiKey, "Lists the keys that work.", scope=READ)
    create = operation("POST /keys", KeyRequest, NewApiKey, "Makes a key.", status=201)
    rotate = operation(
        "POST /keys/{key_id}/rotate",
        KeyRotation,
        NewApiKey,
        "Replaces a key by a new one with the same name and rights.",
        status=201,
    )
    revoke = operation(
        "DELETE /keys/{key_id}",
        OfKey,
        NOTHING,
        "Ends a key. No router accepts it once this has been answered.",
    )
