"""Routes for specifications."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import Path, Query, Response
from pydantic import Field
from sqlalchemy import Connection
from typing_extensions import TypedDict

from marina.analysis.drawing import draw_net
from marina.core import model as language
from marina.core.datatypes import json_schema
from marina.core.refusals import Cause, Refusal
from marina.core.versions import version_order
from marina.store.specifications import (
    SpecificationRecord,
    add_specifications,
    read_admissions,
    unload_specification,
)
from marina.web.json_encoding import moment
from marina_router.rest.calls import Call
from marina_router.rest.fields import Paging
from marina_router.rest.resources import NextCursor, SpecificationName
from marina_router.rest.routing import routes
from marina_router.services import analyses, search, specifications

api = routes("Specifications")

Named = Annotated[str, Path(description="Its `id` or `uri`, with `~` for `/`.", examples=["hello"])]
Version = Annotated[str, Query(description="The highest that is loaded, by default.")]
_DRAW_SECONDS = 30.0
_TEXT = {"schema": {"type": "string"}}
# Of this type, so that the interactive docs offer to choose a file.
FILE_BODY = {"requestBody": {"required": True, "content": {"application/octet-stream": _TEXT}}}
# Tenants' files are shown as they are, so nothing in them may run.
INERT = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; sandbox"}


class SpecificationSummary(SpecificationName):
    name: str
    documentation: str
    uploaded_at: datetime
    open_cases: int


class SpecificationPage(TypedDict):
    items: list[SpecificationSummary]
    next_cursor: NextCursor


class Task(TypedDict):
    id: str
    net: str
    name: str
    documentation: str
    kind: Annotated[str, Field(examples=["manual", "automated", "composite", "empty"])]
    multiple_instance: bool


class Specification(SpecificationSummary):
    nets: Annotated[list[str], Field(description="The root net comes first.")]
    tasks: list[Task]
    warnings: list[str]


class Checked(Specification):
    verdict: Annotated[str, Field(description="Of a brief check of its soundness.")]
    verdict_summary: str


class Uploaded(TypedDict):
    items: Annotated[list[Checked], Field(description="A file may hold several.")]


class Schemas(TypedDict):
    """JSON Schemas, draft 2020-12."""

    input: dict[str, Any]
    output: dict[str, Any]


def media(media_type: str) -> dict[str, Any]:
    """The options of a route whose reply is a file."""
    return {"response_class": Response, "responses": {200: {"content": {media_type: _TEXT}}}}


def name_in_path(call: Call, name: str) -> str:
    """A path cannot hold the slash that a URI may."""
    if "~" in name:
        records = call.tenant.specifications.values()
        names = {known for record in records for known in (record.key, record.uri)}
        alike = sorted(known for known in names if known.replace("/", "~") == name)
        name = alike[-1] if alike else name
    return name


def loaded(call: Call, name: str, version: str = "") -> SpecificationRecord:
    return specifications.loaded(call.tenant, name_in_path(call, name), version)


def _summary(record: SpecificationRecord, open_cases: int) -> SpecificationSummary:
    return {
        "id": record.key,
        "uri": record.uri,
        "version": record.version,
        "name": record.name,
        "documentation": record.documentation,
        "uploaded_at": moment(record.uploaded_at),
        "open_cases": open_cases,
    }


def _task(model: language.Specification, task: language.Task) -> Task:
    if gateway := model.gateways.get(task.decomposition):
        kind = "automated" if gateway.automated else "manual"
    else:
        kind = "composite" if task.decomposition else "empty"
    return {
        "id": task.id,
        "net": task.net,
        "name": task.name,
        "documentation": task.documentation,
        "kind": kind,
        "multiple_instance": task.instances is not None,
    }


def _whole(summary: SpecificationSummary, model: language.Specification) -> Specification:
    return {
        **summary,
        "nets": list(dict.fromkeys([model.root.id, *model.nets])),
        "tasks": [_task(model, task) for net in model.nets.values() for task in net.tasks.values()],
        "warnings": list(model.warnings),
    }


async def _summaries(call: Call, records: list[SpecificationRecord]) -> list[SpecificationSummary]:
    counts = await call.tenant.read(read_admissions)
    return [_summary(one, counts[one.id].open_cases if one.id in counts else 0) for one in records]


async def _page(
    call: Call, records: list[SpecificationRecord], paging: Paging
) -> SpecificationPage:
    after = search.position_of(paging.cursor) or (0, 0)
    rest = [record for record in records if (record.id, 0) > after]
    page = search.page_of(rest, paging.limit, lambda record: (record.id, 0))
    return {"items": await _summaries(call, page.rows), "next_cursor": page.cursor or None}


@api.post("/specifications", status_code=201, openapi_extra=FILE_BODY)
async def upload_specification(call: Call) -> Uploaded:
    """The body is a `.yawl` file, as the editor saves it."""
    text, models = await specifications.check_upload(call.tenant, await call.body())
    reports = await analyses.check_briefly(call.tenant, text, models)

    def add(connection: Connection, tenant_id: int) -> Uploaded:
        records = add_specifications(connection, tenant_id, text, models)
        analyses.keep(connection, records, reports)
        checked: list[Checked] = [
            {
                **_whole(_summary(record, 0), model),
                "verdict": report.verdict,
                "verdict_summary": report.summary,
            }
            for record, model, report in zip(records, models, reports, strict=True)
        ]
        return {"items": checked}

    return await call.change(add)


@api.get("/specifications")
async def list_specifications(call: Call, paging: Annotated[Paging, Query()]) -> SpecificationPage:
    """Every loaded version, in order of upload."""
    return await _page(call, list(call.tenant.specifications.values()), paging)


@api.get("/specifications/{specification}")
async def get_specification(
    call: Call, specification: Named, version: Version = ""
) -> Specification:
    record = loaded(call, specification, version)
    model = await call.tenant.model(record.id)
    return _whole((await _summaries(call, [record]))[0], model)


@api.delete("/specifications/{specification}", status_code=204, name="unload_specification")
async def unload(call: Call, specification: Named, version: Version = "") -> None:
    """It must have no open cases. Of several loaded versions, one must be named."""
    record = loaded(call, specification, version)
    if not version and len(versions := _versions(call, record)) > 1:
        known = ", ".join(one.version for one in versions)
        raise Refusal(Cause.CONFLICT, f"Say with ?version= which to unload: {known}.")
    await call.change(lambda c, tenant_id: unload_specification(c, tenant_id, record))


def _versions(call: Call, record: SpecificationRecord) -> list[SpecificationRecord]:
    alike = [one for one in call.tenant.specifications.values() if one.key == record.key]
    return sorted(alike, key=lambda one: version_order(one.version))


@api.get("/specifications/{specification}/versions")
async def list_versions(call: Call, specification: Named) -> SpecificationPage:
    """All that are loaded, lowest first."""
    versions = _versions(call, loaded(call, specification))
    return {"items": await _summaries(call, versions), "next_cursor": None}


@api.get("/specifications/{specification}/document", **media("application/xml"))
async def download_specification(
    call: Call, specification: Named, version: Version = ""
) -> Response:
    """The file that was uploaded, in UTF-8."""
    document = await specifications.document_of(call.tenant, loaded(call, specification, version))
    return Response(document, headers=INERT, media_type="application/xml")


@api.get("/specifications/{specification}/drawing", **media("image/svg+xml"))
async def draw_specification(
    call: Call,
    specification: Named,
    version: Version = "",
    net: Annotated[str, Query(description="The root net, by default.")] = "",
) -> Response:
    router, tenant = call.router, call.tenant
    model = await tenant.model(loaded(call, specification, version).id)
    drawing = await router.sandbox.run(
        draw_net, model, net or model.root.id, tenant=tenant.id, seconds=_DRAW_SECONDS
    )
    return Response(drawing, headers=INERT, media_type="image/svg+xml")


@api.get("/specifications/{specification}/schema")
async def get_case_schema(call: Call, specification: Named, version: Version = "") -> Schemas:
    """What a launch takes, and what a completed case gives."""
    model = await call.tenant.model(loaded(call, specification, version).id)
    return _schemas(model, model.root)


@api.get("/specifications/{specification}/tasks/{task}/schema")
async def get_task_schema(
    call: Call,
    specification: Named,
    task: str,
    version: Version = "",
    net: Annotated[str, Query(description="Where several nets have such a task.")] = "",
) -> Schemas:
    """What the task's work items show, and what completes them."""
    model = await call.tenant.model(loaded(call, specification, version).id)
    for one in (model.root, *model.nets.values()):
        if task in one.tasks and net in ("", one.id):
            return _schemas(model, model.parameters_of(one.tasks[task]))
    raise Refusal(Cause.NOT_FOUND, f"{model.uri} has no task {task}.")


def _schemas(model: language.Specification, declared: language.Decomposition) -> Schemas:
    return {
        "input": json_schema(model, declared.inputs),
        "output": json_schema(model, declared.outputs),
    }
