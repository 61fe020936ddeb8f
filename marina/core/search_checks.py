"""Reads a comparison by the type of its variable, or says why it can fit no case of a model."""

import re
from collections import deque
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from marina.core.caching import cached
from marina.core.datatypes.shapes import Shape, Simple
from marina.core.datatypes.xsd_shapes import shape_of
from marina.core.hidden_variables import searched_variables
from marina.core.model import Specification
from marina.core.search_terms import Comparison, comparison_of, fold
from marina.core.spreadsheets import NO, YES

_MOST_PATHS = 1000  # a type can be recursive. What lies beyond these is not checked.
_CHOICES_SHOWN = 10
_PERIOD = re.compile("[0-9]{4}-[0-9]{2}(-[0-9]{2}([Tt ][0-9]{2}:[0-9]{2}.*)?)?")
_STORED_TRUTH = {True: ("1", "true"), False: ("0", "false")}
_TRUTH = dict.fromkeys((*_STORED_TRUTH[True], *YES), True)
_TRUTH |= dict.fromkeys((*_STORED_TRUTH[False], *NO), False)


class Value(NamedTuple):
    path: str
    shape: Simple | None  # None if anything can stand at or below the path


@cached
def searched_values(spec: Specification) -> Mapping[str, list[Value]]:
    """Returns the values that can be compared, by their paths without capitals and accents."""
    found: dict[str, list[Value]] = {}
    waiting: deque[tuple[str, Shape]] = deque(
        (name, shape_of(spec, spec.root.variables[name])) for name in searched_variables(spec)
    )
    room = _MOST_PATHS
    while waiting:
        path, shape = waiting.popleft()
        if isinstance(shape, Simple):
            value = Value(path, shape)
        elif shape.text or shape.form == "xml" or len(shape.members) > room:
            value = Value(path, shape.text)
        else:
            room -= len(shape.members)
            waiting += ((f"{path}.{name}", one.child.shape) for name, one in shape.members.items())
            continue
        found.setdefault(fold(path), []).append(value)
    return found


def values_named(comparison: Comparison, values: Mapping[str, list[Value]]) -> list[Value]:
    path = fold(comparison.path)
    above = (path[:at] for at, letter in enumerate(path) if letter == ".")
    is_open = any(one.shape is None for start in above for one in values.get(start, ()))
    return [Value(path, None)] if is_open else values.get(path, [])


def problems_with(comparison: Comparison, values: Mapping[str, list[Value]]) -> list[str]:
    """Lists a problem, or "" for none, for each of these values that the comparison names."""
    if own := values_named(comparison, values):
        return [_problem(comparison, one.shape) if one.shape else "" for one in own]
    path = fold(comparison.path)
    parts = [one[0].path for name, one in values.items() if name.startswith(f"{path}.")]
    return [f"{comparison.path} has parts. Compare one, such as {part}." for part in parts[:1]]


def _problem(comparison: Comparison, shape: Simple) -> str:
    written, wanted = comparison.written, ""
    if shape.kind in ("integer", "decimal", "float") and not comparison.is_number:
        is_special = shape.kind == "float" and fold(written) in ("inf", "-inf", "nan")
        wanted = "" if is_special else "a number such as 1250.5"
    elif shape.kind == "boolean" and (comparison.is_bound or fold(written) not in _TRUTH):
        written, wanted = comparison.operator + written, "=yes or =no"
    elif _is_dated(shape) and not _is_period(written, has_times=shape.base == "dateTime"):
        wanted = "a date such as 2030-12-31" + " or 2030-12-31 09:00" * (shape.base == "dateTime")
    elif shape.kind == "text" and shape.enumeration and not _may_be_chosen(comparison, shape):
        more = " and so on" * (len(shape.enumeration) > _CHOICES_SHOWN)
        wanted = f"one of {', '.join(shape.enumeration[:_CHOICES_SHOWN])}{more}"
    return wanted and f'Compare {comparison.path} with {wanted}, and not with "{written[:60]}".'


def _may_be_chosen(comparison: Comparison, shape: Simple) -> bool:
    choices = (
        comparison_of(comparison.path, comparison.operator, one) for one in shape.enumeration
    )
    return comparison.is_bound or any(one.criterion == comparison.criterion for one in choices)


def _is_dated(shape: Simple) -> bool:
    return shape.base in ("date", "dateTime")


def _is_period(written: str, has_times: bool) -> bool:
    if not (parts := _PERIOD.fullmatch(written)) or (parts[2] and not has_times):
        return False
    try:
        return bool(datetime.fromisoformat(written.upper() if parts[1] else f"{written}-01"))
    except ValueError:
        return False


def by_type(comparison: Comparison, values: Collection[Value]) -> Comparison:
    """Makes a comparison mean what it says of a flag or a date, if all these values are one."""
    path, operator, written = comparison.path, comparison.operator, comparison.written
    shapes = [one.shape for one in values]
    if shapes and all(one and one.kind == "boolean" for one in shapes):
        wanted = _STORED_TRUTH[_TRUTH[fold(written)] != (operator == "!=")]
        ranges = (one for text in wanted for one in comparison_of(path, "=", text).criterion)
        return replace(comparison, criterion=tuple(ranges))
    if shapes and all(one and _is_dated(one) for one in shapes):
        return comparison_of(path, operator, written.replace(" ", "T"), is_period=True)
    return comparison
