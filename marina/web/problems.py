"""Errors as RFC 9457 problems, for the JSON API and the management API alike."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from msgspec.structs import replace
from starlette.exceptions import HTTPException

from marina.core.refusals import Cause, Fault, Refusal
from marina.schemas.errors import PROBLEM_TYPE, FieldError, Problem
from marina.web.json_encoding import encode
from marina.web.statuses import STATUSES

MEDIA_TYPE = "application/problem+json"
_HEADERS = {
    Cause.UNAUTHENTICATED: {"WWW-Authenticate": "Bearer"},
    Cause.RATE: {"Retry-After": "1"},
    Cause.UNAVAILABLE: {"Retry-After": "1"},
}


class PointedRefusal(Refusal):
    """A refusal whose faults have been traced to their places in the request."""

    def __init__(self, cause: Cause, message: str, errors: list[FieldError]) -> None:
        super().__init__(cause, message)
        self.errors = errors


def refusal_at(member: str, message: str, cause: Cause = Cause.INVALID) -> Refusal:
    """Makes a refusal of a member of the body, such as `url`."""
    return PointedRefusal(cause, message, [FieldError(message, pointer=f"#/{member}")])


def refusal_of_parameter(name: str, message: str, cause: Cause = Cause.INVALID) -> Refusal:
    return PointedRefusal(cause, message, [FieldError(message, parameter=name)])


@contextmanager
def pointing_into(member: str, skip: int = 0) -> Iterator[None]:
    """Points faults in case data at `member` of the body, which lacks `skip` outer levels."""
    try:
        yield
    except Refusal as refusal:
        if not refusal.faults:
            raise
        errors = [
            _error(fault, f"#/{member}" + json_pointer(list(_steps(fault.field))[skip:]))
            for fault in refusal.faults
        ]
        raise PointedRefusal(refusal.cause, refusal.message, errors) from None


def _steps(field: str) -> Iterable[str | int]:
    """Splits a path such as `lines/line[2]/price`, which counts from 1 where JSON has 0."""
    for step in filter(None, field.split("/")):
        name, _, position = step.removesuffix("]").rpartition("[")
        numbered = name and position.isascii() and position.isdigit()
        yield from (name, int(position) - 1) if numbered else (step,)


def json_pointer(steps: Iterable[str | int]) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in steps)


def _error(fault: Fault, pointer: str = "") -> FieldError:
    return FieldError(fault.message, pointer, field=fault.field, line=fault.line)


def problem(status: int, kind: str, detail: str, request_id: str = "") -> Problem:
    return Problem(PROBLEM_TYPE + kind, HTTPStatus(status).phrase, status, detail, [], request_id)


def problem_of(refusal: Refusal, request_id: str = "") -> Problem:
    errors = refusal.errors if isinstance(refusal, PointedRefusal) else map(_error, refusal.faults)
    described = problem(STATUSES[refusal.cause], refusal.cause, refusal.message, request_id)
    return replace(described, errors=list(errors))


def problem_response(described: Problem, headers: Mapping[str, str] | None = None) -> Response:
    return Response(encode(described), described.status, headers, MEDIA_TYPE)


def refusal_response(refusal: Refusal, request_id: str = "") -> Response:
    return problem_response(problem_of(refusal, request_id), _HEADERS.get(refusal.cause))


def answer_with_problems(app: FastAPI) -> None:
    """Makes an app answer all refusals and HTTP errors as problems."""

    async def answer(_: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            kind = HTTPStatus(error.status_code).phrase.lower().replace(" ", "-")
            return problem_response(problem(error.status_code, kind, error.detail), error.headers)
        assert isinstance(error, Refusal)
        return refusal_response(error)

    for kind in (Refusal, HTTPException):
        app.add_exception_handler(kind, answer)
