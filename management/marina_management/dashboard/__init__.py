"""The operator's dashboard: pages on the same operations as the management API."""

from fastapi import Depends, FastAPI

from marina_management.context import ManagementContext
from marina_management.dashboard import fleet, login, overview, references, tenants
from marina_management.dashboard.site import site
from marina_management.trends import Trends


def create_dashboard(management: ManagementContext, trends: Trends) -> FastAPI:
    app = site.application()
    app.state.management, app.state.trends, app.state.face = management, trends, "dashboard"
    app.include_router(login.routes)
    for module in (overview, tenants, fleet, references):
        app.include_router(module.routes, dependencies=[Depends(login.require_login)])
    return app
