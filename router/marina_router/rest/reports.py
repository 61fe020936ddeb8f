"""Handlers for reports, and for comparisons between tenants."""

from marina.core.refusals import Cause, Refusal
from marina.schemas.fields import Page
from marina.schemas.reference_models import OfReference
from marina.schemas.reports import CaseQuery, Comparison, Report, ReportedCase, ReportQuery, Reports
from marina_router.rest.calls import Call
from marina_router.rest.routing import Routes
from marina_router.services.reports import case_lists, comparisons, figures
from marina_router.services.search import specification_filter

api = Routes("Reports")


async def _versions(call: Call, name: str) -> tuple[int, ...] | None:
    versions = await specification_filter(call.tenant, name, "")
    if name and not versions:
        raise Refusal(Cause.NOT_FOUND, f"There is no specification {name}.")
    return versions


@api.serves(Reports.get)
async def get_report(call: Call, asked: ReportQuery) -> Report:
    return await figures.report(call.tenant, await _versions(call, asked.specification), asked)


@api.serves(Reports.cases)
async def list_reported_cases(call: Call, asked: CaseQuery) -> Page[ReportedCase]:
    versions, paging = await _versions(call, asked.specification), call.paging
    return await case_lists.cases_of(call.tenant, versions, asked, paging.cursor, paging.limit)


@api.serves(Reports.compare)
async def compare_totals(call: Call, asked: OfReference) -> Comparison:
    return await comparisons.compare(call.tenant, asked.name)


@api.serves(Reports.share)
async def share_totals(call: Call, asked: OfReference) -> None:
    await comparisons.share(call.tenant, asked.name, True, call.change)


@api.serves(Reports.stop_sharing)
async def stop_sharing_totals(call: Call, asked: OfReference) -> None:
    await comparisons.share(call.tenant, asked.name, False, call.change)
