"""The reports, for those who lead the cases of a model, and the comparison between tenants."""

import asyncio
from collections.abc import Iterator
from datetime import date, timedelta
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import urlencode

import msgspec
from fastapi import APIRouter, Depends, Response
from msgspec.structs import astuple, replace

from marina.core.refusals import Cause, Refusal
from marina.core.report_facts import CANCELLED, OF_NOW
from marina.schemas.reports import CaseFigures, CaseQuery, Measure, Report, ReportQuery
from marina.web.languages import translated
from marina.web.pages import spreadsheet, text_of
from marina_router.portal import drawings
from marina_router.portal.request_context import Administrator, RequestContext, Staff, title_of
from marina_router.services import reference_models
from marina_router.services.records import Kind, SpecificationRecord
from marina_router.services.reports import case_lists, comparisons, figures
from marina_router.services.reports.periods import period_of
from marina_router.services.rights import ALL_MODELS, Right, allowed_specifications, models_of
from marina_router.services.search import PAGE_SIZE, specification_ids
from marina_router.services.specifications import all_uploads

routes = APIRouter(prefix="/reports")

Query = TypeVar("Query", ReportQuery, CaseQuery)
_RECENT = {"7 days": 7, "30 days": 30, "3 months": 91, "12 months": 365}
# Where each of `report_facts.BANDS` begins, in words.
_BANDS = (
    *("Under 1 min", "1 to 60 min", "1 to 24 h", "1 to 3 days", "3 to 7 days", "1 to 2 weeks"),
    *("2 to 4 weeks", "4 to 8 weeks", "8 to 13 weeks", "13 to 26 weeks", "Over 26 weeks"),
)


def _led_models(context: RequestContext) -> set[str]:
    return models_of(context.organisation, context.person, Right.LEAD)


async def _reader(context: Staff) -> RequestContext:
    if not _led_models(context):
        raise Refusal(Cause.FORBIDDEN, "Reports are for team leads and administrators.")
    return context


Reader = Annotated[RequestContext, Depends(_reader)]


def _asked(context: RequestContext, kind: type[Query]) -> Query:
    given = context.request.query_params
    try:
        fields = {name: given[name] for name in kind.__struct_fields__ if given.get(name)}
        return msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        raise Refusal(Cause.INVALID, f"This address names no report: {error}.") from None


async def _versions(context: RequestContext, model: str) -> tuple[int, ...] | None:
    among = await specification_ids(context.tenant, model) if model else None
    versions = await allowed_specifications(context.tenant, context.person, Right.LEAD, among)
    if model and not versions:
        raise Refusal(Cause.NOT_FOUND, "There is no such model among those that you lead.")
    return versions


async def _newest(context: RequestContext) -> dict[str, SpecificationRecord]:
    """The last upload of each model that the person leads."""
    led, uploads = _led_models(context), sorted(await all_uploads(context.tenant), key=_upload_id)
    return {one.key: one for one in uploads if ALL_MODELS in led or one.key in led}


def _upload_id(record: SpecificationRecord) -> int:
    return record.id


def _query(**values: object) -> str:
    return "?" + urlencode({name: value for name, value in values.items() if value})


@routes.get("")
async def overview(context: Reader) -> Response:
    asked, newest = _asked(context, ReportQuery), await _newest(context)
    if len(newest) == 1 and not asked.specification:
        asked = replace(asked, specification=next(iter(newest)))
    versions, refusal = await _versions(context, asked.specification), None
    try:
        report = await figures.report(context.tenant, versions, asked)
    except Refusal as wrong:  # show it above the form, with the usual period
        if wrong.cause is not Cause.INVALID:
            raise
        asked, refusal = ReportQuery(asked.specification), wrong
        report = await figures.report(context.tenant, versions, asked)
    scope: dict[str, object] = {"specification": asked.specification}
    scope |= {"first_day": report.first_day, "last_day": report.last_day}
    today = period_of(context.tenant.record.settings.calendar, None, None).last
    roles = {unit.name for unit in context.organisation.of_kind(Kind.ROLE)}
    roles |= {one.role for one in report.roles if one.role}
    return context.page(
        "reports.html",
        refusal,
        report=report,
        asked=asked,
        link=lambda **changes: _query(**scope | changes),
        titles={key: title_of(record) for key, record in newest.items()},
        roles=sorted(roles, key=str.casefold),
        recent={label: (today - timedelta(days - 1), today) for label, days in _RECENT.items()},
        bands=_BANDS,
        cancelled=CANCELLED,
        may_compare=bool(await reference_models.saved_choices(context.tenant)),
        **await _heat_map(context, report, newest.get(asked.specification)),
    )


