"""Handlers for the reference models that every tenant may configure."""

from marina.schemas.fields import NoArguments
from marina.schemas.management import references as schemas
from marina.schemas.management.fields import Page
from marina.schemas.management.references import Published, ReferenceModel, References
from marina_management.api.routing import Call, Routes
from marina_management.records import only_page
from marina_management.services import references

api = Routes("Reference models")


@api.serves(References.list)
async def list_reference_models(call: Call, _: NoArguments) -> Page[ReferenceModel]:
    return only_page(await references.list_references(call.management))


@api.serves(References.publish)
async def publish_reference_model(call: Call, asked: schemas.Publication) -> Published:
    return await references.publish(call.management, call.actor, asked.name, await call.body())


@api.serves(References.withdraw)
async def withdraw_reference_model(call: Call, asked: schemas.OfReference) -> None:
    await references.withdraw(call.management, call.actor, asked.name)
