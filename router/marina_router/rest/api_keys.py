"""Handlers for API keys."""

from marina.schemas.api_keys import ApiKey, KeyRequest, KeyRotation, Keys, NewApiKey, OfKey
from marina.schemas.fields import Listing, NoArguments
from marina.schemas.tenant import Caller, Tenant
from marina_router.rest.calls import Call
from marina_router.rest.routing import Routes
from marina_router.services import api_keys
from marina_router.services.representations.access import show_key, show_new_key

api = Routes("API keys")


@api.serves(Tenant.me)
async def get_caller(call: Call, _: NoArguments) -> Caller:
    return Caller(call.tenant.name, show_key(call.key))


@api.serves(Keys.list)
async def list_keys(call: Call, _: NoArguments) -> Listing[ApiKey]:
    return Listing([show_key(key) for key in await call.tenant.read(api_keys.live_keys)])


@api.serves(Keys.create, reveals_secret=True)
async def create_key(call: Call, asked: KeyRequest) -> NewApiKey:
    return await call.change(
        lambda c, tenant_id: show_new_key(
            *api_keys.create(c, tenant_id, asked.name, asked.read_only)
        )
    )


@api.serves(Keys.rotate, reveals_secret=True)
async def rotate_key(call: Call, asked: KeyRotation) -> NewApiKey:
    grace_ms = int(asked.grace_seconds * 1000)
    return await call.change(
        lambda c, tenant_id: show_new_key(*api_keys.rotate(c, tenant_id, asked.key, grace_ms))
    )


@api.serves(Keys.revoke)
async def revoke_key(call: Call, asked: OfKey) -> None:
    await call.change(lambda c, tenant_id: api_keys.revoke(c, tenant_id, asked.key))
