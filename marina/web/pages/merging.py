"""Lets a save change only what its user changed.

A form carries the values that it was opened with in the field `_seen`. Those, the values that were
sent and the values that are stored now are merged field by field.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
from starlette.datastructures import FormData

from marina.core.refusals import Cause, Fault, Refusal

# By field: a text, a tick, or the list of the boxes that are ticked.
Values = Mapping[str, Any]

_SHOWN_CHARACTERS = 300


@dataclass
class Merge:
    values: dict[str, Any]  # in a conflict, the user's own
    changes: dict[str, Any]  # those of `values` that differ from what is stored
    conflicts: dict[str, Any]  # what is stored, where both have changed a field

    def check(
        self, labels: Mapping[str, str], shown: Callable[[Any], object] = lambda value: value
    ) -> None:
        """Refuses if there are conflicts. The form is then to be shown with `values`."""
        if self.conflicts:
            theirs = self.conflicts.items()
            raise conflict({labels.get(name, name): shown(value) for name, value in theirs})


def merge(seen: Values | None, typed: Values, stored: Values) -> Merge:
    """Merges the typed values into the stored ones, field by field.

    Without `seen`, all that was typed counts. A field that one of them lacks is None.
    """
    seen = stored if seen is None else seen
    values: dict[str, Any] = {}
    conflicts = {}
    for name in {**stored, **typed}:
        before, mine, theirs = seen.get(name), typed.get(name), stored.get(name)
        if isinstance(before, list) and isinstance(mine, list) and isinstance(theirs, list):
            kept = [one for one in theirs if one in mine or one not in before]
            values[name] = kept + [one for one in mine if one not in before and one not in kept]
        else:
            values[name] = theirs if mine == before else mine
            if mine != before and theirs not in (before, mine):
                conflicts[name] = theirs
    changes = {name: value for name, value in values.items() if value != stored.get(name)}
    return Merge(values, changes, conflicts)


def conflict(stored: Mapping[str, object]) -> Refusal:
    """The refusal for a save that clashes with another.

    `stored` has the other's values by label.
    """
    faults = (Fault(f"{label} is now {in_words(value)}.") for label, value in stored.items())
    return Refusal(
        Cause.CONFLICT,
        "This was changed elsewhere while you had it open, so nothing is saved yet. "
        "The form has your values: send it again to keep them.",
        tuple(faults),
    )


def in_words(value: object) -> str:
    if isinstance(value, bool):
        return "ticked" if value else "not ticked"
    text = str(value or "")
    return (
        f"“{text[:_SHOWN_CHARACTERS]}{'…' * (len(text) > _SHOWN_CHARACTERS)}”" if text else "empty"
    )


def seen_in(form: FormData) -> dict[str, Any] | None:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(str(form.get("_seen")), type=dict[str, Any])
    return None
