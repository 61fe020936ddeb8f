"""A small valid value of any type, for documentation, simulation and new forms."""

import operator
import re
import string
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from marina.core.datatypes.builtin import INTEGER_RANGES, SIMPLE_TYPES
from marina.core.datatypes.json_out import to_json
from marina.core.datatypes.shapes import ANYTHING, Child, Group, Shape, Simple, Wildcard
from marina.core.datatypes.xsd_shapes import shape_of
from marina.core.documents import escape, join_values, quote
from marina.core.model import Specification, Variable
from marina.core.refusals import Cause, Refusal

_MOST_PARTS = 20_000
_DEEPEST = 100
_TOKEN = re.compile(r"\[(?:\\.|[^\]\\])*\]+|\\[pP]\{[^}]*\}|\\.|\{[0-9,]*\}|.", re.DOTALL)
_ESCAPES = {r"\i": "a", r"\c": "a", r"\p{Lu}": "A", r"\p{N}": "1", r"\p{Nd}": "1"}
_WITHIN = {
    "minInclusive": operator.ge,
    "maxInclusive": operator.le,
    "minExclusive": operator.gt,
    "maxExclusive": operator.lt,
}
_CHARACTERS = "1" + string.ascii_uppercase + string.printable


def sample_value(spec: Specification, variable: Variable) -> Any:
    """A small valid value for a variable, as JSON."""
    variables = {variable.name: variable}
    return to_json(spec, variables, sample_document(spec, variables, "data"))[variable.name]


def sample_document(spec: Specification, variables: Mapping[str, Variable], root: str) -> str:
    values = {name: _Sampler().element(name, shape_of(spec, v)) for name, v in variables.items()}
    return join_values(root, values)


class _TooDeep(Refusal):
    pass


class _Sampler:
    """Writes sample XML, with each optional part once, except where that would recurse for ever."""

    def __init__(self) -> None:
        self._inside: list[Shape | Group] = []
        self._parts = 0

    def element(self, name: str, shape: Shape, given: str | None = None) -> str:
        if isinstance(shape, Simple):
            return f"<{name}>{escape(given or sample_text(shape))}</{name}>"
        if shape is ANYTHING:
            return f"<{name}>{escape(given or 'text')}</{name}>"
        if shape in self._inside:
            raise _TooDeep(Cause.LIMIT, f'The type of "{name}" always contains itself.')
        attributes = "".join(
            f' {a.name}="{quote(a.default or sample_text(a.shape))}"'
            for a in shape.attributes.values()
        )
        self._inside.append(shape)
        try:
            text = shape.text and escape(given or sample_text(shape.text))
            return f"<{name}{attributes}>{text or self._repeated(shape.content)}</{name}>"
        finally:
            self._inside.pop()

    def _repeated(self, part: Child | Group | Wildcard) -> str:
        if part.minimum:
            once = self._once(part)
            self._count((part.minimum - 1) * (1 + len(once) // 20))
            return once * part.minimum
        if not isinstance(part, Wildcard) and self._parts < 500 and len(self._inside) < 20:
            with suppress(_TooDeep):
                return self._once(part)
        return ""

    def _count(self, parts: int) -> None:
        self._parts += parts
        if self._parts > _MOST_PARTS or len(self._inside) > _DEEPEST:
            raise Refusal(Cause.LIMIT, "Even the smallest value of this type is too large to show.")

    def _once(self, part: Child | Group | Wildcard) -> str:
        self._count(1)
        if isinstance(part, Wildcard):
            return "<any/>"
        if isinstance(part, Child):
            return self.element(part.name, part.shape, part.default)
        self._inside.append(part)
        try:
            if part.kind != "choice":
                return "".join(map(self._repeated, part.parts))
            for option in part.parts[:-1]:
                with suppress(_TooDeep):
                    return self._repeated(option)
            return "".join(map(self._repeated, part.parts[-1:]))
        finally:
            self._inside.pop()


def sample_text(shape: Simple) -> str:
    facets = shape.facets
    least = min(int(facets.get("length", facets.get("minLength", 0))), _MOST_PARTS)
    most = int(facets.get("length", facets.get("maxLength", _MOST_PARTS)))
    if shape.enumeration:
        return shape.enumeration[0]
    if shape.patterns:
        tokens = _TOKEN.findall(shape.patterns[-1])
        tries = (_matching(iter(tokens), times) for times in (1, least, least - 1, 0))
        return next((text for text in tries if least <= len(text) <= most), "")
    if shape.item:
        return " ".join([sample_text(shape.item)] * min(most, max(least, 1)))
    if shape.members:
        return sample_text(shape.members[0])
    if shape.kind in ("integer", "decimal", "float"):
        return _number(shape)
    usual = SIMPLE_TYPES[shape.base][1]
    if shape.base == "hexBinary":
        return usual * min(most, max(least, 1))
    if bound := facets.get("minInclusive", facets.get("maxInclusive")):
        return bound
    return usual.ljust(least, "x")[:most]


def _number(shape: Simple) -> str:
    """The first of a few likely numbers that lies within all bounds."""
    given = [(name, Decimal(value)) for name, value in shape.facets.items() if name in _WITHIN]
    ends = zip(("minInclusive", "maxInclusive"), INTEGER_RANGES.get(shape.base, ()), strict=False)
    given += [(name, Decimal(end)) for name, end in ends if end is not None]
    bounds = [(name, b) for name, b in given if b.is_finite() and abs(b.adjusted()) < 400]
    whole = shape.kind == "integer" or shape.facets.keys() & {"fractionDigits", "totalDigits"}
    likely = [Decimal(1 if whole else "1.5")]
    likely += [bound + step for step in (0, 1, -1) for _, bound in bounds]
    likely += [(one + other) / 2 for _, one in bounds for _, other in bounds]
    fitting = (n for n in likely if all(_WITHIN[name](n, bound) for name, bound in bounds))
    return f"{next(fitting, likely[0]):f}"


def _matching(tokens: Iterator[str], times: int) -> str:
    """Text that the rest of a group in a pattern matches, with `times` for each `*` and `+`."""
    pieces: list[str] = []
    chosen = None
    for token in tokens:
        if token == ")":
            break
        if token == "|":
            chosen = "".join(pieces) if chosen is None else chosen
        elif token == "(":
            pieces.append(_matching(tokens, times))
        elif token[0] in "?*+{" and pieces:
            counts = {"?": 0, "*": times, "+": max(times, 1)}
            count = counts[token] if token in counts else int(token[1:-1].split(",")[0] or 0)
            pieces[-1] *= min(count, _MOST_PARTS // (len(pieces[-1]) or 1))
        else:
            pieces.append(_character(token))
    return "".join(pieces) if chosen is None else chosen


def _character(token: str) -> str:
    if len(token) == 1:
        return "x" if token == "." else token
    plain = re.sub(r"\\[ic]|\\p\{[^}]*\}", lambda found: _ESCAPES.get(found[0], "a"), token)
    included, _, excluded = plain.partition("-[")
    with suppress(re.error):
        pattern = re.compile(f"(?![{excluded[:-1]}){included}]" if excluded else plain)
        return next(filter(pattern.fullmatch, _CHARACTERS + plain), "a")
    return "a"
