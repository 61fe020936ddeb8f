"""The reference models that every tenant may configure."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Path, Request
from pydantic import BaseModel

from management.parameters import Actor, TheOffice
from management.records import Page
from router.rest.specifications import FILE_BODY
from sandbox import Sandbox
from store import references
from store.audit import Deed
from workflow.configuring import read_reference
from workflow.model import Specification
from workflow.reader import check_file
from workflow.soundness import Report, check

routes = APIRouter(tags=["Reference models"])

Name = Annotated[str, Path(pattern=references.NAME)]
_SECONDS = 40.0


class ReferenceModel(BaseModel):
    name: str
    title: str
    version: str
    published_at: datetime


class Published(ReferenceModel):
    verdict: str
    summary: str
    warnings: list[str]


def _shown(record: references.Reference) -> ReferenceModel:
    at = datetime.fromtimestamp(record.published_at / 1000, UTC)
    return ReferenceModel(
        name=record.name, title=record.title, version=record.version, published_at=at
    )


def _examined(document: bytes) -> tuple[str, Specification, Report]:
    text, _ = check_file(document)
    model = read_reference(text)
    return text, model, check(model)


@routes.get("/references")
async def list_reference_models(office: TheOffice) -> Page[ReferenceModel]:
    return Page(items=list(map(_shown, await office.database.read(references.list_references))))


@routes.put("/references/{name}", openapi_extra=FILE_BODY)
async def publish_reference_model(
    office: TheOffice, actor: Actor, name: Name, request: Request
) -> Published:
    """The body is a `.yawl` file with configurable tasks. It replaces one of the same name.

    It may be unsound, since a tenant's choices can put that right.
    """
    document, sandbox = await request.body(), Sandbox(1)
    try:
        text, model, report = await sandbox.run(_examined, document, tenant=0, seconds=_SECONDS)
    finally:
        await sandbox.close()
    deed = Deed(actor, "reference.publish", f"reference/{name}", {"version": model.version})
    record = await office.act(deed, lambda c: references.publish_reference(c, name, text, model))
    return Published(
        **dict(_shown(record)),
        verdict=report.verdict,
        summary=report.summary,
        warnings=list(model.warnings),
    )


@routes.delete("/references/{name}", status_code=204)
async def withdraw_reference_model(office: TheOffice, actor: Actor, name: Name) -> None:
    """The specifications that tenants have made of it stay."""
    deed = Deed(actor, "reference.withdraw", f"reference/{name}")
    await office.act(deed, lambda c: references.withdraw_reference(c, name))
