"""Handlers for API keys."""

from marina.core.times import milliseconds_of
from marina.schemas.api_keys import ApiKey, KeyRequest, KeyRotation, Keys, NewApiKey, OfKey
from marina.schemas.fields import Listing, NoArguments
from marina.schemas.scopes import ADMINISTER, READ
from marina.schemas.tenant import Caller, Tenant
from marina.web.problems import pointing_into, refusal_at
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
    scopes = frozenset(asked.scopes or (READ if asked.read_only else ADMINISTER))
    if asked.read_only and scopes != READ:
        raise refusal_at("read_only", "Give either read_only or scopes.")
    wanted = (scopes, asked.models or (), milliseconds_of(asked.expires_at))
    with pointing_into("models", skip=1):
        rights = await api_keys.checked_rights(call.tenant, *wanted)
    with pointing_into("expires_at", skip=1):
        return await call.change(
            lambda c, tenant_id: show_new_key(*api_keys.create(c, tenant_id, asked.name, rights))
        )


@api.serves(Keys.rotate, reveals_secret=True)
async def rotate_key(call: Call, asked: KeyRotation) -> NewApiKey:
    times = int(asked.grace_seconds * 1000), milliseconds_of(asked.expires_at)
    with pointing_into("expires_at", skip=1):
        return await call.change(
            lambda c, tenant_id: show_new_key(*api_keys.rotate(c, tenant_id, asked.key, *times))
        )


@api.serves(Keys.revoke)
async def revoke_key(call: Call, asked: OfKey) -> None:
    await call.change(lambda c, tenant_id: api_keys.revoke(c, tenant_id, asked.key))
