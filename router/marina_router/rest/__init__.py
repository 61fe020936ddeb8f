"""The JSON API: a thin face that serves the operations of `marina.schemas` with the services."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import APIRouter, FastAPI
from starlette.routing import Route

from marina.web.openapi import describe
from marina.web.routes import RouteTable
from marina.web.statuses import STATUSES
from marina_router.rest import (
    analyses,
    api_keys,
    attachments,
    audit,
    bulk,
    calendar,
    case_changes,
    cases,
    checkouts,
    erasures,
    incidents,
    items,
    launches,
    leases,
    messages,
    notes,
    people,
    reference_models,
    reports,
    secrets,
    specifications,
    sso,
    webhooks,
    xes,
)
from marina_router.rest.request_ids import log_request_ids
from marina_router.rest.routing import TenantApi
from marina_router.services import idempotency

_MODULES = (
    specifications,
    launches,
    cases,
    case_changes,
    erasures,
    bulk,
    items,
    leases,
    messages,
    incidents,
    notes,
    xes,
    webhooks,
    secrets,
    api_keys,
    audit,
    people,
    sso,
    calendar,
    attachments,
    analyses,
    reference_models,
    reports,
    checkouts,
)
ROUTES = RouteTable(route for module in _MODULES for route in module.api.routes)

_DESCRIPTION = """\
Upload YAWL specifications, launch cases and do their work.

Press **Authorize** and give a tenant's API key. Errors are RFC 9457 problems. Every write takes an
`Idempotency-Key`. A list goes on where its `next_cursor` says.
"""
_KEY_HEADER = {
    "name": idempotency.HEADER,
    "in": "header",
    "description": "For 24 hours, a repeat of this request gets the first reply and does nothing.",
    "schema": {"type": "string", "minLength": 1, "maxLength": idempotency.KEY_LENGTH},
}


def install(app: FastAPI) -> None:
    app.title, app.version, app.description = "Marina", "1", _DESCRIPTION
    app.router.routes.insert(0, Route("/api/{rest:path}", TenantApi(app.state.router, ROUTES)))
    app.include_router(APIRouter(lifespan=_deleting_expired_keys))
    describe(app, ROUTES.routes, sorted(set(STATUSES.values())), [_KEY_HEADER])
    log_request_ids()


@asynccontextmanager
async def _deleting_expired_keys(app: FastAPI) -> AsyncIterator[None]:
    app.state.router.background.start(idempotency.delete_expired_keys(app.state.router))
    yield
