"""The portal at /portal/{tenant}: a thin face on `marina_router.services`.

A module of pages has `routes` and is listed in `_MODULES`. `menus` says how it gets a tab.
"""

from fastapi import FastAPI
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from marina_router.portal import (
    absences,
    analyses,
    api_keys,
    audit,
    bulk,
    calendar,
    case,
    case_changes,
    cases,
    checkouts,
    configuring,
    editor,
    erasures,
    items,
    launching,
    login,
    mail,
    messages,
    models,
    notes,
    people,
    people_import,
    phone,
    piles,
    public_form,
    reports,
    rights,
    secrets,
    settings,
    sso,
    units,
    work_actions,
    worklists,
)
from marina_router.portal.auditing import Auditing
from marina_router.portal.request_context import SITE
from marina_router.routing.memory import count_body
from marina_router.routing.router import Router

_MODULES = (
    login,
    sso,
    mail,
    public_form,
    worklists,
    work_actions,
    absences,
    notes,
    items,
    piles,
    launching,
    cases,
    bulk,
    erasures,
    messages,
    case,
    case_changes,
    models,
    units,
    rights,
    people_import,
    people,
    settings,
    api_keys,
    calendar,
    secrets,
    audit,
    analyses,
    configuring,
    reports,
    editor,
    checkouts,
    phone,
)


def install(app: FastAPI) -> None:
    portal = SITE.application()
    portal.state.router = app.state.router
    for module in _MODULES:
        portal.include_router(module.routes)
    counted = _CountingBodies(Auditing(portal), app.state.router)
    app.router.routes.append(Route("/portal/{tenant}", _StartPage(counted)))
    app.mount("/portal/{tenant}", counted)


class _CountingBodies:
    """Counts a form against the share of the tenant in the path, before anyone reads it."""

    def __init__(self, portal: ASGIApp, router: Router) -> None:
        self._portal = portal
        self._router = router

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def counted() -> Message:
            message = await receive()
            if size := len(message.get("body", b"")):
                tenant = await self._router.tenant(scope["path_params"]["tenant"])
                await count_body(tenant.traffic.shares, size)
            return message

        await self._portal(scope, counted, send)


class _StartPage:
    """Serves the address without its last slash, which a mount would only redirect."""

    def __init__(self, portal: ASGIApp) -> None:
        self._portal = portal

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        await self._portal({**scope, "root_path": path, "path": f"{path}/"}, receive, send)