async def _heat_map(
    context: RequestContext, report: Report, record: SpecificationRecord | None
) -> dict[str, Any]:
    if record is None:
        return {}
    spec = await context.tenant.model(record.id)
    net = drawings.chosen_net(context, spec)
    waits = {task.name: task.work.waited.mean_seconds for task in report.tasks}
    means = {name: 1000 * mean for name, mean in waits.items() if mean is not None}
    drawing = await drawings.drawing(context, spec, net, drawings.heat(net, means))
    return {"spec": spec, "net": net, "drawing": drawing}


@routes.get("/cases")
async def cases(context: Reader, after: str = "") -> Response:
    asked = _asked(context, CaseQuery)
    versions = await _versions(context, asked.specification)
    page = await case_lists.cases_of(context.tenant, versions, asked, after, PAGE_SIZE)
    period = period_of(context.tenant.record.settings.calendar, asked.first_day, asked.last_day)
    record = (await _newest(context)).get(asked.specification)
    about = await figures.titles_in(context.tenant, record, asked.name) if record else []
    if asked.figure in ("open", "completed"):
        about = [translated(_BANDS[int(asked.name)])] if asked.name else []
    back = _query(specification=asked.specification, first_day=period.first, last_day=period.last)
    shown = {"about": about, "back": back, "period": period, "cancelled": CANCELLED}
    shown["of_now"] = asked.figure in OF_NOW
    span = period.midnight(period.first), period.midnight(period.last + timedelta(1))
    shown["attached_cases"] = await figures.attached_cases_in(context.tenant, versions, *span)
    return context.page("report_cases.html", None, asked=asked, found=page, **shown)


@routes.get("/export")
async def export(context: Reader, format: Literal["csv", "xlsx"] = "xlsx") -> Response:
    asked = _asked(context, ReportQuery)
    versions = await _versions(context, asked.specification)
    report = await figures.report(context.tenant, versions, asked)
    columns = ["by", "name", "figure", "count", "mean seconds", "with deadline", "late"]
    name = f"report-{report.first_day}-{report.last_day}.{format}"
    return await asyncio.to_thread(spreadsheet, name, columns, _rows(report))


def _rows(report: Report) -> Iterator[tuple[object, ...]]:
    def row(by: str, name: str | date, figure: str, value: Measure | int) -> tuple[object, ...]:
        cells = astuple(value) if isinstance(value, Measure) else (value,)
        return by, name, figure.replace("_", " "), *cells

    titles = {model.specification: model.title for model in report.models}
    if report.attached_cases:
        yield row("left out", "On attached YAWL engines", "cases", report.attached_cases)
    for model in report.models:
        for figure in CaseFigures.__struct_fields__:
            yield row("model", model.title, figure, getattr(model.cases, figure))
    for part in report.periods:
        yield row(report.interval, part.first_day, "launched", part.launched)
        yield row(report.interval, part.first_day, "completed", part.completed)
    tasks = (("task", f"{titles[t.specification]}: {t.title}", t.work) for t in report.tasks)
    for by, name, work in (*tasks, *(("role", one.role, one.work) for one in report.roles)):
        for figure in work.__struct_fields__:
            yield row(by, name, figure, getattr(work, figure))
    for by, found in (("outcome", report.outcomes), ("path", report.paths)):
        for one in found:
            yield row(by, " > ".join(one.titles) or one.name, "ended", one.cases)


@routes.get("/comparison")
async def comparison(context: Reader) -> Response:
    tenant, led, shown = context.tenant, _led_models(context), []
    configured = await reference_models.saved_choices(tenant)
    for reference in await reference_models.published(tenant):
        if reference.name in configured:
            model = await comparisons.shared_model(tenant, reference.name)
            if ALL_MODELS in led or model in led:
                totals = await comparisons.compare(tenant, reference.name) if model else None
                shown.append((reference, totals))
    return context.page("report_comparison.html", shown=shown, fewest=comparisons.FEWEST_CASES)


@routes.post("/comparison/{name}")
async def share(context: Administrator, name: str) -> Response:
    wanted = text_of(await context.posted(), "share") == "yes"
    notice = "Your totals are shared." if wanted else "Your totals are no longer shared."
    action = comparisons.share(context.tenant, name, wanted)
    return await context.attempt(action, "/reports/comparison", notice)
