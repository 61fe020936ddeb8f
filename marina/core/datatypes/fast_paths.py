"""Regular expressions for the usual spelling of plain values, several times quicker than lxml.

What matches is surely valid. What does not match may still be, and goes to the validator.
"""

import re
from collections.abc import Callable

from marina.core.datatypes.builtin import INTEGER_RANGES
from marina.core.datatypes.shapes import Child, Shape, Simple
from marina.core.documents import escape

_TEXT = "[^<]*+"
_CONTENTS = {
    **dict.fromkeys(("string", "normalizedString", "token"), _TEXT),
    **dict.fromkeys(("decimal", "double", "float"), r"-?\d{1,9}(?:\.\d{1,9})?"),
    **{name: r"[1-9]\d?" for name, (_, most) in INTEGER_RANGES.items() if (most or 0) > 0},
    **dict.fromkeys(("integer", "long"), r"-?\d{1,18}"),
    "int": r"-?\d{1,9}",
    "nonNegativeInteger": r"\d{1,18}",
    "positiveInteger": r"[1-9]\d{0,17}",
    "boolean": "true|false",
    "date": r"[1-9]\d{3}-(?!02-(?:29|30)|(?:0[2469]|11)-31)"
    r"(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])",
}
_REPEATS = {(1, 1): "", (0, 1): "?+", (0, None): "*+", (1, None): "++"}
_SPACE = r"[ \t\n]*+"
_LONGEST = 4000
_DEEPEST = 5


def fast_path_for(shape: Shape) -> Callable[[str], object] | None:
    content = _content(shape, 0)
    if content is None:
        return None
    return re.compile(rf"<[^\s/>]++>(?:{content})</[^>]++>", re.ASCII).fullmatch


def _content(shape: Shape, depth: int) -> str | None:
    if isinstance(shape, Simple):
        return _value(shape)
    group = shape.content
    once = group.kind != "choice" and (group.minimum, group.maximum) == (1, 1) and group.parts
    if not once or shape.attributes or shape.form != "record" or depth == _DEEPEST:
        return None
    pattern = _SPACE
    for part in group.parts:
        child = _child(part, depth) if isinstance(part, Child) else None
        if child is None or len(pattern := pattern + child) > _LONGEST:
            return None
    return pattern


def _value(shape: Simple) -> str | None:
    if shape.facets or shape.patterns:
        return None
    if not shape.enumeration:
        return _CONTENTS.get(shape.base)
    choices = "|".join(re.escape(escape(value)) for value in shape.enumeration)
    return choices if shape.base == "string" and len(choices) < _LONGEST else None


def _child(child: Child, depth: int) -> str | None:
    repeat = _REPEATS.get((child.minimum, child.maximum))
    content = None if child.fixed or repeat is None else _content(child.shape, depth + 1)
    if content is None:
        return None
    name = re.escape(child.name)
    empty = f"|<{name}/>" if content == _TEXT else ""
    return f"(?>(?:<{name}>(?:{content})</{name}>{empty}){_SPACE}){repeat}"
