"""What a browser finds at the tenant port itself. It names no tenant."""

from urllib.parse import quote

from fastapi import FastAPI, Request, Response
from starlette.routing import Route

from marina.web.pages import Site

_SITE = Site("marina_front", frame=lambda _: {})
_PAGES = ("/", "/portal", "/portal/")


async def _front_page(request: Request, tenant: str = "") -> Response:
    if name := tenant.strip().lower():
        return _SITE.redirect(request, f"/portal/{quote(name, safe='')}")
    return _SITE.page(request, "front.html")


def install(app: FastAPI) -> None:
    site = _SITE.application()
    for path in _PAGES:
        site.add_api_route(path, _front_page)
    for path in (*_PAGES, "/static/{name}"):
        app.router.routes.append(Route(path, site, include_in_schema=False))
