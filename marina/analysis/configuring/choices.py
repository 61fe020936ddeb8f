"""What a tenant chooses. Whatever it leaves out stays as the reference model has it."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Struct

from marina.core.json_text import parse_json
from marina.core.refusals import Cause, Refusal
from marina.core.spreadsheets import decode

Setting = Literal["allowed", "blocked", "hidden"]
Count = Annotated[int, msgspec.Meta(ge=1, le=2**31 - 1)]


class InstanceChoice(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    minimum: Count | None = None
    maximum: Count | None = None
    threshold: Count | None = None
    static: bool | None = None  # no instance may be added later


class TaskChoice(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A port is named by the elements at the far end of its flows, joined by `+`."""

    join: dict[str, Setting] = {}
    split: dict[str, Literal["allowed", "blocked"]] = {}
    cancellation: Literal["allowed", "blocked"] | None = None
    instances: InstanceChoice = InstanceChoice()


# By the task's id, or by `Net/Task` where several nets have a configurable task with that id.
Choices = dict[str, TaskChoice]


def read_choices(given: bytes | dict[str, Any]) -> Choices:
    """Reads choices from a JSON file, or from its decoded value."""
    plain = parse_json(decode(given)) if isinstance(given, bytes) else given
    if not isinstance(plain, dict):
        raise Refusal(Cause.INVALID, "The choices must be an object, with a member for each task.")
    return {task: _task_choice(task, choice) for task, choice in plain.items()}


def _task_choice(task: str, choice: object) -> TaskChoice:
    try:
        return msgspec.convert(choice, TaskChoice)
    except msgspec.ValidationError as error:
        raise Refusal(
            Cause.INVALID,
            f"The choices for {task!r} are wrong: {error}. Ports can be allowed or blocked,"
            " and those of a join also hidden.",
        ) from None
