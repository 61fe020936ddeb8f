"""Handlers for specifications."""

from decimal import Decimal

from fastapi import Response
from msgspec.structs import asdict, replace
from sqlalchemy import Connection

from marina.analysis.drawing import draw_net
from marina.core import model as language
from marina.core.datatypes import json_schema
from marina.core.refusals import Cause, Refusal
from marina.core.versions import version_order
from marina.schemas.fields import Listing, NoArguments, Page, Upload
from marina.schemas.specifications import (
    Checked,
    OfNet,
    OfSpecification,
    OfTask,
    OfVersion,
    OpenForm,
    PublicForm,
    Schemas,
    Specification,
    Specifications,
    SpecificationSummary,
)
from marina.web.problems import refusal_at
from marina_router.rest.calls import Call
from marina_router.rest.routing import Routes
from marina_router.services import analyses, public_forms, search, specifications
from marina_router.services.representations.specifications import summaries, summary, with_tasks
from marina_router.services.specifications import SpecificationRecord
from marina_router.services.versions import version_of_number

api = Routes("Specifications")

_DRAW_SECONDS = 30.0


def name_in_path(call: Call, name: str) -> str:
    """Restores the slashes of a URI, for which a path has `~`."""
    if "~" in name:
        records = call.tenant.specifications.values()
        names = {known for record in records for known in (record.key, record.uri)}
        alike = sorted(known for known in names if known.replace("/", "~") == name)
        name = alike[-1] if alike else name
    return name


def version_in_body(call: Call, name: str, given: object) -> str:
    """Reads a `VersionMember`, which may be a JSON number."""
    if isinstance(given, str):
        return given
    if type(given) not in (int, Decimal):
        raise refusal_at("version", 'version: Input should be a version such as "0.10".')
    return version_of_number(call.tenant, name, str(given))


def loaded(call: Call, asked: OfSpecification) -> SpecificationRecord:
    """Finds the loaded version that the request names, or else the highest."""
    version = getattr(asked, "version", "")
    return specifications.loaded(call.tenant, name_in_path(call, asked.name), version)


async def loaded_model(call: Call, asked: OfSpecification) -> language.Specification:
    return await call.tenant.model(loaded(call, asked).id)


def _versions(call: Call, record: SpecificationRecord) -> list[SpecificationRecord]:
    alike = [one for one in call.tenant.specifications.values() if one.key == record.key]
    return sorted(alike, key=lambda one: version_order(one.version))


@api.serves(Specifications.upload)
async def upload_specification(call: Call, _: Upload) -> Listing[Checked]:
    file = await specifications.check_upload(call.tenant, await call.body())
    models = file.specifications
    reports = await analyses.check_briefly(call.tenant, file.stored, models)
    if file.notation == "yawl":
        warnings = [await specifications.yawl_warnings(call.tenant, one) for one in models]
    else:
        warnings = [list(one.warnings) for one in models]

    def add(connection: Connection, tenant_id: int) -> Listing[Checked]:
        records = specifications.add_file(connection, tenant_id, file)
        analyses.keep(connection, records, reports)
        checked = []
        for record, model, report, said in zip(records, models, reports, warnings, strict=True):
            shown = asdict(replace(with_tasks(summary(record, 0), model), warnings=said))
            checked.append(Checked(**shown, verdict=report.verdict, verdict_summary=report.summary))
        return Listing(checked)

    return await call.change(add)


@api.serves(Specifications.list)
async def list_specifications(call: Call, _: NoArguments) -> Page[SpecificationSummary]:
    after = search.position_of(call.paging.cursor) or (0, 0)
    rest = [record for record in call.tenant.specifications.values() if (record.id, 0) > after]
    page = search.page_of(rest, call.paging.limit, lambda record: (record.id, 0))
    return Page(await summaries(call.tenant, page.rows), page.cursor or None)


@api.serves(Specifications.get)
async def get_specification(call: Call, asked: OfVersion) -> Specification:
    record = loaded(call, asked)
    [shown] = await summaries(call.tenant, [record])
    warnings = await specifications.warnings_of(call.tenant, record)
    return replace(with_tasks(shown, await loaded_model(call, asked)), warnings=warnings)


@api.serves(Specifications.unload)
async def unload_specification(call: Call, asked: OfVersion) -> None:
    record = loaded(call, asked)
    if not asked.version and len(versions := _versions(call, record)) > 1:
        known = ", ".join(one.version for one in versions)
        raise Refusal(Cause.CONFLICT, f"Say with ?version= which to unload: {known}.")
    await specifications.prepare_unload(call.tenant)
    await call.change(
        lambda c, tenant_id: specifications.unload_specification(c, tenant_id, record)
    )


@api.serves(Specifications.versions)
async def list_versions(call: Call, asked: OfSpecification) -> Page[SpecificationSummary]:
    return Page(await summaries(call.tenant, _versions(call, loaded(call, asked))), None)


@api.serves(Specifications.download)
async def download_specification(call: Call, asked: OfVersion) -> Response:
    return call.document(await specifications.document_of(call.tenant, loaded(call, asked)))


@api.serves(Specifications.source)
async def download_source(call: Call, asked: OfVersion) -> Response:
    return call.document(await specifications.source_of(call.tenant, loaded(call, asked)))


@api.serves(Specifications.draw)
async def draw_specification(call: Call, asked: OfNet) -> Response:
    tenant, model = call.tenant, await loaded_model(call, asked)
    drawing = await tenant.router.sandbox.run(
        draw_net, model, asked.net or model.root.id, tenant=tenant.id, seconds=_DRAW_SECONDS
    )
    return call.document(drawing)


@api.serves(Specifications.case_schema)
async def get_case_schema(call: Call, asked: OfVersion) -> Schemas:
    model = await loaded_model(call, asked)
    return _schemas(model, model.root)


@api.serves(Specifications.task_schema)
async def get_task_schema(call: Call, asked: OfTask) -> Schemas:
    model = await loaded_model(call, asked)
    for net in (model.root, *model.nets.values()):
        if asked.task in net.tasks and asked.net in ("", net.id):
            return _schemas(model, model.parameters_of(net.tasks[asked.task]))
    raise Refusal(Cause.NOT_FOUND, f"{model.uri} has no task {asked.task}.")


def _schemas(model: language.Specification, declared: language.Decomposition) -> Schemas:
    return Schemas(json_schema(model, declared.inputs), json_schema(model, declared.outputs))


def _public_form(call: Call, form: public_forms.PublicForm) -> PublicForm:
    return PublicForm(
        specification=form.model,
        url=public_forms.url_of(call.tenant, form),
        per_hour=form.per_hour,
        megabytes=form.megabytes,
    )


@api.serves(Specifications.open_form)
async def open_public_form(call: Call, asked: OpenForm) -> PublicForm:
    limits = (asked.per_hour, asked.megabytes)
    form = await public_forms.checked_form(call.tenant, loaded(call, asked), *limits)
    return await call.change(
        lambda connection, id: _public_form(call, public_forms.put_form(connection, id, form))
    )


@api.serves(Specifications.close_form)
async def close_public_form(call: Call, asked: OfSpecification) -> None:
    record = loaded(call, asked)
    await call.change(lambda connection, id: public_forms.close_form(connection, id, record))


@api.serves(Specifications.public_forms)
async def list_public_forms(call: Call, _: NoArguments) -> Listing[PublicForm]:
    return Listing([_public_form(call, one) for one in await public_forms.open_forms(call.tenant)])
