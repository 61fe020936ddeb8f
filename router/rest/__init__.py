"""The JSON API: a thin face on `router.operations`. `routing` says how to write a route."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import APIRouter, FastAPI
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from router.operations.api_keys import Keyring
from router.rest import (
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
    references,
    relatives,
    specifications,
    webhooks,
    xes,
)
from router.rest.idempotency import delete_expired_keys
from router.rest.problems import problem, problem_response
from router.rest.reference import describe
from router.rest.request_ids import REQUEST_ID, log_request_ids
from router.rest.routing import TenantRoute
from router.router import Courier
from store.destinations import Kind

COURIERS: dict[object, Courier] = {Kind.WEBHOOK: webhooks.deliver}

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
    relatives,
    analyses,
    references,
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
