"""The one rule for a number that a person has typed.

A point or a comma may mark the decimals, and the other, a space or an apostrophe the thousands.
A text that fits both ways with different values, such as `1.250` or `1,500`, is never guessed.
"""

import re

from marina.core.datatypes.shapes import Simple
from marina.core.spreadsheets import number_readings

_NUMBERS = ("integer", "decimal", "float")


def is_number(shape: Simple) -> bool:
    return shape.kind in _NUMBERS and not shape.enumeration


def readings_of(text: str, shape: Simple) -> list[str]:
    """The numbers that the text can be, as XSD writes them. One without decimals comes first."""
    found = set(number_readings(text.strip()).values()) if is_number(shape) else set()
    if shape.kind == "integer":
        found = {re.sub(r"(?<=\d)\.0*$", "", one) for one in found}
    return sorted(found, key=lambda one: ("." in one, -len(one)))


def unambiguous_text(reading: str) -> str:
    """So that it cannot be misread in its turn: `1.250` is "1.25", and `1.234` is "1.2340"."""
    short = reading.rstrip("0").rstrip(".") if re.fullmatch(r"[^eE]*\d\.\d*", reading) else reading
    return short + "0" * (len(set(number_readings(short).values())) > 1)
