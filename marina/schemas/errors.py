"""Why a call, or one entry of a batch, failed: as JSON, and as the client's exceptions."""

from collections.abc import Sequence
from typing import Annotated

from marina.schemas.fields import Record, doc

PROBLEM_TYPE = "urn:marina:problem:"


class FieldError(Record, frozen=True):
    detail: str
    pointer: Annotated[str, doc("A JSON Pointer into the body.")] = ""
    parameter: Annotated[str, doc("In the path, query or headers.")] = ""
    field: Annotated[str, doc("A variable's path, such as applicant/born, or an element.")] = ""
    line: Annotated[int, doc("In the uploaded file.")] = 0


class MarinaError(Exception):
    """A failed call. `status` is 0 if no answer came; `request_id` is in the operator's log."""

    kind = "internal"
    retry_after = 0.0  # the seconds that the answer has asked to wait

    def __init__(
        self, detail: str, status: int = 0, errors: Sequence[FieldError] = (), request_id: str = ""
    ) -> None:
        super().__init__(detail)
        self.detail = detail
        self.status = status
        self.errors = list(errors)
        self.request_id = request_id


class Invalid(MarinaError):
    """The input is wrong, and `errors` says where."""

    kind = "invalid"


class NotFound(MarinaError):
    kind = "not-found"


class Conflict(MarinaError):
    """The input is fine, but not in this state."""

    kind = "conflict"


class Unauthenticated(MarinaError):
    kind = "unauthenticated"


class Forbidden(MarinaError):
    kind = "forbidden"


class TooLarge(MarinaError):
    kind = "limit"


class QuotaExceeded(MarinaError):
    kind = "quota"


class RateLimited(MarinaError):
    kind = "rate"


class Unavailable(MarinaError):
    """No attempt got through in time. A write may have taken effect all the same."""

    kind = "unavailable"


TRANSIENT = (Unavailable, RateLimited)
_BY_KIND = {error.kind: error for error in MarinaError.__subclasses__()}


class Problem(Record, frozen=True):
    """Why nothing was done, as RFC 9457 describes."""

    type: Annotated[str, doc("The kind of problem.", PROBLEM_TYPE + "invalid")]
    title: str
    status: int
    detail: str
    errors: list[FieldError] = []
    request_id: str = ""

    def error(self) -> MarinaError:
        kind = _BY_KIND.get(self.type.rpartition(":")[2], MarinaError)
        return kind(self.detail, self.status, self.errors, self.request_id)


class Result(Record, frozen=True):
    """The outcome of one entry in a batch."""

    ok: bool
    id: Annotated[str | None, doc("Of the case that was launched.")] = None
    problem: Annotated[Problem | None, doc("It points into the entry.")] = None
    warnings: Annotated[tuple[str, ...], doc("Of a move to another version.")] = ()

    @property
    def error(self) -> MarinaError | None:
        return self.problem.error() if self.problem else None


class Results(Record, frozen=True):
    results: Annotated[list[Result], doc("In the order of the request.")]
    failed: int


class BusinessError(Exception):
    """Raise it in a worker or a codelet to end the task with an error that the model routes on."""

    def __init__(self, name: str, message: str = "") -> None:
        if not (name.strip() and name.isprintable()):
            raise ValueError("A business error needs a name, of one line.")
        super().__init__(name, message)
        self.name, self.message = name, str(message)
