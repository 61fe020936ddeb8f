"""What a browser finds at the tenant port itself. It names no tenant."""

from fastapi import FastAPI, Request, Response
from starlette.routing import Route

from marina.core.refusals import Cause, Refusal
from marina.web.pages import Site
from marina.web.statuses import STATUSES

_SITE = Site("marina_front", frame=lambda _: {})
_PAGES = ("/", "/portal", "/portal/")
_UNKNOWN = "No organisation has this name. Check the spelling, or ask your administrator."


async def _front_page(request: Request, tenant: str = "") -> Response:
    if not (name := "-".join(tenant.lower().split())):
        return _SITE.page(request, "front.html", typed="", error="")
    try:
        await request.app.state.router.tenant(name)
    except Refusal as refusal:
        error = _UNKNOWN if refusal.cause is Cause.NOT_FOUND else refusal.message
        return _SITE.page(request, "front.html", STATUSES[refusal.cause], typed=tenant, error=error)
    return _SITE.redirect(request, f"/portal/{name}")


def install(app: FastAPI) -> None:
    site = _SITE.application()
    site.state.router = app.state.router
    for path in _PAGES:
        site.add_api_route(path, _front_page)
    for path in (*_PAGES, "/static/{name}"):
        app.router.routes.append(Route(path, site, include_in_schema=False))
