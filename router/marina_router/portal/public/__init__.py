"""The pages for the public at /public/{tenant}. They have no login, and limits of their own."""

from fastapi import FastAPI

from marina_router.portal.public.limits import PublicLimits
from marina_router.portal.public.pages import SITE, routes


def install(app: FastAPI) -> None:
    public = SITE.application()
    public.state.router = app.state.router
    public.include_router(routes)
    app.mount("/public/{tenant}", PublicLimits(public, app.state.router))
