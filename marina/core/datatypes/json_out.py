"""Converts case data to JSON values. docs/data.md has the mapping."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from marina.core.datatypes.shapes import ANYTHING, Child, Complex, Member, Shape, Simple
from marina.core.datatypes.validation import XSI
from marina.core.datatypes.xsd_shapes import shape_of
from marina.core.documents import Element, inner_xml, join_values, parse
from marina.core.limits import SPECIFICATION_BYTES
from marina.core.model import Specification, Values, Variable

SPECIAL_FLOATS = ("INF", "-INF", "NaN")
_SPACE = " \t\r\n"
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_DECIMAL = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)"
_NUMBERS = {
    "integer": re.compile(r"[+-]?[0-9]{1,4000}").fullmatch,
    "decimal": re.compile(_DECIMAL).fullmatch,
    "float": re.compile(_DECIMAL + r"(?:[eE][+-]?[0-9]{1,9})?").fullmatch,
}


def to_json(
    spec: Specification, variables: Mapping[str, Variable], document: bytes | str | Values
) -> dict[str, Any]:
    """Converts a data document to JSON values.

    It never fails on well-formed data: what does not fit its type comes out as `$xml`.
    """
    if isinstance(document, dict):
        document = join_values("data", document)
    converted: dict[str, Any] = {}
    for element in parse(document, SPECIFICATION_BYTES) if document else ():
        name = str(element.tag)
        variable = variables.get(name)
        shape = shape_of(spec, variable) if variable else ANYTHING
        if element.keys():
            _drop_declaration_attributes(element, shape)
        if not element.text and not len(element) and not element.keys() and _needs_content(shape):
            converted[name] = None
        else:
            converted[name] = _convert(element, shape)
    return converted


def _drop_declaration_attributes(element: Element, shape: Shape) -> None:
    own = shape.attributes if isinstance(shape, Complex) else {}
    for name, _ in element.items():
        if name not in own and not name.startswith(XSI):
            del element.attrib[name]


def _needs_content(shape: Shape) -> bool:
    if isinstance(shape, Simple):
        return shape.kind != "list" and shape.base not in ("string", "normalizedString", "token")
    return any(member.required for member in shape.members.values())


def scalar(text: str, shape: Simple) -> Any:
    """The JSON value that this text stands for. Raises ValueError if there is none."""
    kind = shape.kind
    if kind == "text":
        return text
    if shape.item:
        return [scalar(word, shape.item) for word in re.findall(f"[^{_SPACE}]+", text)]
    text = text.strip(_SPACE)
    if kind == "boolean":
        if text in _BOOLEANS:
            return _BOOLEANS[text]
    elif _NUMBERS[kind](text):
        return int(text) if kind == "integer" else Decimal(text)
    elif kind == "float" and text in SPECIAL_FLOATS:
        return text
    raise ValueError(text)


def _convert(element: Element, shape: Shape, declared: Child | None = None) -> Any:
    """Converts an XML element to a JSON value.

    Takes three stack frames per level, so that the deepest data allowed still fits.
    """
    attributes = element.items()
    if attributes and declared and declared.nillable and attributes == [(XSI + "nil", "true")]:
        return None
    text = element.text or (declared and declared.default) or ""
    try:
        if isinstance(shape, Complex):
            return _complex(element, shape, text)
        if not attributes and not len(element):
            return scalar(text, shape)
    except ValueError:
        pass
    return _as_xml(element, shape)


def _as_xml(element: Element, shape: Shape) -> dict[str, Any]:
    try:
        attributes = _attributes(element, shape)
    except ValueError:
        attributes = {f"@{name}": value for name, value in element.items()}
    return attributes | {"$xml": inner_xml(element)}


def _attributes(element: Element, shape: Shape) -> dict[str, Any]:
    declared = shape.attributes if isinstance(shape, Complex) else {}
    return {
        f"@{name}": scalar(value, declared[name].shape) if name in declared else value
        for name, value in element.items()
    }


def _complex(element: Element, shape: Complex, text: str) -> Any:
    attributed = bool(element.keys())
    if shape is ANYTHING and not attributed and not len(element):
        return text
    if shape.form == "xml" or (attributed and any(n.startswith(XSI) for n, _ in element.items())):
        return _as_xml(element, shape)
    converted = _attributes(element, shape) if attributed else {}
    if shape.text and not len(element):
        converted["$value"] = scalar(text, shape.text)
    elif shape.text or text.strip(_SPACE):
        raise ValueError(element.tag)
    elif shape.form == "items":
        declared = [_member(child, shape).child for child in element]
        pairs = zip(element, declared, strict=True)
        converted["$items"] = [{d.name: _convert(child, d.shape, d)} for child, d in pairs]
    else:
        _add_members(element, shape, converted)
    return converted


def _member(child: Element, parent: Complex) -> Member:
    member = parent.members.get(str(child.tag))
    if member is None or (child.tail or "").strip(_SPACE):
        raise ValueError(child.tag)
    return member


def _add_members(element: Element, shape: Complex, converted: dict[str, Any]) -> None:
    reached = 0
    for child in element:
        member = _member(child, shape)
        declared = member.child
        name, value = declared.name, _convert(child, declared.shape, declared)
        if member.position < reached and shape.content.kind != "all":
            raise ValueError(name)
        reached = member.position
        if member.repeats:
            converted.setdefault(name, []).append(value)
        elif name in converted:
            raise ValueError(name)
        else:
            converted[name] = value
    for name in shape.lists:
        converted.setdefault(name, [])
