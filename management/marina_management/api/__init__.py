"""The management API: serves the operations of `marina.schemas.management`, under /api/v1."""

from fastapi import FastAPI
from starlette.routing import Route

from marina.web.openapi import describe
from marina.web.problems import answer_with_problems
from marina.web.routes import RouteTable
from marina_management.api import fleet, monitoring, reference_models, sso, tenants, transfers
from marina_management.api.authentication import TokenAuthentication
from marina_management.api.routing import ManagementApi

_MODULES = (tenants, transfers, fleet, monitoring, reference_models, sso)
ROUTES = RouteTable(route for module in _MODULES for route in module.api.routes)


def install(app: FastAPI) -> None:
    app.router.routes.append(Route("/api/{rest:path}", ManagementApi(ROUTES)))
    app.add_middleware(TokenAuthentication, management=app.state.management)
    answer_with_problems(app)
    describe(app, ROUTES.routes, (401, 404, 409, 422, 503))
