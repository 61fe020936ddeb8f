"""The reference models that the operator publishes."""

from typing import Annotated

from marina.schemas.fields import File, NoArguments, Record, Request, matching
from marina.schemas.management.fields import Moment, Page
from marina.schemas.operations import NOTHING, Mode, Resource, listed, operation


class ReferenceModel(Record, frozen=True):
    name: str
    title: str
    version: str
    published_at: Moment


class Published(ReferenceModel, frozen=True):
    verdict: str
    summary: str
    warnings: list[str]


class OfReference(Request, frozen=True):
    name: Annotated[
        str, matching("[a-z0-9][a-z0-9_-]{0,62}", "be lower-case letters, digits, - and _")
    ]


class Publication(OfReference, frozen=True):
    file: File


class References(Resource[Mode]):
    list = listed(
        "GET /references", NoArguments, ReferenceModel, "Lists reference models.", page=Page
    )
    publish = operation(
        "PUT /references/{name}",
        Publication,
        Published,
        "Publishes a model with configurable tasks, in place of any of that name."
        " It may be unsound, since a tenant's choices can put that right.",
    )
    withdraw = operation(
        "DELETE /references/{name}",
        OfReference,
        NOTHING,
        "Withdraws it. The specifications that tenants have made of it stay.",
    )
