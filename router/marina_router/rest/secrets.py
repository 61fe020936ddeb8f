"""Handlers for secrets."""

from marina.schemas.fields import Listing, NoArguments
from marina.schemas.secrets import OfSecret, Secret, SecretRequest, Secrets
from marina_router.rest.calls import Call
from marina_router.rest.routing import Routes
from marina_router.services.secrets import stored

api = Routes("Secrets")


@api.serves(Secrets.put)
async def put_secret(call: Call, asked: SecretRequest) -> Secret:
    return await stored.put(call.tenant, asked, call.change)


@api.serves(Secrets.list)
async def list_secrets(call: Call, _: NoArguments) -> Listing[Secret]:
    return Listing(await stored.list_all(call.tenant))


@api.serves(Secrets.get)
async def get_secret(call: Call, asked: OfSecret) -> Secret:
    return await stored.show(call.tenant, asked.name)


@api.serves(Secrets.delete)
async def delete_secret(call: Call, asked: OfSecret) -> None:
    await stored.remove(asked.name, call.change)
