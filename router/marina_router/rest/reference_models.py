"""Routes for the operator's reference models, which a tenant configures."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import Path, Response
from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Connection
from typing_extensions import TypedDict

from marina.analysis.configuring import read_choices
from marina.store.reference_models import ReferenceModelRecord, list_references
from marina.web.json_encoding import moment
from marina_router.rest.analyses import Report, plain
from marina_router.rest.calls import Call
from marina_router.rest.resources import NextCursor, SpecificationName
from marina_router.rest.routing import only_reads, routes
from marina_router.rest.specifications import INERT, media
from marina_router.services import reference_models

api = routes("Reference models")

Name = Annotated[str, Path(examples=["permit"])]


class ReferenceSummary(TypedDict):
    name: str
    title: str
    documentation: str
    version: str
    published_at: datetime


class ReferencePage(TypedDict):
    items: list[ReferenceSummary]
    next_cursor: NextCursor


class ReferenceModel(ReferenceSummary):
    options: Annotated[list[dict[str, Any]], Field(description="As the model presets them.")]
    choices: Annotated[dict[str, Any] | None, Field(description="The tenant's last, if any.")]


class Configuring(BaseModel):
    model_config = ConfigDict(extra="forbid")

    choices: dict[str, Any] = Field(
        {}, description="By task.", examples=[{"Heritage": {"join": {"Check": "blocked"}}}]
    )


class Variant(TypedDict):
    document: str
    drawing: Annotated[str, Field(description="SVG, of the first fault if there is one.")]
    soundness: Report
    removed: dict[str, list[str]]
    hidden: dict[str, list[str]]


class Configured(SpecificationName):
    soundness: Report


def _summary(record: ReferenceModelRecord) -> ReferenceSummary:
    return {
        "name": record.name,
        "title": record.title,
        "documentation": record.documentation,
        "version": record.version,
        "published_at": moment(record.published_at),
    }


@api.get("/references")
async def list_reference_models(call: Call) -> ReferencePage:
    return {
        "items": list(map(_summary, await call.router.read(list_references))),
        "next_cursor": None,
    }


@api.get("/references/{reference}")
async def get_reference_model(call: Call, reference: Name) -> ReferenceModel:
    opened = await reference_models.open_reference(call.tenant, reference)
    options = plain(reference_models.options(opened, {}))
    return {**_summary(opened.record), "options": options, "choices": opened.saved}


@api.get("/references/{reference}/document", **media("application/xml"))
async def download_reference_model(call: Call, reference: Name) -> Response:
    opened = await reference_models.open_reference(call.tenant, reference)
    return Response(opened.document, headers=INERT, media_type="application/xml")


@api.post("/references/{reference}/preview")
@only_reads
async def preview_configuration(call: Call, reference: Name, body: Configuring) -> Variant:
    """What these choices would give. Nothing is stored."""
    opened = await reference_models.open_reference(call.tenant, reference)
    made = await reference_models.preview(call.tenant, opened, read_choices(body.choices), "")
    variant = made.variant
    return {
        "document": variant.document,
        "drawing": made.drawing,
        "soundness": plain(variant.report),
        "removed": variant.removed,
        "hidden": variant.hidden,
    }


@api.post("/references/{reference}/configurations", status_code=201)
async def configure_reference_model(call: Call, reference: Name, body: Configuring) -> Configured:
    """Loads the result as the tenant's newest version of the model, unless it is unsound."""
    opened = await reference_models.open_reference(call.tenant, reference)
    choices = read_choices(body.choices)
    made = await reference_models.prepare(call.tenant, opened, choices)

    def add(connection: Connection, tenant_id: int) -> Configured:
        record = reference_models.adopt(connection, tenant_id, reference, choices, made)
        report = plain(made.variant.report)
        return {"id": record.key, "uri": record.uri, "version": record.version, "soundness": report}

    return await call.change(add)
