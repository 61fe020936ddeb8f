"""The management API, under /api/v1."""

from fastapi import Depends, FastAPI, Request

from marina.web.json_encoding import decode
from marina.web.openapi import describe
from marina.web.problems import answer_with_problems, documented
from marina_management.api import fleet, monitoring, reference_models, tenants, transfers
from marina_management.api.authentication import TokenAuthentication
from marina_router.rest.queries import check_query


async def _refuse_what_would_be_dropped(request: Request) -> None:
    """Unknown or repeated parameters, and repeated keys in the body."""
    route = request.scope["route"]
    check_query(route, request)
    if route.body_field and (body := await request.body()):
        decode(body)


def install(app: FastAPI) -> None:
    checks = [Depends(_refuse_what_would_be_dropped)]
    for module in (tenants, transfers, fleet, monitoring, reference_models):
        responses = documented(401, 404, 409, 422, 503)
        app.include_router(
            module.routes, prefix="/api/v1", responses=responses, dependencies=checks
        )
    app.add_middleware(TokenAuthentication, management=app.state.management)
    answer_with_problems(app)
    describe(app)
