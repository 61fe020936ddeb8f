"""All that a step may know about the world outside its case."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar, TypeVarTuple

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")


class Offload(Protocol):
    """Calls a module-level pure function whose cost a tenant controls, and returns its result.

    A server runs it in the sandbox, so arguments and result must pickle. It raises the function's
    own `Refusal`, or one with `Cause.LIMIT`. Any other exception abandons the step, which may then
    be done again from the start.
    """

    def __call__(self, function: Callable[[*Arguments], Result], *args: *Arguments) -> Result: ...


def in_process(function: Callable[[*Arguments], Result], *args: *Arguments) -> Result:
    """The `Offload` of code that already runs in the sandbox."""
    return function(*args)


def _carry_on() -> None:
    pass


@dataclass(slots=True)
class World:
    now: int  # milliseconds since 1970, as are all times
    offload: Offload = in_process
    # Long steps call this every few milliseconds, so that an engine can serve other cases.
    pause: Callable[[], None] = _carry_on
