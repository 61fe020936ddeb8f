"""The admin port: the management API, metrics and the dashboard."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI
from fastapi.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send

from marina.runtime.background import BackgroundTasks
from marina.store.database import DISK_FULL, DatabaseUnavailable, DiskFull
from marina.store.fleet import ENGINE_LEASE_MS, list_engines
from marina.store.tenants import next_revision
from marina.web.telemetry import NO_TELEMETRY
from marina_management import api
from marina_management.api.authentication import GUARDED
from marina_management.context import ManagementContext
from marina_management.dashboard import create_dashboard
from marina_management.housekeeping import repeat, run_housekeeping
from marina_management.metrics import serve_metrics
from marina_management.parameters import Management
from marina_management.settings import ManagementSettings
from marina_management.trends import SAMPLE_SECONDS, Trends


def create_app(settings: ManagementSettings) -> FastAPI:
    """Builds the admin port's app. The database must have been migrated."""
    app = FastAPI(
        title="Marina management",
        lifespan=_running,
        docs_url=None,
        redoc_url=None,
        telemetry=NO_TELEMETRY,
    )
    app.state.management, app.state.face = ManagementContext(settings), "API"
    app.add_api_route("/healthz", _health, include_in_schema=False)
    app.state.trends = Trends()
    app.add_api_route("/metrics", serve_metrics, include_in_schema=False)
    api.install(app)
    dashboard = create_dashboard(app.state.management, app.state.trends)

    async def otherwise(scope: Scope, receive: Receive, send: Send) -> None:
        """Passes unknown paths to the dashboard. Unlike a mount, it leaves the API its 404s."""
        answer = app.router.not_found if scope["path"].startswith(GUARDED) else dashboard
        await answer(scope, receive, send)

    app.router.default = otherwise
    return app


async def _health(management: Management) -> PlainTextResponse:
    try:
        engines = await management.database.read(list_engines)
        if any(one.disk_full for one in engines):
            raise DiskFull
        if any(one.silent_ms > ENGINE_LEASE_MS and one.epoch for one in engines):
            await management.database.write(next_revision)  # on a full disk they cannot say so
    except DiskFull:
        return PlainTextResponse(DISK_FULL, 503)
    except DatabaseUnavailable:
        return PlainTextResponse("waiting for the database", 503)
    return PlainTextResponse("ok")


@asynccontextmanager
async def _running(app: FastAPI) -> AsyncIterator[None]:
    management: ManagementContext = app.state.management
    background = BackgroundTasks()
    background.start(run_housekeeping(management))
    background.start(repeat(SAMPLE_SECONDS, lambda: app.state.trends.sample(management.database)))
    try:
        yield
    finally:
        await background.cancel()
        await management.database.close()
