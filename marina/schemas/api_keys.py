"""API keys."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, field

from marina.schemas.fields import DAY_SECONDS, Label, NoArguments, Record, Request, doc
from marina.schemas.operations import NOTHING, Mode, Resource, listed, operation
from marina.schemas.scopes import READ


class ApiKey(Record, frozen=True):
    id: str
    name: str
    hint: Annotated[str, doc("How the key begins.")]
    read_only: bool
    created_at: datetime
    expires_at: datetime | None


class NewApiKey(ApiKey, frozen=True):
    key: Annotated[str, doc("Marina cannot show it again.")]


class KeyRequest(Request, frozen=True):
    name: Annotated[Label, doc("Goes into the history of the cases that the key acts on.")]
    read_only: bool = False


class OfKey(Request, frozen=True):
    key: str = field(name="key_id")


class KeyRotation(OfKey, frozen=True):
    grace_seconds: Annotated[
        float, Meta(ge=0, le=30 * DAY_SECONDS), doc("How long the old key goes on working.")
    ] = 0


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
