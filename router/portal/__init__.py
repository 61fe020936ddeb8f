"""The portal at /portal/{tenant}: a thin face on `router.operations`.

A module of pages has `routes` and is listed in `_MODULES`. `menus` says how it gets a tab.
"""

from fastapi import FastAPI
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from router.operations.offering import courier
from router.portal import (
    analyses,
    case,
    cases,
    checkouts,
    items,
    launching,
    login,
    models,
    people,
    references,
    settings,
    units,
    worklists,
)
from router.portal.visits import SITE
from router.router import Courier
from store.destinations import WORKLIST

COURIERS: dict[object, Courier] = {WORKLIST: courier}

_MODULES = (
    login,
    worklists,
    items,
    launching,
    cases,
    case,
    models,
    units,
    people,
    settings,
    analyses,
    references,
    checkouts,
)


def install(app: FastAPI) -> None:
    portal = SITE.application()
    portal.state.router = app.state.router
    for module in _MODULES:
        portal.include_router(module.routes)
    app.router.routes.append(Route("/portal/{tenant}", _StartPage(portal)))
    app.mount("/portal/{tenant}", portal)


class _StartPage:
    """Serves the address without its last slash, which a mount would only redirect."""

    def __init__(self, portal: ASGIApp) -> None:
        self._portal = portal

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        await self._portal({**scope, "root_path": path, "path": f"{path}/"}, receive, send)
