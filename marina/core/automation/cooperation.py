"""The rules of Chain, Nest and Meet that hold both on a server and in memory."""

from collections.abc import Mapping, Sequence

from marina.core.automation.codelets import Settings
from marina.core.documents import join_values, split_values
from marina.core.model import Gateway, Specification, Values
from marina.core.refusals import Cause, Refusal

DEPTH = 100  # of a chain of cases that launch each other, by default
MOST_CASES = 100_000  # that one case may lead to
_MOST_PARTIES = 100
_SETTINGS = frozenset({"specification", "version", "reference", "timeout", "queue", "depth"})


def launch_data(child: Specification, inputs: Mapping[str, str]) -> str:
    """The task's inputs, without the settings that the new case does not declare."""
    given = {n: v for n, v in inputs.items() if n in child.root.inputs or n not in _SETTINGS}
    return join_values("data", given)


def meeting_of(gateway: Gateway, data: str | None) -> tuple[str, str, int]:
    """The point, the key and the number of parties, on which all who meet must agree."""
    settings = Settings(gateway, data)
    parties, key = settings.count("parties", 2, 2, _MOST_PARTIES), settings.text("key", "")
    if not key and "key" in gateway.inputs:  # it would meet any other that lacks one
        raise Refusal(Cause.INVALID, "Its input key is empty.")
    return settings.text("point"), key, parties


def values_from(partners: Sequence[tuple[int, str]]) -> Values:
    """Merges the inputs that other cases bring. Of several with one name, the first counts."""
    values: Values = {}
    for _, data in reversed(partners):
        values |= split_values(data)[1]
    numbers = ",".join(str(number) for number, _ in partners)
    return values | {"met": "<met>true</met>", "partners": f"<partners>{numbers}</partners>"}


def nobody_came(settings: Settings) -> str:
    point, seconds = settings.text("point"), settings.text("timeout")
    return f'The other parties did not come to "{point}" in {seconds} s.'
