"""The management API, under /api/v1."""

from fastapi import FastAPI

from management.api import fleet, references, tenants, transfers, trouble
from management.api.gate import Gate
from router.rest.problems import answer_with_problems, documented
from router.rest.reference import describe


def install(app: FastAPI) -> None:
    for module in (tenants, transfers, fleet, trouble, references):
        responses = documented(401, 404, 409, 422, 503)
        app.include_router(module.routes, prefix="/api/v1", responses=responses)
    app.add_middleware(Gate, office=app.state.office)
    answer_with_problems(app)
    describe(app)
