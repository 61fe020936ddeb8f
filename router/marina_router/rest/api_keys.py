"""Routes for API keys."""

from datetime import datetime
from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

from marina.store import credentials
from marina.web.json_encoding import moment, moment_or_none
from marina_router.rest.calls import Call
from marina_router.rest.fields import Body, Label
from marina_router.rest.routing import reveals_secret, routes
from marina_router.services import api_keys

api = routes("API keys")

_LONGEST_GRACE_SECONDS = 30 * 86_400


class KeyRequest(Body):
    name: Label
    """Goes into the history of the cases that the key acts on."""
    read_only: bool = False


class Rotation(Body):
    grace_seconds: Annotated[float, Field(ge=0, le=_LONGEST_GRACE_SECONDS)] = 0
    """How long the old key goes on working."""


class ApiKey(TypedDict):
    id: str
    name: str
    hint: Annotated[str, Field(description="How the key begins.")]
    read_only: bool
    created_at: datetime
    expires_at: datetime | None


class NewApiKey(ApiKey):
    key: Annotated[str, Field(description="Marina cannot show it again.")]


class ApiKeys(TypedDict):
    items: list[ApiKey]


class Caller(TypedDict):
    tenant: str
    key: ApiKey


def _shown(key: credentials.ApiKey) -> ApiKey:
    return {
        "id": str(key.id),
        "name": key.name,
        "hint": key.hint,
        "read_only": key.read_only,
        "created_at": moment(key.created_at),
        "expires_at": moment_or_none(key.expires_at),
    }


def _new(key: credentials.ApiKey, secret: str) -> NewApiKey:
    return {**_shown(key), "key": secret}


@api.get("/me")
async def get_caller(call: Call) -> Caller:
    """Whose key this is."""
    return {"tenant": call.tenant.name, "key": _shown(call.key)}


@api.get("/keys")
async def list_keys(call: Call) -> ApiKeys:
    keys = await call.tenant.read(api_keys.live_keys)
    return {"items": [_shown(key) for key in keys]}


@api.post("/keys", status_code=201)
@reveals_secret
async def create_key(call: Call, body: KeyRequest) -> NewApiKey:
    return await call.change(
        lambda c, tenant_id: _new(*api_keys.create(c, tenant_id, body.name, body.read_only))
    )


@api.post("/keys/{key_id}/rotate", status_code=201)
@reveals_secret
async def rotate_key(call: Call, key_id: str, body: Rotation | None = None) -> NewApiKey:
    """Replace a key by a new one with the same name and rights."""
    grace_ms = int(body.grace_seconds * 1000) if body else 0
    return await call.change(
        lambda c, tenant_id: _new(*api_keys.rotate(c, tenant_id, key_id, grace_ms))
    )


@api.delete("/keys/{key_id}", status_code=204)
async def revoke_key(call: Call, key_id: str) -> None:
    """No router accepts it once this has been answered."""
    await call.change(lambda c, tenant_id: api_keys.revoke(c, tenant_id, key_id))
