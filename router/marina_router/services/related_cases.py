"""The cases that a case has launched, was launched by, or has met."""

from dataclasses import dataclass

from sqlalchemy import Connection

from marina.core.automation.codelets import NEST
from marina.schemas.cases import Relation
from marina.store.child_cases import find_child, launched_children
from marina.store.meetings import partners
from marina.store.search import CaseRow, find_case
from marina_router.routing.router import Tenant
from marina_router.services.cases import locate


@dataclass(slots=True)
class RelatedCaseRow:
    relation: Relation
    item: str  # the whole id of the work item that launched or met
    case: CaseRow


async def related_cases_of(tenant: Tenant, number: int, limit: int) -> list[RelatedCaseRow]:
    await locate(tenant, number)
    found = await tenant.read(_related, number, limit)
    return [one for one in found if tenant.shows(one.case.specification_id)]


def _related(
    connection: Connection, tenant_id: int, number: int, limit: int
) -> list[RelatedCaseRow]:
    found: list[tuple[Relation, str, int]] = []
    if own := find_child(connection, tenant_id, number):
        above: Relation = "nested-in" if own.codelet == NEST else "chained-from"
        found.append((above, f"{own.parent}{own.item}", own.parent))
    for child, codelet, item in launched_children(connection, tenant_id, number, limit):
        found.append(("nested" if codelet == NEST else "chained", f"{number}{item}", child))
    for other, item in partners(connection, tenant_id, number, limit):
        found.append(("met", f"{number}{item}", other))
    return [
        RelatedCaseRow(relation, item, row)
        for relation, item, other in found[:limit]
        if (row := find_case(connection, tenant_id, other))
    ]
