"""The operator's reference models, which a tenant configures."""

from datetime import datetime
from typing import Annotated

from msgspec import field

from marina.schemas.analyses import Soundness
from marina.schemas.fields import Data, NoArguments, Page, Record, Request, doc
from marina.schemas.operations import XML, Mode, Resource, document, listed, operation
from marina.schemas.scopes import READ
from marina.schemas.specifications import SpecificationName


class ReferenceSummary(Record, frozen=True):
    name: str
    title: str
    documentation: str
    version: str
    published_at: datetime


class ReferenceModel(ReferenceSummary, frozen=True):
    options: Annotated[list[Data], doc("As the model presets them.")]
    choices: Annotated[Data | None, doc("The tenant's last, if any.")]


class Variant(Record, frozen=True):
    document: str
    drawing: Annotated[str, doc("SVG, of the first fault if there is one.")]
    soundness: Soundness
    removed: dict[str, list[str]]
    hidden: dict[str, list[str]]


class Configured(SpecificationName, frozen=True):
    soundness: Soundness


class OfReference(Request, frozen=True):
    name: Annotated[str, doc("The reference model's name.", "permit")] = field(name="reference")


class Configuration(OfReference, frozen=True):
    choices: Annotated[Data, doc("By task.", {"Heritage": {"join": {"Check": "blocked"}}})] = {}


class References(Resource[Mode]):
    list = listed(
        "GET /references",
        NoArguments,
        ReferenceSummary,
        "Lists the reference models.",
        page=Page,
        scope=READ,
    )
    get = operation(
        "GET /references/{reference}",
        OfReference,
        ReferenceModel,
        "Shows it with its options.",
        scope=READ,
    )
    download = document(
        "GET /references/{reference}/document", OfReference, XML, "Gives its file.", scope=READ
    )
    preview = operation(
        "POST /references/{reference}/preview",
        Configuration,
        Variant,
        "Shows what these choices would give. Nothing is stored.",
        read_only=True,
        scope=READ,
    )
    configure = operation(
        "POST /references/{reference}/configurations",
        Configuration,
        Configured,
        "Loads the result as the tenant's newest version of the model, unless it is unsound.",
        status=201,
    )
