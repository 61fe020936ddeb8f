"""Says why a comparison can fit no case of a model, so that a search does not just find nothing."""

import re
from collections import deque
from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

from marina.core.caching import cached
from marina.core.datatypes.shapes import Shape, Simple
from marina.core.datatypes.xsd_shapes import shape_of
from marina.core.hidden_variables import searched_variables
from marina.core.model import Specification
from marina.core.search_terms import Comparison, fold

_MOST_PATHS = 1000  # a type can be recursive. What lies beyond these is not checked.
_MONTH, _DAY = re.compile("[0-9]{4}-[0-9]{2}"), re.compile("[0-9]{4}-[0-9]{2}-[0-9]{2}")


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


def problems_with(comparison: Comparison, values: Mapping[str, list[Value]]) -> list[str]:
    """Lists a problem, or "" for none, for each of these values that the comparison names."""
    path = fold(comparison.path)
    above = (path[:at] for at, letter in enumerate(path) if letter == ".")
    if any(one.shape is None for start in above for one in values.get(start, ())):
        return [""]
    if own := values.get(path):
        return [_problem(comparison, one.shape) if one.shape else "" for one in own]
    parts = [one[0].path for name, one in values.items() if name.startswith(f"{path}.")]
    return [f"{comparison.path} has parts. Compare one, such as {part}." for part in parts[:1]]


def _problem(comparison: Comparison, shape: Simple) -> str:
    written, wanted = comparison.written, ""
    if shape.kind in ("integer", "decimal", "float") and not comparison.is_number:
        is_special = shape.kind == "float" and fold(written) in ("inf", "-inf", "nan")
        wanted = "" if is_special else "a number such as 1250.5"
    elif shape.base in ("date", "dateTime") and not _is_date(written, comparison.is_bound):
        wanted = "a date such as 2030-12-31"
    return wanted and f'Compare {comparison.path} with {wanted}, and not with "{written[:60]}".'


def _is_date(written: str, or_month: bool) -> bool:
    day = f"{written}-01" if or_month and _MONTH.fullmatch(written) else written[:10]
    try:
        return bool(_DAY.fullmatch(day) and date.fromisoformat(day))
    except ValueError:
        return False
