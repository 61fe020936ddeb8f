"""Writes XSD types as records, choices and lists. What those cannot say stays XSD."""

import re
from copy import deepcopy
from typing import Any

from lxml import etree

from marina.core.datatypes.builtin import XSD_TYPES
from marina.core.datatypes.library import XSD, XSD_NAMESPACE, library_of
from marina.core.documents import Element, local_name, serialize
from marina.core.model import Specification
from marina.core.notations.text_writer.emitting import Block, Fields, filled

_PLAIN_NAMES = {"string": "text", "dateTime": "datetime", "YDocumentType": "file", "anyType": "any"}
_OCCURRENCES = {
    ("1", "1"): "",
    ("0", "1"): "optional ",
    ("0", "unbounded"): "list of ",
    ("1", "unbounded"): "one or more ",
}
_FACETS = {"minInclusive": "from", "maxInclusive": "to", "pattern": "matching"}


class _OnlyXsd(Exception):
    """The notation has no words for this definition."""


class TypeWriter:
    def __init__(self, spec: Specification) -> None:
        library = library_of(spec)
        self._definitions = [library.rewritten(source) for source in library.written]
        self._names = {definition.get("name", "") for definition in self._definitions}

    def name(self, kind: str) -> str:
        if not kind:
            return "untyped"
        kind = kind.removeprefix("xs:")
        plain = _PLAIN_NAMES.get(kind, kind)
        return kind if plain in self._names or kind in self._names else plain

    def sections(self) -> Fields:
        types, rest = Block(), []
        for definition in self._definitions:
            name, inner = definition.get("name", ""), Block()
            try:
                if name in XSD_TYPES or name in types or set(definition.keys()) != {"name"}:
                    raise _OnlyXsd
                types[name] = self._type(definition, inner)
                types |= inner
            except _OnlyXsd:
                copy = deepcopy(definition)
                etree.indent(copy)
                rest.append(serialize(copy).replace(f' xmlns:xs="{XSD_NAMESPACE}"', "", 1) + "\n")
        return filled(types=types, xsd="".join(rest))

    def _reference(self, name: str) -> str:
        if name.removeprefix("xs:") in XSD_TYPES & self._names:
            raise _OnlyXsd
        return self.name(name)

    def _type(self, definition: Element, inner: Fields) -> Any:
        """Types inside it that need a name are added to `inner`."""
        if len(definition) != 1:
            raise _OnlyXsd
        body = definition[0]
        if (definition.tag, body.tag) == (XSD + "simpleType", XSD + "restriction"):
            return self._restriction(body)
        if (definition.tag, body.tag) != (XSD + "complexType", XSD + "sequence") or body.keys():
            raise _OnlyXsd
        record = {field.get("name", ""): self._field(field, inner) for field in body}
        if len(record) != len(body):
            raise _OnlyXsd
        if list(record) == ["item"] and str(record["item"]).startswith(("list of", "one or more")):
            return record["item"]
        return record

    def _restriction(self, body: Element) -> Any:
        facets = [(local_name(facet), facet.get("value", "")) for facet in body]
        base = body.get("base", "")
        if not base or any(len(facet) for facet in body):
            raise _OnlyXsd
        if base == "xs:string" and {name for name, _ in facets} == {"enumeration"}:
            return [value for _, value in facets]
        values = dict(facets)
        plain = all(re.fullmatch(r"\S+", value) for value in values.values())
        if len(values) < len(facets) or not values.keys() <= _FACETS.keys() or not plain:
            raise _OnlyXsd
        words = (f" {word} {values[name]}" for name, word in _FACETS.items() if name in values)
        return self._reference(base) + "".join(words)

    def _field(self, field: Element, inner: Fields) -> Any:
        occurs = _OCCURRENCES.get((field.get("minOccurs", "1"), field.get("maxOccurs", "1")))
        plain = set(field.keys()) <= {"name", "type", "minOccurs", "maxOccurs"}
        if field.tag != XSD + "element" or occurs is None or not plain:
            raise _OnlyXsd
        if not len(field):
            return occurs + self._reference(field.get("type", "xs:anyType"))
        if len(field) > 1 or field[0].keys():
            raise _OnlyXsd
        said = self._type(field[0], inner)
        if not occurs and not isinstance(said, str):
            return said
        name = f"{field.get('name')}Type"
        while name in self._names:
            name += "_"
        self._names.add(name)
        inner[name] = said
        return occurs + name
