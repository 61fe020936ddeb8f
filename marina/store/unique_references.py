"""Finds the open case that has a reference, and refuses a second where references are unique."""

from sqlalchemy import Connection, select

from marina.core.automation.messages import unique_among
from marina.core.model import Specification
from marina.core.refusals import Cause, Refusal
from marina.store.cases import HAS_REFERENCE
from marina.store.tables import cases, specifications


def case_with_reference(
    connection: Connection, tenant_id: int, model: str, reference: str, other_than: int = 0
) -> int | None:
    """Finds an open case that has this reference, on any version of the model with this key."""
    query = (
        select(cases.c.number)
        .join(specifications, specifications.c.id == cases.c.specification_id)
        .where(cases.c.tenant_id == tenant_id, cases.c.reference == reference)
        .where(HAS_REFERENCE)
        # The sum keeps the planner from reading all open cases by their index instead.
        .where(cases.c.ended_at + 0 == 0, cases.c.number != other_than)
        .where(specifications.c.key == model)
        .limit(1)
    )
    found: int | None = connection.scalar(query)
    return found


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
