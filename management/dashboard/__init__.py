"""The operator's dashboard: pages on the same operations as the management API."""

from fastapi import Depends, FastAPI

from management.dashboard import fleet, login, overview, tenants
from management.dashboard.site import site
from management.office import Office
from management.trends import Trends


def create_dashboard(office: Office, trends: Trends) -> FastAPI:
    app = site.application()
    app.state.office, app.state.trends, app.state.face = office, trends, "dashboard"
    app.include_router(login.routes)
    for module in (overview, tenants, fleet):
        app.include_router(module.routes, dependencies=[Depends(login.require_login)])
    return app
