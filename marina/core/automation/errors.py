"""Business errors: their names, and the attributes by which a task catches them."""

from marina.core.limits import MESSAGE_NAME_CHARACTERS
from marina.core.model import Decomposition, Specification, Task
from marina.core.refusals import Cause, Refusal

ERROR_VARIABLES = ("errorVariable", "errorMessageVariable")
_MESSAGE_LENGTH = 2000


def checked_error(error: str, message: str) -> tuple[str, str]:
    """Returns the name without spaces around it, and as much of the message as is kept."""
    error = error.strip()
    if not 0 < len(error) <= MESSAGE_NAME_CHARACTERS or "," in error or not error.isprintable():
        raise Refusal(
            Cause.INVALID,
            f"An error's name is one line of 1 to {MESSAGE_NAME_CHARACTERS} characters,"
            " without a comma.",
        )
    return error, message.replace("\0", "")[:_MESSAGE_LENGTH]


def caught_errors(decomposition: Decomposition) -> list[str]:
    names = (name.strip() for name in decomposition.attributes.get("catches", "").split(","))
    return [name for name in names if name]


def catchable_errors(spec: Specification, task: Task) -> list[str]:
    """Lists what the task catches, and the composite tasks that it may run under."""
    nets = [task.net]
    for name in nets:  # grows as it is read
        callers = (one for net in spec.nets.values() for one in net.tasks.values())
        nets += {one.net for one in callers if one.decomposition == name} - set(nets)
    above = (spec.nets[name] for name in nets if name != spec.root.id)
    return sorted({e for one in (spec.parameters_of(task), *above) for e in caught_errors(one)})


def catches(decomposition: Decomposition, error: str) -> bool:
    return not {error, "*"}.isdisjoint(caught_errors(decomposition))


def error_variables(decomposition: Decomposition) -> dict[str, str]:
    """Returns the net variables that get a caught error's name and message, by attribute."""
    named = {role: decomposition.attributes.get(role, "").strip() for role in ERROR_VARIABLES}
    return {role: name for role, name in named.items() if name}
