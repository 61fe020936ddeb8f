"""Explains why a case may not have its reference on a version that wants references unique."""

from sqlalchemy import Connection

from marina.core.automation.messages import unique_among
from marina.core.model import Specification
from marina.core.refusals import Cause, Refusal
from marina.store.messages import case_with_reference


def reference_refusal(
    connection: Connection, tenant_id: int, number: int, model: Specification, reference: str
) -> Refusal | None:
    reference = reference.strip()
    if not (reference and (among := unique_among(model))):
        return None
    other = case_with_reference(connection, tenant_id, among, reference, number)
    if other is None:
        return None
    return Refusal(
        Cause.CONFLICT,
        f'The open case {other} already has the reference "{reference}", and'
        f" {model.uri} allows only one.",
    )
