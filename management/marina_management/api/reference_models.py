"""The reference models that every tenant may configure."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Path, Request
from pydantic import BaseModel

from marina.analysis.configuring import read_reference
from marina.analysis.soundness import Report, check
from marina.core.model import Specification
from marina.core.notations.files import check_model
from marina.runtime.sandbox import Sandbox
from marina.store import reference_models
from marina.store.audit import AuditEntry
from marina_management.parameters import Actor, TheOffice
from marina_management.records import Page
from marina_router.rest.specifications import FILE_BODY

routes = APIRouter(tags=["Reference models"])

Name = Annotated[str, Path(pattern=reference_models.NAME)]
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


def _shown(record: reference_models.ReferenceModelRecord) -> ReferenceModel:
    at = datetime.fromtimestamp(record.published_at / 1000, UTC)
    return ReferenceModel(
        name=record.name, title=record.title, version=record.version, published_at=at
    )


def _examined(document: bytes) -> tuple[str, Specification, Report]:
    text = check_model(document).yawl
    model = read_reference(text)
    return text, model, check(model)


@routes.get("/references")
async def list_reference_models(management: TheOffice) -> Page[ReferenceModel]:
    return Page(
        items=list(map(_shown, await management.database.read(reference_models.list_references)))
    )


@routes.put("/references/{name}", openapi_extra=FILE_BODY)
async def publish_reference_model(
    management: TheOffice, actor: Actor, name: Name, request: Request
) -> Published:
    """The body is a model with configurable tasks. It replaces one of the same name.

    It may be unsound, since a tenant's choices can put that right.
    """
    document, sandbox = await request.body(), Sandbox(1)
    try:
        text, model, report = await sandbox.run(_examined, document, tenant=0, seconds=_SECONDS)
    finally:
        await sandbox.close()
    audit_entry = AuditEntry(
        actor, "reference.publish", f"reference/{name}", {"version": model.version}
    )
    record = await management.audited_write(
        audit_entry, lambda c: reference_models.publish_reference(c, name, text, model)
    )
    return Published(
        **dict(_shown(record)),
        verdict=report.verdict,
        summary=report.summary,
        warnings=list(model.warnings),
    )


@routes.delete("/references/{name}", status_code=204)
async def withdraw_reference_model(management: TheOffice, actor: Actor, name: Name) -> None:
    """The specifications that tenants have made of it stay."""
    audit_entry = AuditEntry(actor, "reference.withdraw", f"reference/{name}")
    await management.audited_write(
        audit_entry, lambda c: reference_models.withdraw_reference(c, name)
    )
