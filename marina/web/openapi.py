"""Makes the OpenAPI document of routes, and interactive docs that load nothing from elsewhere."""

from collections.abc import Iterable, Sequence
from functools import cache
from http import HTTPStatus
from typing import Any

import msgspec
from fastapi import FastAPI
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

from marina.schemas.errors import Problem
from marina.schemas.operations import BINARY, NOTHING, PREFIX, AnyOperation
from marina.web.problems import MEDIA_TYPE
from marina.web.routes import Route

Json = dict[str, Any]

_ASSETS = "/docs/assets"
_COMPONENTS = "#/components/schemas/"
_FILE = {"schema": {"type": "string"}}


def describe(
    app: FastAPI,
    routes: Sequence[Route],
    failures: Iterable[int],
    write_headers: Sequence[Json] = (),
) -> None:
    """Serves the routes' document at /openapi.json and /docs. `failures` are their statuses."""

    @cache
    def document() -> Json:
        kinds = [Problem, *(kind for route in routes for kind in _types_of(route.operation))]
        found, components = msgspec.json.schema_components(
            kinds, ref_template=_COMPONENTS + "{name}"
        )
        schemas = dict(zip(kinds, found, strict=True))
        # A request's own schema is spread over the parameters and the body.
        for route in routes:
            for request in filter(None, (route.operation.request, route.operation.paging)):
                if reference := schemas[request].get("$ref"):
                    schemas[request] = components.pop(reference.removeprefix(_COMPONENTS))
        problem = {MEDIA_TYPE: {"schema": schemas[Problem]}}
        paths: dict[str, Json] = {}
        for route in routes:
            entry = _describe_route(route, schemas)
            entry["parameters"] += write_headers if route.operation.writes else ()
            for status in map(HTTPStatus, failures):
                entry["responses"][str(status.value)] = {
                    "description": status.phrase,
                    "content": problem,
                }
            paths.setdefault(PREFIX + route.operation.path, {})[route.operation.method.lower()] = (
                entry
            )
        bearer = {"bearer": {"type": "http", "scheme": "bearer"}}
        return {
            "openapi": "3.1.0",
            "info": {"title": app.title, "version": app.version, "description": app.description},
            "paths": paths,
            "components": {"schemas": components, "securitySchemes": bearer},
            "security": [{"bearer": []}],
        }

    async def page() -> HTMLResponse:
        return get_swagger_ui_html(
            openapi_url="/openapi.json",
            title=app.title,
            swagger_js_url=f"{_ASSETS}/swagger-ui-bundle.js",
            swagger_css_url=f"{_ASSETS}/swagger-ui.css",
            swagger_favicon_url=f"{_ASSETS}/favicon-32x32.png",
            swagger_ui_parameters={"validatorUrl": None, "defaultModelsExpandDepth": 0},
        )

    app.openapi = document  # type: ignore[method-assign]
    app.add_api_route("/docs", page, include_in_schema=False)
    app.mount(_ASSETS, StaticFiles(packages=[("fastapi_swagger", "resources")]))


def _types_of(operation: AnyOperation) -> list[Any]:
    return [kind for kind in (operation.request, operation.paging, operation.reply) if kind]


def _describe_route(route: Route, schemas: dict[Any, Json]) -> Json:
    operation, name = route.operation, route.handler.__name__
    members = schemas[operation.request]["properties"]
    required = schemas[operation.request]["required"]
    parameters = [_parameter(one, "path", members[one], True) for one in operation.in_path]
    parameters += [
        _parameter(one, "query", members[one], one in required) for one in operation.in_query
    ]
    parameters += [_parameter(one, "header", members[one], False) for one in operation.in_headers]
    if operation.paging:
        paging = schemas[operation.paging]["properties"]
        parameters += [_parameter(one, "query", schema, False) for one, schema in paging.items()]
    success: Json = {"description": HTTPStatus(operation.status).phrase}
    if operation.media_type:
        success["content"] = {operation.media_type: _FILE}
    elif operation.reply is not NOTHING:
        success["content"] = {"application/json": {"schema": schemas[operation.reply]}}
    entry = {
        "operationId": name,
        "summary": name.replace("_", " ").capitalize(),
        "description": operation.description,
        "tags": [route.tag],
        "parameters": parameters,
        "responses": {str(operation.status): success},
    }
    if operation.takes_file:  # of this type, so that the interactive docs offer to choose a file
        entry["requestBody"] = {"required": "file" in required, "content": {BINARY: _FILE}}
    elif operation.in_body:
        body = {
            "type": "object",
            "properties": {one: members[one] for one in operation.in_body},
            "required": [one for one in operation.in_body if one in required],
            "additionalProperties": False,
        }
        content = {"application/json": {"schema": body}}
        entry["requestBody"] = {"required": bool(body["required"]), "content": content}
    return entry


def _parameter(name: str, place: str, schema: Json, required: bool) -> Json:
    described = {"description": schema["description"]} if "description" in schema else {}
    return {"name": name, "in": place, "required": required, "schema": schema, **described}
