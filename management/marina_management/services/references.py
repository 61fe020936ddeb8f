"""Publishes, lists and withdraws the reference models that every tenant may configure."""

from marina.analysis.configuring import read_reference
from marina.analysis.soundness import Report, check
from marina.core.model import Specification
from marina.core.notations.files import check_model
from marina.runtime.sandbox import Sandbox
from marina.schemas.management.references import Published, ReferenceModel
from marina.store import reference_models
from marina.store.audit import AuditEntry
from marina_management.context import ManagementContext
from marina_management.records import record_of

_SECONDS = 40.0


def _examined(document: bytes) -> tuple[str, Specification, Report]:
    text = check_model(document).yawl
    model = read_reference(text)
    return text, model, check(model)


async def list_references(management: ManagementContext) -> list[ReferenceModel]:
    found = await management.database.read(reference_models.list_references)
    return [record_of(ReferenceModel, one) for one in found]


async def publish(
    management: ManagementContext, actor: str, name: str, document: bytes
) -> Published:
    sandbox = Sandbox(1)
    try:
        text, model, report = await sandbox.run(_examined, document, tenant=0, seconds=_SECONDS)
    finally:
        await sandbox.close()
    entry = AuditEntry(actor, "reference.publish", f"reference/{name}", {"version": model.version})
    record = await management.audited_write(
        entry, lambda c: reference_models.publish_reference(c, name, text, model)
    )
    checked = {"verdict": report.verdict, "summary": report.summary, "warnings": [*model.warnings]}
    return record_of(Published, record, **checked)


async def withdraw(management: ManagementContext, actor: str, name: str) -> None:
    entry = AuditEntry(actor, "reference.withdraw", f"reference/{name}")
    await management.audited_write(entry, lambda c: reference_models.withdraw_reference(c, name))
