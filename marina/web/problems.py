"""Errors as RFC 9457 problems, for the JSON API and the management API alike."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from typing import Annotated, Any, NotRequired

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import Field
from starlette.exceptions import HTTPException
from typing_extensions import TypedDict

from marina.core.refusals import Cause, Fault, Refusal
from marina.web.json_encoding import encode
from marina.web.statuses import STATUSES

MEDIA_TYPE = "application/problem+json"
_HEADERS = {
    Cause.UNAUTHENTICATED: {"WWW-Authenticate": "Bearer"},
    Cause.RATE: {"Retry-After": "1"},
    Cause.UNAVAILABLE: {"Retry-After": "1"},
}
_TYPE = "urn:marina:problem:"
_MOST_ERRORS = 50


class FieldError(TypedDict):
    detail: str
    pointer: NotRequired[Annotated[str, Field(description="A JSON Pointer into the body.")]]
    parameter: NotRequired[Annotated[str, Field(description="In the path, query or headers.")]]
    field: NotRequired[Annotated[str, Field(description="A variable's path, or an element.")]]
    line: NotRequired[Annotated[int, Field(description="In the uploaded file.")]]


class Problem(TypedDict):
    """Why nothing was done, as RFC 9457 describes."""

    type: Annotated[str, Field(examples=[_TYPE + Cause.INVALID])]
    title: str
    status: int
    detail: str
    errors: NotRequired[list[FieldError]]
    request_id: NotRequired[str]


class PointedRefusal(Refusal):
    """A refusal whose faults have been traced to their places in the request."""

    def __init__(self, cause: Cause, message: str, errors: list[FieldError]) -> None:
        super().__init__(cause, message)
        self.errors = errors


def refusal_at(member: str, message: str, cause: Cause = Cause.INVALID) -> Refusal:
    """`member` is a path in the body, such as `url`."""
    return PointedRefusal(cause, message, [{"detail": message, "pointer": f"#/{member}"}])


@contextmanager
def pointing_into(member: str, skip: int = 0) -> Iterator[None]:
    """For work on the case data under `member` in the body, which lacks `skip` outer levels."""
    try:
        yield
    except Refusal as refusal:
        if not refusal.faults:
            raise
        errors = [_error(fault) for fault in refusal.faults]
        for error, fault in zip(errors, refusal.faults, strict=True):
            error["pointer"] = f"#/{member}" + _pointer(list(_steps(fault.field))[skip:])
        raise PointedRefusal(refusal.cause, refusal.message, errors) from None


def _steps(field: str) -> Iterable[str | int]:
    """`lines/line[2]/price` counts from 1, and JSON from 0."""
    for step in filter(None, field.split("/")):
        name, _, position = step.removesuffix("]").rpartition("[")
        numbered = name and position.isascii() and position.isdigit()
        yield from (name, int(position) - 1) if numbered else (step,)


def _pointer(steps: Iterable[str | int]) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in steps)


def _error(fault: Fault) -> FieldError:
    error: FieldError = {"detail": fault.message}
    if fault.field:
        error["field"] = fault.field
    if fault.line:
        error["line"] = fault.line
    return error


def refusal_of(invalid: RequestValidationError, members: Sequence[str] = ()) -> Refusal:
    """`members` are those that the body, or else the query, may have."""
    errors: list[FieldError] = []
    for found in invalid.errors()[:_MOST_ERRORS]:
        place, *steps = found["loc"]
        name = ".".join(str(step)[:100] for step in steps) or f"the {place}"
        error: FieldError = {"detail": f"{name}: {found['msg'].removeprefix('Value error, ')}."}
        if found["type"] == "extra_forbidden":
            known = f", only {', '.join(members)}" if members and len(steps) == 1 else ""
            error["detail"] = f"{name} is not known here{known}."
        if place == "body":
            error["pointer"] = "#" + _pointer(steps)
        elif steps:
            error["parameter"] = str(steps[0])
        errors.append(error)
    return PointedRefusal(Cause.INVALID, " ".join(one["detail"] for one in errors[:5]), errors)


def problem(status: int, kind: str, detail: str) -> Problem:
    title = HTTPStatus(status).phrase
    return {"type": _TYPE + kind, "title": title, "status": status, "detail": detail}


def problem_of(refusal: Refusal) -> Problem:
    described = problem(STATUSES[refusal.cause], refusal.cause, refusal.message)
    if isinstance(refusal, PointedRefusal):
        described["errors"] = refusal.errors
    elif refusal.faults:
        described["errors"] = [_error(fault) for fault in refusal.faults]
    return described


def problem_response(described: Problem, headers: Mapping[str, str] | None = None) -> Response:
    return Response(encode(described), described["status"], headers, MEDIA_TYPE)


def refusal_response(refusal: Refusal, request_id: str = "") -> Response:
    described = problem_of(refusal)
    if request_id:
        described["request_id"] = request_id
    return problem_response(described, _HEADERS.get(refusal.cause))


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """For a route's `responses`. `marina.web.openapi.describe` adds the schema itself."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {
        status: {"description": HTTPStatus(status).phrase, "content": content}
        for status in statuses or sorted(set(STATUSES.values()))
    }


def answer_with_problems(app: FastAPI) -> None:
    """For an app, or a mounted one, all of whose errors are to be problems."""

    async def answer(_: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            kind = HTTPStatus(error.status_code).phrase.lower().replace(" ", "-")
            return problem_response(problem(error.status_code, kind, error.detail), error.headers)
        assert isinstance(error, Refusal | RequestValidationError)
        return refusal_response(error if isinstance(error, Refusal) else refusal_of(error))

    for kind in (Refusal, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, answer)
