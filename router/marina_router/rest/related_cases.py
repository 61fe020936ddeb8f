"""The route for cases that cooperate."""

from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from marina_router.rest.calls import Call
from marina_router.rest.fields import CaseId
from marina_router.rest.resources import CaseSummary, case_summary, name_of
from marina_router.rest.routing import routes
from marina_router.services.cases import whole_case
from marina_router.services.related_cases import Relation, related_cases_of

api = routes("Cases")


class RelatedSearch(BaseModel):
    limit: Annotated[int, Field(ge=1, le=10_000)] = 100


class RelatedCase(TypedDict):
    relation: Relation
    item: Annotated[str, Field(description="The work item that launched or met.")]
    case: CaseSummary


class RelatedCases(TypedDict):
    items: list[RelatedCase]
    more: Annotated[bool, Field(description="Whether a higher `limit` would give more.")]


@api.get("/cases/{case_id}/related")
async def list_related_cases(
    call: Call, case_id: CaseId, asked: Annotated[RelatedSearch, Query()]
) -> RelatedCases:
    """The case that launched this one, those that it has launched, and those that it has met."""
    tenant = call.tenant
    found = await related_cases_of(tenant, whole_case(case_id), asked.limit + 1)
    shown: list[RelatedCase] = []
    for one in found[: asked.limit]:
        name = await name_of(tenant, one.case.specification_id)
        case = case_summary(one.case.number, name, one.case)
        shown.append({"relation": one.relation, "item": one.item, "case": case})
    return {"items": shown, "more": len(found) > asked.limit}
