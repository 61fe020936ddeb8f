"""Why something was not done. A refused command changes nothing."""

from enum import StrEnum

import msgspec


class Cause(StrEnum):
    NOT_FOUND = "not-found"
    INVALID = "invalid"  # the input is wrong
    CONFLICT = "conflict"  # the input is fine, but not in this state
    FORBIDDEN = "forbidden"  # not for this actor
    UNAUTHENTICATED = "unauthenticated"
    LIMIT = "limit"  # too large, too deep or too slow
    QUOTA = "quota"
    RATE = "rate"
    UNAVAILABLE = "unavailable"  # worth trying again


class Fault(msgspec.Struct, frozen=True, omit_defaults=True):
    """One thing that is wrong, and where: a path such as `applicant/born`, or an element."""

    message: str
    field: str = ""
    line: int = 0


class Refusal(Exception):
    """A command or input is refused.

    The message says what was expected, what was found and what to do.
    """

    def __init__(self, cause: Cause, message: str, faults: tuple[Fault, ...] = ()) -> None:
        super().__init__(cause, message, faults)
        self.cause = cause
        self.message = message
        self.faults = faults

    def __str__(self) -> str:
        return self.message


def invalid_input(message: str, field: str = "", line: int = 0) -> Refusal:
    """Refuses an input that has one fault, and says where that is."""
    return Refusal(Cause.INVALID, message, (Fault(message, field, line),))


def no_such_case(number: object) -> Refusal:
    """The one refusal for a case that never existed, is gone or is another tenant's."""
    return Refusal(Cause.NOT_FOUND, f"There is no case {number}.")
