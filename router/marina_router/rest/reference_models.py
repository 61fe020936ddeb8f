"""Handlers for the operator's reference models, which a tenant configures."""

from fastapi import Response
from msgspec.structs import asdict
from sqlalchemy import Connection

from marina.analysis.configuring import read_choices
from marina.schemas.analyses import Soundness
from marina.schemas.fields import Data, NoArguments, Page
from marina.schemas.reference_models import (
    Configuration,
    Configured,
    OfReference,
    ReferenceModel,
    References,
    ReferenceSummary,
    Variant,
)
from marina_router.rest.analyses import as_public
from marina_router.rest.calls import Call
from marina_router.rest.routing import Routes
from marina_router.services import reference_models
from marina_router.services.reference_models import open_reference
from marina_router.services.representations.specifications import (
    reference_summaries,
    reference_summary,
)

api = Routes("Reference models")


@api.serves(References.list)
async def list_reference_models(call: Call, _: NoArguments) -> Page[ReferenceSummary]:
    return Page(await reference_summaries(call.tenant), None)


@api.serves(References.get)
async def get_reference_model(call: Call, asked: OfReference) -> ReferenceModel:
    opened = await open_reference(call.tenant, asked.name)
    options = as_public(reference_models.options(opened, {}), list[Data])
    summary = asdict(reference_summary(opened.record))
    return ReferenceModel(**summary, options=options, choices=opened.saved)


@api.serves(References.download)
async def download_reference_model(call: Call, asked: OfReference) -> Response:
    return call.document((await open_reference(call.tenant, asked.name)).document)


@api.serves(References.preview)
async def preview_configuration(call: Call, asked: Configuration) -> Variant:
    opened = await open_reference(call.tenant, asked.name)
    made = await reference_models.preview(call.tenant, opened, read_choices(asked.choices), "")
    variant, soundness = made.variant, as_public(made.variant.report, Soundness)
    return Variant(variant.document, made.drawing, soundness, variant.removed, variant.hidden)


@api.serves(References.configure)
async def configure_reference_model(call: Call, asked: Configuration) -> Configured:
    opened, choices = await open_reference(call.tenant, asked.name), read_choices(asked.choices)
    made = await reference_models.prepare(call.tenant, opened, choices)

    def add(connection: Connection, tenant_id: int) -> Configured:
        record = reference_models.adopt(connection, tenant_id, asked.name, choices, made)
        soundness = as_public(made.variant.report, Soundness)
        return Configured(record.key, record.uri, record.version, soundness)

    return await call.change(add)
