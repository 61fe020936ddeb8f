"""Why a call failed."""

from collections.abc import Sequence

from msgspec import Struct


class FieldError(Struct, frozen=True, omit_defaults=True):
    detail: str
    field: str = ""  # a variable's path, such as applicant/born
    pointer: str = ""  # into the request's body
    parameter: str = ""
    line: int = 0  # in an uploaded file


class MarinaError(Exception):
    """`status` is 0 if no answer came. `request_id` finds the call in the operator's log."""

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


PASSING = (Unavailable, RateLimited)
_BY_KIND = {error.kind: error for error in MarinaError.__subclasses__()}


class Problem(Struct, frozen=True, omit_defaults=True):
    """An error as RFC 9457 describes it."""

    type: str
    status: int
    detail: str
    errors: list[FieldError] = []
    request_id: str = ""

    def error(self) -> MarinaError:
        kind = _BY_KIND.get(self.type.rpartition(":")[2], MarinaError)
        return kind(self.detail, self.status, self.errors, self.request_id)
