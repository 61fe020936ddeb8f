"""The management API, under /api/v1."""

from fastapi import Depends, FastAPI, Request

from management.api import fleet, references, tenants, transfers, trouble
from management.api.gate import Gate
from router.rest.encoding import decode
from router.rest.problems import answer_with_problems, documented
from router.rest.queries import check_query
from router.rest.reference import describe


async def _refuse_what_would_be_dropped(request: Request) -> None:
    """Unknown or repeated parameters, and repeated keys in the body."""
    route = request.scope["route"]
    check_query(route, request)
    if route.body_field and (body := await request.body()):
        decode(body)


def install(app: FastAPI) -> None:
    checks = [Depends(_refuse_what_would_be_dropped)]
    for module in (tenants, transfers, fleet, trouble, references):
        responses = documented(401, 404, 409, 422, 503)
        app.include_router(
            module.routes, prefix="/api/v1", responses=responses, dependencies=checks
        )
    app.add_middleware(Gate, office=app.state.office)
    answer_with_problems(app)
    describe(app)
