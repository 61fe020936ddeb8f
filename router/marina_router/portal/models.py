"""The pages of a tenant's models."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Response

from marina.core import audiences
from marina.core.audiences import PERSON
from marina.core.model import Specification
from marina.core.refusals import Cause, Refusal
from marina.core.spreadsheets import fold
from marina.core.versions import version_order
from marina.web.languages import gettext
from marina.web.pages import download, merge, seen_in, text_of
from marina_router.portal import drawings, menus
from marina_router.portal.descriptions import GENERATED_ID
from marina_router.portal.request_context import Administrator, RequestContext, title_of
from marina_router.services import analyses, people, specifications
from marina_router.services.case_statistics import admissions_of
from marina_router.services.destinations import recipients_of
from marina_router.services.records import Kind, SpecificationRecord
from marina_router.services.reports.figures import mean_waits
from marina_router.services.reports.periods import period_of
from marina_router.services.resourcing.organisation import login_key
from marina_router.services.search import PAGE_SIZE, specification_ids

routes = APIRouter(prefix="/models")


@dataclass
class OpenedModel:
    context: RequestContext
    record: SpecificationRecord
    spec: Specification

    @property
    def path(self) -> str:
        return f"/models/{self.record.id}"


@dataclass
class Reference:
    """A name in the model for a person or a unit."""

    kind: str
    written: str
    tasks: list[str]
    target: str = ""  # the id that it stands for
    own_name: bool = False  # it needs no mapping
    members: int = 0
    name: str = ""  # of the target


def loaded_record(context: RequestContext, model: int) -> SpecificationRecord:
    if model not in context.tenant.specifications:
        raise Refusal(Cause.NOT_FOUND, "There is no such model, or it has been unloaded.")
    return context.tenant.specifications[model]


def _by_title(context: RequestContext) -> list[SpecificationRecord]:
    records = context.tenant.specifications.values()
    newest_first = sorted(records, key=lambda one: version_order(one.version), reverse=True)
    return sorted(newest_first, key=lambda one: title_of(one).casefold())


def newest_versions(context: RequestContext) -> list[SpecificationRecord]:
    return [
        one for one in _by_title(context) if one is specifications.loaded(context.tenant, one.key)
    ]


def model_options(context: RequestContext) -> list[tuple[str, str]]:
    return [("", gettext("Any")), *((one.key, title_of(one)) for one in newest_versions(context))]


async def model_filter(context: RequestContext, key: str) -> tuple[int, ...] | None:
    return await specification_ids(context.tenant, key) if key else None


async def _opened(context: Administrator, model: int) -> OpenedModel:
    record = loaded_record(context, model)
    return OpenedModel(context, record, await context.tenant.model(model))


Model = Annotated[OpenedModel, Depends(_opened)]


def model_page(model: OpenedModel, template: str, **values: Any) -> Response:
    tabs = menus.below(model.path, menus.MODEL_TABS)
    return model.context.page(template, model=model, tabs=tabs, **values)


@routes.get("")
async def models(context: Administrator, after: int = 0) -> Response:
    return await _list(context, max(after, 0))


async def _list(context: RequestContext, start: int, refusal: Refusal | None = None) -> Response:
    records, end = _by_title(context), start + PAGE_SIZE
    return context.page(
        "models.html",
        refusal,
        records=records[start:end],
        cursor=end if end < len(records) else "",
        admissions=await admissions_of(context.tenant),
        unsound=await analyses.unsound_ids(context.tenant),
    )


@routes.post("")
async def upload(context: Administrator) -> Response:
    try:
        added = await specifications.upload(context.tenant, await context.file())
    except Refusal as refusal:
        return await _list(context, 0, refusal)
    titles = ", ".join(title_of(record) for record, _ in added)
    seconds = analyses.UPLOAD_SECONDS / len(added)
    reports = {one.id: await analyses.report(context.tenant, one, seconds) for one, _ in added}
    shown = next((id for id, report in reports.items() if report.findings), added[0][0].id)
    path, message = f"/models/{shown}", f"Uploaded: {titles}. {reports[shown].summary}"
    if reports[shown].findings:
        return context.redirect(path, error=message)
    return context.redirect(path, message)


@routes.get("/{model:int}")
async def overview(model: Model) -> Response:
    context, spec, model_id = model.context, model.spec, model.record.id
    net = drawings.chosen_net(context, spec)
    recent = period_of(context.tenant.record.settings.calendar, None, None)
    waits = await mean_waits(context.tenant, await model_filter(context, model.record.key), recent)
    return model_page(
        model,
        "model.html",
        is_unsound=model_id in await analyses.unsound_ids(context.tenant),
        warnings=await specifications.warnings_of(context.tenant, model.record),
        net=net,
        drawing=await drawings.drawing(context, spec, net, drawings.heat(net, waits)),
        waits=waits,
        admission=(await admissions_of(context.tenant)).get(model_id),
        unknown=[one for one in _references(model) if not one.members],
    )


@routes.get("/{model:int}/file")
async def file(model: Model) -> Response:
    text = await specifications.document_of(model.context.tenant, model.record)
    return download(f"{model.record.uri.removesuffix('.yawl')}.yawl", text.encode())


@routes.get("/{model:int}/source")
async def source(model: Model) -> Response:
    record = model.record
    text = await specifications.source_of(model.context.tenant, record)
    name = f"{record.uri.removesuffix('.yawl')}.{record.notation or 'yawl'}"
    return download(name, text.encode())


@routes.post("/{model:int}/unload")
async def unload(model: Model) -> Response:
    context = model.context
    try:
        await specifications.unload(context.tenant, model.record)
    except Refusal as refusal:
        return context.redirect(model.path, error=refusal.message)
    return context.redirect("/models", f"{title_of(model.record)} is unloaded.")


def _references(model: OpenedModel) -> list[Reference]:
    organisation, found = model.context.organisation, []
    for (kind, written), tasks in audiences.references(model.spec).items():
        reference = Reference(kind, written, tasks)
        if kind == PERSON and (person := organisation.person(written)):
            reference.target, reference.members, reference.name = person.id, 1, str(person)
            reference.own_name = login_key(written) == login_key(person.login)
        elif kind != PERSON and (unit := organisation.unit(Kind(kind), written)):
            reference.target, reference.own_name = unit.id, fold(written) == fold(unit.name)
            reference.name = unit.name
            reference.members = len(organisation.members(unit.kind, written))
        found.append(reference)
    return found


@routes.get("/{model:int}/people")
async def mapping(model: Model) -> Response:
    return _mapping_page(model, {})


def _targets(references: list[Reference]) -> dict[str, str]:
    return {f"to{position}": one.target for position, one in enumerate(references)}


def _mapping_page(model: Model, typed: dict[str, str], refusal: Refusal | None = None) -> Response:
    references = _references(model)
    organisation, spec = model.context.organisation, model.spec
    options = {PERSON: [(person.id, str(person)) for person in organisation.staff]} | {
        kind: [
            (people.NEW_UNIT, f"Add it as a new {kind}"),
            *((u.id, u.name) for u in organisation.of_kind(kind)),
        ]
        for kind in Kind
    }
    tasks = [task for net in spec.nets.values() for task in net.tasks.values()]
    manual = [task for task in tasks if recipients_of(model.context.tenant).is_manual(spec, task)]
    return model_page(
        model,
        "model_people.html",
        refusal=refusal,
        references=references,
        seen=_targets(references),
        typed=_targets(references) | typed,
        options=options,
        is_generated=GENERATED_ID.fullmatch,
        by_hand=[
            task for task in manual if not (task.resourcing and task.resourcing.system_offers)
        ],
        plug_ins=[
            (task, rules)
            for task in manual
            if task.resourcing and (rules := task.resourcing.unknown)
        ],
    )


@routes.post("/{model:int}/people")
async def map_names(model: Model) -> Response:
    context, form = model.context, await model.context.posted()
    references, organisation = _references(model), context.organisation
    stored = _targets(references)
    typed = {name: text_of(form, name) for name in stored if name in form}
    merged = merge(seen_in(form), typed, {name: stored[name] for name in typed})
    named = dict(zip(stored, references, strict=True))
    try:
        merged.check(
            {name: one.written for name, one in named.items()},
            lambda id: (
                organisation.units[id].name
                if id in organisation.units
                else organisation.people.get(id)
            ),
        )
        chosen = {(named[n].kind, named[n].written): to for n, to in merged.changes.items()}
        await people.map_names(context.unchanged_tenant, chosen)
    except Refusal as refusal:
        return _mapping_page(model, merged.values, refusal)
    return context.redirect(f"{model.path}/people", "The mapping is saved.")
