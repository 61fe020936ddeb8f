"""Case data from named pieces of text: a row of a spreadsheet, or the fields of a form."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from marina.core.datatypes.error_messages import fault_at, refuse, shown, wanted
from marina.core.datatypes.json_in import from_json, unknown
from marina.core.datatypes.json_out import scalar
from marina.core.datatypes.shapes import ANYTHING, Shape, Simple
from marina.core.datatypes.typed_numbers import readings_of, unambiguous_text
from marina.core.datatypes.xsd_shapes import shape_of
from marina.core.limits import XML_DEPTH
from marina.core.model import Specification, Variable
from marina.core.refusals import Fault, Refusal
from marina.core.spreadsheets import NO, YES

_STEP_END = re.compile(r"(?:\[([0-9]{1,9})\])?(?:[./]|\Z)")
_WORDS = dict.fromkeys((*YES, "on"), "true") | dict.fromkeys((*NO, "off"), "false")
_WITHOUT_SECONDS = re.compile(r"(?:^|T)[0-9]{2}:[0-9]{2}(?![:0-9])")
_TEXT = Simple(base="string")
_MOST_LISTED = 200


class _Part(NamedTuple):
    shape: Shape
    required: bool
    repeats: bool = False


class _Numbered(dict[int, Any]):
    """A list that is filled in any order, and may have gaps."""


# A key, whether it must be there, and what to make for it if it is not.
_Step = tuple[str | int, bool, type[dict[Any, Any]]]


def from_text_cells(
    spec: Specification, variables: Mapping[str, Variable], root: str, cells: Mapping[str, str]
) -> str:
    """Builds a data document from named cells of text.

    Cells are named like `applicant.name`, `applicant/name` or `lines.line[2].price`.
    """
    return from_json(spec, variables, root, json_from_cells(spec, variables, cells))


def json_from_cells(
    spec: Specification,
    variables: Mapping[str, Variable],
    cells: Mapping[str, str],
    plain_numbers: bool = False,
) -> dict[str, Any]:
    """Converts named cells of text to JSON data.

    With `plain_numbers`, the caller has settled that a point marks the decimals.
    """
    top = _top(spec, variables)
    data: dict[str, Any] = {}
    faults: list[Fault] = []
    # Blank cells come last: one counts only inside a part that other cells have filled.
    for column, text in sorted(cells.items(), key=lambda cell: not cell[1].strip()):
        if not column.strip() and not text.strip():
            continue
        try:
            steps, field, shape = _locate(column.strip(), top)
            if text.strip() or _is_needed(data, steps):
                _put(data, steps, _typed(text, shape, field, plain_numbers), field)
        except Refusal as refusal:
            faults += refusal.faults
    if faults:
        raise refuse(faults)
    listed: dict[str, Any] = _with_lists(data)
    return listed


def column_shape(spec: Specification, variables: Mapping[str, Variable], column: str) -> Simple:
    return _locate(column.strip(), _top(spec, variables))[2]


def column_names(spec: Specification, variables: Mapping[str, Variable]) -> list[str]:
    """The column name of each simple value, the shallowest first.

    A list gets its first entry only.
    """
    names: list[str] = []
    waiting: list[tuple[str, dict[str, _Part], tuple[Shape, ...]]]
    waiting = [("", _top(spec, variables), ())]
    for above, parts, inside in waiting:
        for name, (shape, _, repeats) in parts.items():
            path = f"{above}{name}[1]" if repeats else f"{above}{name}"
            if isinstance(shape, Simple) or shape is ANYTHING:
                names += [] if name == "$xml" else [path]
            elif shape not in inside and len(waiting) < _MOST_LISTED:
                waiting.append((f"{path}.", _parts_of(shape), (*inside, shape)))
    return names


def _top(spec: Specification, variables: Mapping[str, Variable]) -> dict[str, _Part]:
    return {name: _Part(shape_of(spec, v), not v.optional) for name, v in variables.items()}


def _parts_of(shape: Shape) -> dict[str, _Part]:
    if isinstance(shape, Simple):
        return {}
    parts = {f"@{a.name}": _Part(a.shape, a.required) for a in shape.attributes.values()}
    parts["$xml"] = _Part(_TEXT, False)
    if shape.text:
        parts["$value"] = _Part(shape.text, True)
    elif shape.form != "xml":
        members = {n: _Part(m.child.shape, m.required, m.repeats) for n, m in shape.members.items()}
        if shape.form == "record":
            return members | parts
        parts["$items"] = _Part(shape.item, False, True)
    return parts


def _next_step(rest: str, parts: dict[str, _Part]) -> tuple[str, re.Match[str]] | None:
    """Matches the next step of a column's name.

    Names may hold dots, so the longest that fits wins. Letter case only breaks ties.
    """
    for end in reversed(list(_STEP_END.finditer(rest[:1000]))[:20]):
        written = rest[: end.start()]
        alike = (
            [written] if written in parts else [n for n in parts if n.lower() == written.lower()]
        )
        if len(alike) == 1:
            return alike[0], end
    return None


def _locate(column: str, parts: dict[str, _Part]) -> tuple[list[_Step], str, Simple]:
    steps: list[_Step] = []
    path: list[str] = []
    rest = column
    while True:
        step = _next_step(rest, parts)
        if step is None or len(path) >= XML_DEPTH:
            names = (name for name in parts if name != "$xml")
            raise refuse([unknown("/".join([*path, rest]), rest, names)])
        name, end = step
        part, number, rest = parts[name], int(end[1] or 1), rest[end.end() :]
        path.append(f"{name}[{number}]" if part.repeats else name)
        if number != 1 and not part.repeats:
            raise refuse([fault_at("/".join(path), "is not a list")])
        steps.append((name, part.required, _Numbered if part.repeats else dict))
        if part.repeats:
            steps.append((number, part.required and number == 1, dict))
        if not rest:
            return _leaf(steps, "/".join(path), part.shape)
        parts = _parts_of(part.shape)


def _leaf(steps: list[_Step], field: str, shape: Shape) -> tuple[list[_Step], str, Simple]:
    if isinstance(shape, Simple):
        return steps, field, shape
    if shape is ANYTHING:
        return steps, field, _TEXT
    if shape.text:
        return [*steps, ("$value", True, dict)], field, shape.text
    example = f"{field.replace('/', '.')}.{next(iter(_parts_of(shape)))}"
    raise refuse([fault_at(field, f"has parts, so it needs a column for each, like {example}")])


def _typed(text: str, shape: Simple, field: str, plain_numbers: bool) -> Any:
    plain = text if shape.base == "string" and not shape.enumeration else text.strip()
    if shape.kind == "boolean":
        plain = _WORDS.get(plain.lower(), plain.lower())
    elif not plain_numbers and (readings := readings_of(text, shape)):
        if len(readings) > 1:
            either = " or ".join(map(unambiguous_text, readings))
            raise refuse(
                [fault_at(field, f"is {shown(text)}, which could be {either}. Write one of those")]
            )
        plain = readings[0]
    elif shape.base in ("time", "dateTime"):
        plain = _WITHOUT_SECONDS.sub(r"\g<0>:00", plain.replace(" ", "T", 1), 1)
    elif shape.enumeration and plain not in shape.enumeration:
        alike = [value for value in shape.enumeration if value.lower() == plain.lower()]
        plain = text if text in shape.enumeration else alike[0] if len(alike) == 1 else plain
    try:
        return scalar(plain, shape)
    except ValueError:
        raise refuse([fault_at(field, f"must be {wanted(shape)}, but is {shown(text)}")]) from None


def _is_needed(data: Any, steps: list[_Step]) -> bool:
    for key, required, _ in steps:
        if key not in data and not required:
            return False
        data = data.get(key, {})
        if not isinstance(data, dict):
            return False
    return True


def _put(data: dict[Any, Any], steps: list[_Step], value: Any, field: str) -> None:
    for key, _, container in steps[:-1]:
        data = data.setdefault(key, container())
        if not isinstance(data, dict):
            break
    if not isinstance(data, dict) or steps[-1][0] in data:
        raise refuse([fault_at(field, "is given more than once")])
    data[steps[-1][0]] = value


def _with_lists(value: Any) -> Any:
    if isinstance(value, _Numbered):
        return [_with_lists(value[number]) for number in sorted(value)]
    if isinstance(value, dict):
        return {key: _with_lists(part) for key, part in value.items()}
    return value
