"""The JSON API: a thin face on `marina_router.services`. `routing` says how to write a route."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import APIRouter, FastAPI
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from marina.store.destinations import Kind
from marina.web.openapi import describe
from marina.web.problems import problem, problem_response
from marina_router.rest import (
    analyses,
    api_keys,
    attachments,
    cases,
    checkouts,
    incidents,
    items,
    launches,
    leases,
    people,
    reference_models,
    related_cases,
    specifications,
    webhooks,
    xes,
)
from marina_router.rest.idempotency import delete_expired_keys
from marina_router.rest.request_ids import REQUEST_ID, log_request_ids
from marina_router.rest.routing import TenantRoute
from marina_router.routing.router import EventSender
from marina_router.services.api_keys import Keyring

EVENT_SENDERS: dict[object, EventSender] = {Kind.WEBHOOK: webhooks.deliver}

_MODULES = (
    specifications,
    launches,
    cases,
    items,
    leases,
    incidents,
    xes,
    webhooks,
    api_keys,
    people,
    attachments,
    related_cases,
    analyses,
    reference_models,
    checkouts,
)
ROUTES: list[TenantRoute] = [route for module in _MODULES for route in module.api.routes]

_DESCRIPTION = """\
Upload YAWL specifications, launch cases and do their work.

Press **Authorize** and give a tenant's API key. Errors are RFC 9457 problems. Every write takes an
`Idempotency-Key`. A list goes on where its `next_cursor` says.
"""


def install(app: FastAPI) -> None:
    app.title, app.version, app.description = "Marina", "1", _DESCRIPTION
    app.state.keyring = Keyring(app.state.router)
    app.router.routes += ROUTES
    app.router.routes.append(Route("/api/{rest:path}", _NoSuchRoute(), include_in_schema=False))
    app.include_router(APIRouter(lifespan=_sweeping))
    describe(app)
    log_request_ids()


@asynccontextmanager
async def _sweeping(app: FastAPI) -> AsyncIterator[None]:
    app.state.router.background.start(delete_expired_keys(app.state.router))
    yield


class _NoSuchRoute:
    """Takes any method, so that the app's own error pages are never seen under /api."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        fitting = [route for route in ROUTES if route.path_regex.match(scope["path"])]
        allowed = ", ".join(sorted({method for one in fitting for method in one.methods or ()}))
        if allowed:
            described = problem(405, "method-not-allowed", f"This path takes {allowed}.")
        else:
            described = problem(404, "not-found", "There is no such path. See /docs.")
        described["request_id"] = os.urandom(8).hex()
        response = problem_response(described, {"Allow": allowed} if allowed else None)
        response.raw_headers.append((REQUEST_ID, described["request_id"].encode()))
        await response(scope, receive, send)
