"""JSON Schema (draft 2020-12) for what `from_json` takes and `to_json` gives."""

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from marina.core.datatypes.builtin import INTEGER_RANGES
from marina.core.datatypes.json_out import scalar
from marina.core.datatypes.shapes import ANYTHING, Attribute, Child, Complex, Member, Shape, Simple
from marina.core.datatypes.xsd_shapes import shape_of
from marina.core.model import Specification, Variable

Schema = dict[str, Any]

_TYPES = {"text": "string", "decimal": "number", "float": "number", "list": "array"}
_FORMATS = {
    "date": "date",
    "time": "time",
    "dateTime": "date-time",
    "duration": "duration",
    "anyURI": "uri-reference",
}
_BOUNDS = {
    "minInclusive": "minimum",
    "maxInclusive": "maximum",
    "minExclusive": "exclusiveMinimum",
    "maxExclusive": "exclusiveMaximum",
}
# What XSD's regular expressions mean differently from JSON Schema's.
_XSD_ONLY = re.compile(r"\\[iIcCwWpP]|-\[|\$|(?<!\[)\^")
_DEEPEST_INLINE = 12


def json_schema(spec: Specification, variables: Mapping[str, Variable]) -> Schema:
    shapes = {name: shape_of(spec, variable) for name, variable in variables.items()}
    writer = _Writer(list(shapes.values()))
    properties = {
        name: writer.shape(shapes[name], 0) | _annotations(variable)
        for name, variable in variables.items()
    }
    required = [name for name, v in variables.items() if not (v.optional or v.default_value)]
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    definitions = writer.definitions()
    return schema | _object(properties, required) | ({"$defs": definitions} if definitions else {})


def _annotations(variable: Variable) -> Schema:
    notes = {
        "title": variable.attributes.get("label"),
        "description": variable.documentation or variable.attributes.get("tooltip"),
    }
    return {key: note for key, note in notes.items() if note}


def _object(properties: Schema, required: list[str]) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


def _plain(value: Any) -> Any:
    """Replaces decimals with ints and floats, so that any JSON library can write the schema."""
    if isinstance(value, Decimal):
        return int(value) if value.adjusted() < 30 and value == int(value) else float(value)
    return [_plain(item) for item in value] if isinstance(value, list) else value


def _simple(shape: Simple) -> Schema:
    kind = shape.kind
    schema: Schema = {"type": _TYPES.get(kind, kind)}
    if shape.item:
        schema["items"] = _simple(shape.item)
    if shape.base in _FORMATS:
        schema["format"] = _FORMATS[shape.base]
    for key, bound in zip(("minimum", "maximum"), INTEGER_RANGES.get(shape.base, ()), strict=False):
        if bound is not None:
            schema[key] = bound
    with suppress(ValueError):
        schema |= _facets(shape)
    return schema


def _facets(shape: Simple) -> Schema:
    schema: Schema = {}
    measured = shape.item or (shape.kind == "text" and not shape.base.endswith("Binary"))
    unit = "Items" if shape.item else "Length"
    for name, value in shape.facets.items():
        if name in _BOUNDS and shape.kind != "text":
            if not isinstance(bound := _plain(scalar(value, shape)), str):
                schema[_BOUNDS[name]] = bound
        elif name.lower().endswith("length") and measured:
            ends = ("min", "max") if name == "length" else (name[:3],)
            schema |= {end + unit: int(value) for end in ends}
    if shape.enumeration:
        schema["enum"] = [_plain(scalar(value, shape)) for value in shape.enumeration]
    if shape.kind == "text" and shape.patterns and not _XSD_ONLY.search(shape.patterns[-1]):
        schema["pattern"] = f"^(?:{shape.patterns[-1]})$"
    return schema


def _declared(declaration: Child | Attribute, schema: Schema) -> Schema:
    if declaration.documentation:
        schema["description"] = declaration.documentation
    if declaration.default is not None and isinstance(declaration.shape, Simple):
        with suppress(ValueError):
            value = _plain(scalar(declaration.default, declaration.shape))
            schema["const" if declaration.fixed else "default"] = value
    return schema


class _Writer:
    """Writes the JSON Schemas of shapes.

    Types are written in place, unless they are used twice, recursive or very deep.
    """

    def __init__(self, waiting: list[Shape]) -> None:
        self._uses: Counter[Shape] = Counter()
        self._names: dict[Complex, str] = {}
        self._unwritten: list[Complex] = []
        while waiting:
            shape = waiting.pop()
            self._uses[shape] += 1
            if isinstance(shape, Complex) and self._uses[shape] == 1:
                waiting += [member.child.shape for member in shape.members.values()]

    def definitions(self) -> Schema:
        written = {}
        while self._unwritten:
            shape = self._unwritten.pop()
            written[self._names[shape]] = self._complex(shape, 0)
        return written

    def shape(self, shape: Shape, depth: int) -> Schema:
        if isinstance(shape, Simple):
            return _simple(shape)
        if shape is ANYTHING:
            return {"type": ["string", "number", "boolean", "object"]}
        if self._uses[shape] == 1 and depth < _DEEPEST_INLINE:
            return self._complex(shape, depth)
        if shape not in self._names:
            usable = shape.name and shape.name.isascii()
            self._names[shape] = shape.name if usable else str(len(self._names) + 1)
            self._unwritten.append(shape)
        return {"$ref": f"#/$defs/{self._names[shape]}"}

    def _complex(self, shape: Complex, depth: int) -> Schema:
        attributes = shape.attributes.values()
        properties = {f"@{a.name}": _declared(a, _simple(a.shape)) for a in attributes}
        required = [f"@{a.name}" for a in attributes if a.required]
        members = shape.members.items()
        if shape.text:
            properties["$value"] = _simple(shape.text)
            required.append("$value")
        elif shape.form == "xml":
            properties["$xml"] = {"type": "string", "contentMediaType": "application/xml"}
        elif shape.form == "items":
            item = _object({name: self._child(m.child, depth) for name, m in members}, [])
            properties["$items"] = {"type": "array", "items": item}
        else:
            properties |= {name: self._member(member, depth) for name, member in members}
            required += [name for name, member in members if member.required]
        return _object(properties, required) | _one_of(shape)

    def _child(self, child: Child, depth: int) -> Schema:
        schema = _declared(child, self.shape(child.shape, depth + 1))
        return {"anyOf": [schema, {"type": "null"}]} if child.nillable else schema

    def _member(self, member: Member, depth: int) -> Schema:
        child = member.child
        schema = self._child(child, depth)
        if not member.repeats:
            return schema
        schema = {"type": "array", "items": schema}
        if member.required:
            schema["minItems"] = child.minimum
        if child.maximum is not None and not member.in_repeating_group:
            schema["maxItems"] = child.maximum
        return schema


def _one_of(shape: Complex) -> Schema:
    """The `oneOf` for a plain choice between elements. Other choices are left to validation."""
    group = shape.content
    names = [part.name for part in group.parts if isinstance(part, Child) and part.minimum]
    plain = group.kind == "choice" and group.minimum and len(names) == len(group.parts) > 1
    if plain and shape.form == "record":
        return {"oneOf": [{"required": [name]} for name in names]}
    return {}
