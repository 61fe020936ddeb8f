"""Handlers for the reference models that every tenant may configure."""

from marina.analysis.configuring import read_reference
from marina.analysis.soundness import Report, check
from marina.core.model import Specification
from marina.core.notations.files import check_model
from marina.runtime.sandbox import Sandbox
from marina.schemas.fields import NoArguments
from marina.schemas.management import references as schemas
from marina.schemas.management.fields import Page
from marina.schemas.management.references import Published, ReferenceModel, References
from marina.store import reference_models
from marina.store.audit import AuditEntry
from marina_management.api.routing import Call, Routes
from marina_management.records import only_page, record_of

api = Routes("Reference models")

_SECONDS = 40.0


def _examined(document: bytes) -> tuple[str, Specification, Report]:
    text = check_model(document).yawl
    model = read_reference(text)
    return text, model, check(model)


@api.serves(References.list)
async def list_reference_models(call: Call, _: NoArguments) -> Page[ReferenceModel]:
    found = await call.management.database.read(reference_models.list_references)
    return only_page([record_of(ReferenceModel, one) for one in found])


@api.serves(References.publish)
async def publish_reference_model(call: Call, asked: schemas.Publication) -> Published:
    document, sandbox, name = await call.body(), Sandbox(1), asked.name
    try:
        text, model, report = await sandbox.run(_examined, document, tenant=0, seconds=_SECONDS)
    finally:
        await sandbox.close()
    entry = AuditEntry(
        call.actor, "reference.publish", f"reference/{name}", {"version": model.version}
    )
    record = await call.management.audited_write(
        entry, lambda c: reference_models.publish_reference(c, name, text, model)
    )
    checked = {"verdict": report.verdict, "summary": report.summary, "warnings": [*model.warnings]}
    return record_of(Published, record, **checked)


@api.serves(References.withdraw)
async def withdraw_reference_model(call: Call, asked: schemas.OfReference) -> None:
    entry = AuditEntry(call.actor, "reference.withdraw", f"reference/{asked.name}")
    await call.management.audited_write(
        entry, lambda c: reference_models.withdraw_reference(c, asked.name)
    )
