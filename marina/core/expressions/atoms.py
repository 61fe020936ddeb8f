"""XQuery's atomic values as Python's, with the casts, comparisons and arithmetic between them.

`str`, `bool`, `int` and `float` stand for xs:string, xs:boolean, xs:integer and xs:double. Where
the rule is an error, or is subtle enough that Saxon might differ, these functions decline.
"""

import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta, timezone
from typing import Any, TypeAlias

from marina.core.times import as_datetime

SPACE = " \t\r\n"
# A double holds this many digits exactly, so every way to read or print them agrees.
DIGITS = 15

_PLAIN_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


class NeedsSaxon(Exception):
    """The compiler cannot handle this query, or not on this data, so Saxon must evaluate it."""


class Untyped(str):
    """The value of a node, which takes the type of whatever it meets."""

    __slots__ = ()


class DecimalLiteral(float):
    """An xs:decimal. It is as good as a double only in a comparison or beside a double."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class DateTimeValue:
    """A date or time, which can only be printed."""

    text: str


Atom: TypeAlias = str | bool | int | float | DateTimeValue
Operator: TypeAlias = Callable[[Any, Any], Any]


def clock(kind: str, now: int, offset: int) -> str:
    """The canonical xs:dateTime, xs:date or xs:time of a moment, `offset` ms ahead of UTC.

    A local date or time has no zone. So it equals the same day in a form as text too, and stays
    right in a variable when the offset changes.
    """
    zone = timezone(timedelta(minutes=offset // 60_000))
    stamp = as_datetime(now).astimezone(zone).isoformat("T", "milliseconds")
    local = stamp[:-6].rstrip("0").rstrip(".")
    if kind == "dateTime":
        return local + (stamp[-6:] if offset else "Z")
    return local.split("T")[kind == "time"] + ("" if offset else "Z")


def as_text(atom: Atom) -> str:
    if isinstance(atom, str):
        return atom
    if isinstance(atom, bool):
        return "true" if atom else "false"
    if isinstance(atom, DateTimeValue):
        return atom.text
    if isinstance(atom, int):
        return str(atom)
    if math.isnan(atom):
        return "NaN"
    text = repr(atom).removesuffix(".0")
    if type(atom) is DecimalLiteral or abs(atom) >= 1e6 or "e" in text or len(text) > DIGITS:
        raise NeedsSaxon
    return text


def as_double(atom: Atom) -> float:
    if isinstance(atom, str):
        text = atom.strip(SPACE)
        if len(text) > DIGITS or not _PLAIN_NUMBER.fullmatch(text):
            raise NeedsSaxon
        return float(text)
    if isinstance(atom, DateTimeValue):
        raise NeedsSaxon
    return float(atom)


def as_number(atom: Atom) -> int | float:
    """Converts an atom to an operand of arithmetic."""
    if type(atom) is Untyped:
        return as_double(atom)
    if isinstance(atom, str | bool | DateTimeValue):
        raise NeedsSaxon
    return atom


def _as_boolean(atom: Atom) -> bool:
    if isinstance(atom, bool):
        return atom
    if type(atom) is Untyped and (text := atom.strip(SPACE)) in _BOOLEANS:
        return _BOOLEANS[text]
    raise NeedsSaxon


def compare(relation: Operator, left: Atom, right: Atom) -> bool:
    """Compares one pair of atoms, as a general comparison does."""
    if isinstance(left, str) and isinstance(right, str):
        return bool(relation(left, right))
    if isinstance(left, bool) or isinstance(right, bool):
        return bool(relation(_as_boolean(left), _as_boolean(right)))
    first, second = as_number(left), as_number(right)
    if first == 0 == second and "-0.0" in (repr(first), repr(second)):
        raise NeedsSaxon  # Saxon orders the two zeros when it compares a node with a number
    return bool(relation(first, second))


def remainder(left: float, right: float) -> float:
    """XQuery's `mod`, which takes the sign of its left side, as C's does."""
    if math.isinf(left):
        raise NeedsSaxon
    return math.fmod(left, right)


def calculate(operation: Operator, left: Atom, right: Atom) -> int | float:
    first, second = as_number(left), as_number(right)
    if second == 0 and operation in (remainder, operator.truediv):
        raise NeedsSaxon
    if type(first) is float or type(second) is float:
        return float(operation(first, second))
    if type(first) is not int or type(second) is not int or operation is operator.truediv:
        raise NeedsSaxon  # the result is a decimal
    result = int(operation(first, second))
    if abs(result) >= 10**DIGITS:
        raise NeedsSaxon
    return result


def string_literal(text: str) -> str:
    """Writes a text as XQuery's literal for it."""
    return "'" + text.replace("&", "&amp;").replace("'", "''") + "'"
