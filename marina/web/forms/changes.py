"""Merges two versions of a variable's fields that began from the same values."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

from marina.web.forms.controls import MEANT
from marina.web.forms.parts import Fields, Slot
from marina.web.pages.merging import Values, merge

_LONGEST_VALUE = 40  # a longer one is known by its digest, or it would travel twice


@dataclass
class Version:
    """The fields of one variable, and the parts that are built from them."""

    fields: Fields
    slot: Slot

    def __post_init__(self) -> None:
        # What each field means. That, unlike its text, is unchanged by a trip through a browser.
        self.values = {key: short(value) for key, _, value in _described(self.slot)}

    def told(self, keys: set[str]) -> dict[str, str]:
        """These fields' values by label, for a message.

        A part that this version lacks shows as removed.
        """
        found = {key: (label, value) for key, label, value in _described(self.slot) if key in keys}
        told = {
            label: _count(value) if key.endswith("#") else value
            for key, (label, value) in found.items()
        }
        return told | ({f"A part of {self.slot.label}": ""} if keys - found.keys() else {})


def merged_fields(seen: Values, mine: Version, theirs: Version) -> tuple[Fields, set[str]]:
    """Their changes to `mine`'s fields, and the keys of the fields that both have changed."""
    merged, fields = merge(seen, mine.values, theirs.values), dict(mine.fields)
    lists = (key for key in theirs.values if key.endswith("#"))
    disputed = {key for key in lists if _is_disputed(key, seen, mine.values, theirs.values)}
    within = tuple(f"{key[:-1]}{step}" for key in disputed for step in "[/#")
    for key, value in merged.values.items():
        if value != mine.values.get(key) and not key.startswith(within):
            for name in (key, key + MEANT):
                fields.pop(name, None)
                fields.update({name: theirs.fields[name]} if name in theirs.fields else {})
    return fields, disputed | {key for key in merged.conflicts if not key.startswith(within)}


def _is_disputed(key: str, seen: Values, mine: Values, theirs: Values) -> bool:
    """Whether they rearranged a list that I changed, so that its rows no longer pair up."""
    if seen.get(key) == theirs[key]:
        return False
    within = tuple(f"{key[:-1]}{step}" for step in "[/#")

    def rows(values: Values) -> dict[str, str]:
        return {name: value for name, value in values.items() if name.startswith(within)}

    before = rows(seen)
    if rows(mine) in (before, rows(theirs)):
        return False
    only_added = all(theirs.get(name) == value for name, value in before.items() if name != key)
    return not only_added or mine.get(key) != seen.get(key)


def _described(slot: Slot) -> Iterator[tuple[str, str, str]]:
    """The key, label and value of each field."""
    yield f"{slot.key}#", slot.label, " ".join(slot.entries)
    for entry in slot.entries.values():
        for control in filter(None, (entry.control, *entry.attributes.values())):
            yield (
                control.key,
                control.label,
                control.value.replace("\r\n", "\n").replace("\r", "\n"),
            )
        if entry.attachment:
            yield f"{entry.key}/id", entry.label, entry.attachment[0]
            yield f"{entry.key}/name", entry.label, entry.attachment[1]
        if entry.chosen is not None:
            yield f"{entry.key}?", entry.label, f"choice {entry.chosen + 1}"
        for inner in entry.slots:
            yield from _described(inner)


def short(value: str) -> str:
    if len(value) <= _LONGEST_VALUE:
        return value
    return hashlib.blake2b(value.encode(), digest_size=16).hexdigest()


def _count(numbers: str) -> str:
    return f"a list of {len(numbers.split())}"
