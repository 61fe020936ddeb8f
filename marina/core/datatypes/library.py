"""A specification's type definitions, rewritten so that every reference is a plain name.

Case data has no namespace, so the rewritten schema has none either. Imports and includes are left
out, which is why nothing here can reach a file or the network.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property

from lxml import etree

from marina.core.caching import cached
from marina.core.datatypes.builtin import XSD_TYPES, YAWL_TYPES_SCHEMA
from marina.core.documents import Element, local_name, parse, serialize
from marina.core.limits import SPECIFICATION_BYTES
from marina.core.model import Specification, Variable

XSD_NAMESPACE = "http://www.w3.org/2001/XMLSchema"
XSD = f"{{{XSD_NAMESPACE}}}"
EXTERNAL = ("import", "include", "redefine", "override")
_TYPE_REFERENCES = ("type", "base", "itemType", "memberTypes")
_OTHER_REFERENCES = ("ref", "substitutionGroup", "refer")

# The kind of a definition ("type", "element", "group", ...) and its name.
Key = tuple[str, str]


def _key(definition: Element) -> Key:
    kind = local_name(definition)
    return "type" if kind.endswith("Type") else kind, definition.get("name", "").strip()


class Library:
    def __init__(self, schema: str) -> None:
        top = list(parse(schema, 2 * SPECIFICATION_BYTES)) if schema else []
        self.external = [element for element in top if local_name(element) in EXTERNAL]
        self.written = [e for e in top if local_name(e) not in (*EXTERNAL, "annotation")]
        self._sources = {_key(element): element for element in self.written}
        self._rewritten: dict[Element, Element] = {}

    def knows(self, variable: Variable) -> bool:
        key = self.key_of(variable)
        return key[1].startswith("xs:") or self._source(key) is not None

    @staticmethod
    def key_of(variable: Variable) -> Key:
        if variable.element:
            return "element", variable.name
        name = variable.type or "anyType"
        return "type", f"xs:{name}" if name in XSD_TYPES else name

    def definition(self, key: Key) -> Element | None:
        source = self._source(key)
        return None if source is None else self.rewritten(source)

    def _source(self, key: Key) -> Element | None:
        return self._sources.get(key, _yawl_types().get(key))

    def rewritten(self, source: Element) -> Element:
        if source not in self._rewritten:
            self._rewritten[source] = self._rewrite(source, None)
        return self._rewritten[source]

    def _rewrite(self, source: Element, parent: Element | None) -> Element:
        if parent is None:
            copy = etree.Element(source.tag, nsmap={"xs": XSD_NAMESPACE})
        else:
            copy = etree.SubElement(parent, source.tag)
        copy.text = (source.text or "").strip() or None
        for name, value in source.items():
            if name in _TYPE_REFERENCES:
                value = " ".join(self._type_name(word, source) for word in value.split())
            elif name in _OTHER_REFERENCES:
                value = value.strip().rpartition(":")[2]
            elif name == "xpath":
                value = re.sub(r"(?<![\w.-])[\w.-]+:(?!:)", "", value)
            if name[0] != "{":
                copy.set(name, value)
        if source.tag != XSD + "documentation":
            for child in source:
                if child.tag != XSD + "appinfo":
                    self._rewrite(child, copy)
        return copy

    def _type_name(self, written: str, context: Element) -> str:
        prefix, _, name = written.rpartition(":")
        if name not in XSD_TYPES:
            return name
        own = ("type", name) in self._sources and context.nsmap.get(prefix or None) != XSD_NAMESPACE
        return name if own else f"xs:{name}"

    @cached_property
    def substitutes(self) -> dict[Key, list[Key]]:
        """What data may put in a definition's place: derived types and substituting elements."""
        found = defaultdict(list)
        for key, source in self._sources.items():
            if head := source.get("substitutionGroup"):
                found["element", head.rpartition(":")[2]].append(key)
            if source.tag == XSD + "complexType":
                for derivation in source.iterfind("*/*[@base]"):
                    found["type", derivation.get("base", "").rpartition(":")[2]].append(key)
        return dict(found)

    def needed_for(self, keys: Iterable[Key]) -> Iterator[Element]:
        """These definitions and all that they lead to."""
        waiting = list(keys)
        seen: set[Key] = set()
        while waiting:
            key = waiting.pop()
            if key in seen:
                continue
            seen.add(key)
            if key == _EVERYTHING:
                waiting += self._sources
            elif (definition := self.definition(key)) is not None:
                yield definition
                waiting += [*references(definition), *self.substitutes.get(key, ())]


_EVERYTHING: Key = ("*", "*")


def references(definition: Element) -> Iterator[Key]:
    for element in definition.iter():
        kind = local_name(element)
        if kind in ("any", "anyAttribute", "keyref") and element.get("processContents") != "skip":
            yield _EVERYTHING
        for name, value in element.items():
            if name in _TYPE_REFERENCES:
                yield from (("type", word) for word in value.split())
            elif name in ("ref", "substitutionGroup"):
                yield kind, value


def schema_text(definitions: Iterable[Element], extra: str = "") -> str:
    body = "".join(map(serialize, definitions))
    return f'<xs:schema xmlns:xs="{XSD_NAMESPACE}">{extra}{body}</xs:schema>'


@cache
def _yawl_types() -> dict[Key, Element]:
    return {_key(element): element for element in parse(YAWL_TYPES_SCHEMA)}


@cached
def library_of(spec: Specification) -> Library:
    return Library(spec.schema)
