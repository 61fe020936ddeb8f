"""All that a step may know about the world outside its case."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar, TypeVarTuple

from marina.core.calendars import UTC_CALENDAR, Calendar
from marina.core.completion import CompletionCheck
from marina.core.model import Gateway, Specification, Task

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")


class Offload(Protocol):
    """Calls a module-level pure function whose cost a tenant controls, and returns its result.

    A server runs it in the sandbox, so arguments and result must pickle. It raises the function's
    own `Refusal`, or one with `Cause.LIMIT`. Any other exception abandons the step, which may then
    be done again from the start.
    """

    def __call__(self, function: Callable[[*Arguments], Result], *args: *Arguments) -> Result: ...


@dataclass(frozen=True, slots=True)
class InZone(Generic[*Arguments, Result]):
    """A function for a process whose Saxon has this implicit timezone, in milliseconds from UTC.

    Saxon reads it once in a process, so the sandbox chooses a helper by it. Called directly, the
    function gets the zone that its process has.
    """

    function: Callable[[*Arguments], Result]
    offset: int

    def __call__(self, *args: *Arguments) -> Result:
        return self.function(*args)


def in_process(function: Callable[[*Arguments], Result], *args: *Arguments) -> Result:
    """The `Offload` of code that already runs in the sandbox."""
    return function(*args)


class Chooser(Protocol):
    """Makes the choices that data or the kernel's order otherwise would, to replay a run.

    `path` names a net instance.

    With a chooser no query runs, no data is checked and no timer is set.
    """

    def silent(self, enabled: Sequence[tuple[str, Task]]) -> int:
        """Which of the enabled empty and composite tasks, each with its path, fires next."""

    def join(self, path: str, task: Task, options: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
        """From which conditions to take a token. Asked only where there are several options."""

    def split(self, path: str, task: Task) -> tuple[str, ...]:
        """Which conditions get a token. Asked at XOR- and OR-splits with several flows."""

    def instances(self, path: str, task: Task) -> tuple[int, int]:
        """How many instances a multiple-instance task gets, and its threshold."""


class Automation(Protocol):
    """Whatever runs a tenant's codelets. Without one, automated items wait like any other."""

    @property
    def cores(self) -> int: ...

    def runs(self, gateway: Gateway) -> bool: ...

    def seconds(self, spec: Specification, net: str) -> Mapping[str, float]:
        """How long the net's tasks have lately taken."""


def _no_pause() -> None:
    pass


@dataclass(slots=True)
class StepContext:
    now: int  # milliseconds since 1970, as are all times
    offload: Offload = in_process
    # Long steps call this every few milliseconds, so that an engine can serve other cases.
    pause: Callable[[], None] = _no_pause
    chooser: Chooser | None = None  # for replaying what an analysis has found
    automation: Automation | None = None
    calendar: Calendar = UTC_CALENDAR  # the tenant's
    # Whether the built-in worklist offers a task's items. A step then makes the offers that it can.
    is_offered: Callable[[Specification, Task], bool] | None = None
    no_loops: str = ""  # if codelets and timers may not go on in loops, the reason
    target: Specification | None = None  # the version that a `Migrate` names
    check_completion: CompletionCheck | None = None  # for a migration or a repair
