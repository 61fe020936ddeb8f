"""The admin port: the management API, metrics and the dashboard."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI
from fastapi.responses import PlainTextResponse

from management import api
from management.office import Office
from management.parameters import TheOffice
from management.settings import ManagementSettings
from store.database import DatabaseUnavailable
from store.fleet import read_placement


def create_app(settings: ManagementSettings) -> FastAPI:
    """The database must have been migrated."""
    app = FastAPI(title="Marina management", lifespan=_running, docs_url=None, redoc_url=None)
    app.state.office, app.state.face = Office(settings), "API"
    app.add_api_route("/healthz", _health, include_in_schema=False)
    api.install(app)
    return app


async def _health(office: TheOffice) -> PlainTextResponse:
    try:
        await office.database.read(read_placement)
    except DatabaseUnavailable:
        return PlainTextResponse("waiting for the database", 503)
    return PlainTextResponse("ok")


@asynccontextmanager
async def _running(app: FastAPI) -> AsyncIterator[None]:
    office: Office = app.state.office
    try:
        yield
    finally:
        await office.database.close()
