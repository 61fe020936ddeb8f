"""The XQuery functions that compiled queries can call."""

import math
import operator
from collections.abc import Callable

from marina.core.expressions.atoms import (
    Atom,
    DateTimeValue,
    NeedsSaxon,
    as_double,
    as_number,
    as_text,
    calculate,
    clock,
)
from marina.core.expressions.scope import ITEM_COST, Scope
from marina.core.expressions.tree import Expression


def _string(scope: Scope, value: Expression) -> str:
    atom = value.optional_atom(scope)
    return "" if atom is None else str(as_text(atom))


def _only_string(scope: Scope, value: Expression) -> str:
    atom = value.optional_atom(scope)
    if atom is not None and not isinstance(atom, str):
        raise NeedsSaxon
    return atom or ""


def _number(scope: Scope, value: Expression) -> float:
    atom = value.optional_atom(scope)
    return math.nan if atom is None or atom == "" else as_double(atom)


def _concat(scope: Scope, *values: Expression) -> str:
    text = "".join([_string(scope, value) for value in values])
    scope.spend(len(text))
    return text


def _sum(scope: Scope, values: Expression) -> int | float:
    total: int | float | None = None
    for atom in values.atoms(scope):
        scope.spend(ITEM_COST)
        total = as_number(atom) if total is None else calculate(operator.add, total, atom)
    return 0 if total is None else total


# By name and number of arguments.
def _current(scope: Scope, kind: str) -> DateTimeValue:
    now = scope.context.now
    return DateTimeValue(clock(kind, now, scope.context.calendar.offset(now)))


_FUNCTIONS: dict[tuple[str, int], Callable[..., Atom]] = {
    ("true", 0): lambda scope: True,
    ("false", 0): lambda scope: False,
    ("boolean", 1): lambda scope, value: value.truth(scope),
    ("not", 1): lambda scope, value: not value.truth(scope),
    ("empty", 1): lambda scope, value: not value.items(scope),
    ("exists", 1): lambda scope, value: bool(value.items(scope)),
    ("count", 1): lambda scope, value: len(value.items(scope)),
    ("sum", 1): _sum,
    ("number", 1): _number,
    ("string", 1): _string,
    ("string-length", 1): lambda scope, value: len(_only_string(scope, value)),
    ("contains", 2): lambda scope, a, b: _only_string(scope, b) in _only_string(scope, a),
    ("starts-with", 2): lambda scope, a, b: _only_string(scope, a).startswith(
        _only_string(scope, b)
    ),
    ("current-dateTime", 0): lambda scope: _current(scope, "dateTime"),
    ("current-date", 0): lambda scope: _current(scope, "date"),
    ("current-time", 0): lambda scope: _current(scope, "time"),
}


def find_function(name: str, arity: int) -> Callable[..., Atom]:
    function = _concat if name == "concat" and arity > 1 else _FUNCTIONS.get((name, arity))
    if function is None:
        raise NeedsSaxon
    return function
