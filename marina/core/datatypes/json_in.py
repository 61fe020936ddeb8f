"""Converts JSON values to case data. Ranges, patterns and the like are left to `check_value`."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from difflib import get_close_matches
from typing import Any

from lxml import etree

from marina.core.datatypes.error_messages import MOST_FAULTS, fault_at, refuse, shown, wanted
from marina.core.datatypes.json_out import SPECIAL_FLOATS
from marina.core.datatypes.shapes import ANYTHING, Complex, Shape, Simple
from marina.core.datatypes.validation import XSI
from marina.core.datatypes.xsd_shapes import shape_of
from marina.core.documents import FORBIDDEN_CHARACTER, escape, inner_xml, join_values, parse, quote
from marina.core.limits import XML_DEPTH
from marina.core.model import Specification, Values, Variable
from marina.core.refusals import Cause, Fault, Refusal, invalid_input

_NIL = f' xmlns:xsi="{XSI[1:-1]}" xsi:nil="true"'
_ANY = Simple(base="anySimpleType", members=(Simple(base="boolean"), Simple(base="decimal")))
_MOST_DIGITS = 4000
_LARGEST: int = 10**_MOST_DIGITS


def from_json(spec: Specification, variables: Mapping[str, Variable], root: str, obj: Any) -> str:
    """The document with the variables that `obj` names, in index order."""
    return join_values(root, values_from_json(spec, variables, obj))


def values_from_json(spec: Specification, variables: Mapping[str, Variable], obj: Any) -> Values:
    if not isinstance(obj, dict):
        message = f"The data must be an object with a key per variable, but is {_found(obj)}."
        raise invalid_input(message)
    writer = _Writer()
    writer.refuse_unknown(obj, variables, "")
    values = {}
    for name, variable in variables.items():
        if obj.get(name) is not None:
            values[name] = writer.element(name, obj[name], shape_of(spec, variable), name)
        elif name in obj and not variable.optional:
            values[name] = f"<{name}/>"
    if writer.faults:
        raise refuse(writer.faults)
    return values


def unknown(field: str, name: str, known: Iterable[str]) -> Fault:
    names = list(known)
    close = get_close_matches(name[:100], names[:200], 1)
    hint = f"did you mean {close[0]}?" if close else f"expected {', '.join(names[:12]) or 'none'}."
    return Fault(f"<{field[:200]}> is not known here; {hint}", field[:200])


def _found(value: Any) -> str:
    if isinstance(value, str):
        return f"the text {shown(value)}" if value else "empty"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, int | float | Decimal):
        return f"the number {str(Decimal(str(value) if isinstance(value, float) else value))[:40]}"
    return "a list" if isinstance(value, list) else "an object"


def _number(value: Any, kind: str) -> str | None:
    if type(value) is int:
        return str(value) if abs(value) < _LARGEST else None
    if isinstance(value, float):
        value = Decimal(repr(value))
    if not isinstance(value, Decimal) or not value.is_finite():
        return None
    if kind == "float":
        return str(value)
    if abs(value.adjusted()) >= _MOST_DIGITS:
        return None
    if kind == "integer":
        return str(int(value)) if value == value.to_integral_value() else None
    return f"{value:f}"


def lexical(value: Any, shape: Simple) -> str | None:
    """The text that stands for this JSON value, if it is of the right kind."""
    kind = shape.kind
    if kind == "text":
        if isinstance(value, str):
            return None if FORBIDDEN_CHARACTER.search(value) else value
        texts = (lexical(value, member) for member in shape.members if not member.members)
        return next((text for text in texts if text is not None), None)
    if kind == "boolean":
        return ("true" if value else "false") if isinstance(value, bool) else None
    if shape.item:
        if not isinstance(value, list):
            return None
        words = [lexical(item, shape.item) or "" for item in value]
        return " ".join(words) if all(word.split() == [word] for word in words) else None
    if kind == "float" and isinstance(value, str) and value in SPECIAL_FLOATS:
        return value
    return _number(value, kind)


class _Writer:
    def __init__(self) -> None:
        self.faults: list[Fault] = []
        self._depth = 1

    def _add(self, fault: Fault) -> str:
        self.faults.append(fault)
        if len(self.faults) == MOST_FAULTS:
            raise refuse(self.faults)
        return ""

    def _mismatch(self, field: str, expected: str, value: Any) -> str:
        return self._add(fault_at(field, f"must be {expected}, but is {_found(value)}"))

    def refuse_unknown(self, obj: dict[Any, Any], known: Mapping[str, object], above: str) -> None:
        for key in obj:
            if key not in known:
                self._add(unknown(f"{above}{key}", str(key), known))

    def element(self, name: str, value: Any, shape: Shape, field: str, nil: bool = False) -> str:
        """Writes a JSON value as an XML element.

        Takes three stack frames per level, so that the deepest data allowed still fits.
        """
        if nil and value is None:
            return f"<{name}{_NIL}/>"
        if isinstance(value, dict) and (isinstance(shape, Complex) or "$xml" in value):
            return self._object(name, value, shape, field)
        simple = shape if isinstance(shape, Simple) else _ANY if shape is ANYTHING else shape.text
        if simple is None:
            return self._mismatch(field, "an object", value)
        return f"<{name}>{escape(self._text(value, simple, field))}</{name}>"

    def _text(self, value: Any, shape: Simple, field: str) -> str:
        text = lexical(value, shape)
        if text is not None:
            return text
        if isinstance(value, str) and (character := FORBIDDEN_CHARACTER.search(value)):
            return self._add(
                fault_at(field, f"may not hold the character U+{ord(character[0]):04X}")
            )
        return self._mismatch(field, wanted(shape), value)

    def _object(self, name: str, value: dict[Any, Any], shape: Shape, field: str) -> str:
        self._depth += 1
        if self._depth > XML_DEPTH:
            raise Refusal(Cause.LIMIT, f"The data is nested more than {XML_DEPTH} levels deep.")
        attributes = ""
        if isinstance(shape, Simple) or not value.keys() <= shape.members.keys():
            marked = {key: v for key, v in value.items() if str(key).startswith("@")}
            attributes = self._attributes(marked, shape, field)
            value = {key: v for key, v in value.items() if key not in marked}
        if isinstance(shape, Simple) or "$xml" in value or shape.form == "xml":
            content = self._xml(self._only("$xml", value, "", field), field)
        elif shape.text:
            content = escape(self._text(self._only("$value", value, "", field), shape.text, field))
        elif shape.form == "items":
            content = self._items(self._only("$items", value, [], field), shape, field)
        else:
            content = self._record(value, shape, field)
        self._depth -= 1
        return f"<{name}{attributes}>{content}</{name}>"

    def _only(self, key: str, value: dict[Any, Any], absent: Any, field: str) -> Any:
        self.refuse_unknown(value, {key: None}, field + "/")
        return value.get(key, absent)

    def _attributes(self, given: dict[str, Any], shape: Shape, field: str) -> str:
        declared = shape.attributes if isinstance(shape, Complex) else {}
        written = ""
        for number, (key, value) in enumerate(given.items()):
            if value is None:
                continue
            attribute = declared.get(key[1:])
            text = self._text(value, attribute.shape if attribute else _ANY, f"{field}/{key}")
            try:
                name = etree.QName(key[1:])
            except ValueError:
                self._add(unknown(f"{field}/{key}", key, (f"@{known}" for known in declared)))
                continue
            prefix = ""
            if name.namespace == "http://www.w3.org/XML/1998/namespace":
                prefix = "xml:"
            elif name.namespace:
                prefix = f"a{number}:"
                written += f' xmlns:a{number}="{quote(name.namespace)}"'
            elif not attribute and (field.count("/") == 0 or name.localname == "xmlns"):
                # Validation would not notice: it ignores a variable's own foreign attributes.
                self._add(unknown(f"{field}/{key}", key, (f"@{known}" for known in declared)))
            written += f' {prefix}{name.localname}="{quote(text)}"'
        return written

    def _xml(self, fragment: Any, field: str) -> str:
        if not isinstance(fragment, str):
            return self._mismatch(f"{field}/$xml", "XML text", fragment)
        try:
            return inner_xml(parse(f"<value>{fragment}</value>"))
        except Refusal as refusal:
            return self._add(Fault(f"<{field}> must hold XML. {refusal}", field))

    def _items(self, items: Any, shape: Complex, field: str) -> str:
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            return self._mismatch(f"{field}/$items", "a list of objects", items)
        parts, counts = [], dict.fromkeys(shape.members, 0)
        for item in items:
            self.refuse_unknown(item, shape.members, field + "/")
            for name in filter(counts.__contains__, item):
                counts[name] += 1
                path = f"{field}/{name}[{counts[name]}]"
                child = shape.members[name].child
                parts.append(self.element(name, item[name], child.shape, path, child.nillable))
        return "".join(parts)

    def _record(self, value: dict[Any, Any], shape: Complex, field: str) -> str:
        self.refuse_unknown(value, shape.members, field + "/")
        parts = []
        for name, member in shape.members.items():
            given, child, path = value.get(name), member.child, f"{field}/{name}"
            if given is None and (name not in value or member.repeats or not child.nillable):
                if member.required:
                    self._add(fault_at(path, "is missing"))
            elif not member.repeats:
                parts.append(self.element(name, given, child.shape, path, child.nillable))
            elif isinstance(given, list):
                for number, entry in enumerate(given, 1):
                    at = f"{path}[{number}]"
                    parts.append(self.element(name, entry, child.shape, at, child.nillable))
            else:
                self._mismatch(path, "a list", given)
        return "".join(parts)
