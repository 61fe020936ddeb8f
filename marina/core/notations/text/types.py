"""Turns the types of a model into XSD, and tells what a type looks like."""

import re
from collections.abc import Collection

from marina.core.datatypes import schema_error, shape_of
from marina.core.datatypes.builtin import XSD_TYPES
from marina.core.datatypes.library import XSD_NAMESPACE, Library, library_of
from marina.core.datatypes.shapes import Shape
from marina.core.documents import parse, quote
from marina.core.limits import SPECIFICATION_BYTES, TEXT_DEPTH
from marina.core.model import Net, Specification, Variable
from marina.core.notations.text.nodes import Node, TextError, quoted, suggestion
from marina.core.refusals import Refusal

PLAIN_TYPES = {
    "text": "string",
    "integer": "integer",
    "decimal": "decimal",
    "number": "decimal",
    "boolean": "boolean",
    "date": "date",
    "time": "time",
    "datetime": "dateTime",
    "duration": "duration",
    "file": "YDocumentType",
    "any": "anyType",
}
# How often a field occurs, by the words before its type.
OCCURRENCES = {
    "optional ": ' minOccurs="0"',
    "list of ": ' minOccurs="0" maxOccurs="unbounded"',
    "one or more ": ' maxOccurs="unbounded"',
}
_OPENING = f'<xs:schema xmlns:xs="{XSD_NAMESPACE}">'
_RESTRICTED = re.compile(r"(\S+)(?: from (\S+))?(?: (?:up )?to (\S+))?(?: matching (.+))?")
_VARIABLE_KEYS = {"required", "optional", "label", "hint", "multiline", "initial", "default"}
_FACETS = ("minInclusive", "maxInclusive", "pattern")


class Types:
    """All types are added first. After `close`, shapes can be asked for."""

    def __init__(self, named: dict[str, Node], xsd: Node | None) -> None:
        self._lines: list[tuple[str, int]] = []  # of XSD, each with its line in the text
        self._written = _library_in(xsd)
        self._own = set(named)
        self._unnamed: dict[str, str] = {}  # what a variable's type says -> the name that it got
        self._shapes: dict[tuple[str, str], Shape] = {}
        self._spec: Specification | None = None
        if xsd:
            self._lines += [
                (line, xsd.line + n) for n, line in enumerate(xsd.text().split("\n"), 1)
            ]

    def define(self, name: str, node: Node) -> None:
        if node.checked_name(name) in XSD_TYPES:
            node.fail(f"The type {quoted(name)} is built in. Choose another name.")
        self._define(f' name="{name}"', node, 1)

    def name_for(self, node: Node, variable: str) -> str:
        """The name of a variable's type, which is defined here if it is spelt out."""
        said = " ".join(node.value.split()) if isinstance(node.value, str) else ""
        if said and " " not in said:
            return self._known(node, said)
        if said in self._unnamed:
            return self._unnamed[said]
        if self._spec:
            node.fail(f'Give the type of {quoted(variable)} a name under "types", and use that.')
        name = f"{variable}Type"
        while self._is_taken(name):
            name += "_"
        self._own.add(name)
        self.define(name, node)
        if said:
            self._unnamed[said] = name
        return name

    def close(self) -> str:
        """The schema, once it is known to compile."""
        schema = "\n".join(
            [_OPENING, *(f"    {line}" for line, _ in self._lines), "    </xs:schema>"]
        )
        self._spec = holder_of(schema if self._lines else "")
        if error := schema_error(self._spec):
            line = self._lines[max(0, min(error[0] - 2, len(self._lines) - 1))][1]
            raise TextError(f"This type is not valid: {error[1]}", line, "types")
        return self._spec.schema

    def shape(self, variable: Variable, node: Node) -> Shape:
        assert self._spec
        key = Library.key_of(variable)
        if key not in self._shapes:
            if not library_of(self._spec).knows(variable):
                node.fail(f'"xsd" defines no {key[0]} {quoted(key[1])}.')
            try:
                self._shapes[key] = shape_of(self._spec, variable)
            except Refusal as refusal:
                node.fail(refusal.message)
        return self._shapes[key]

    def _is_taken(self, name: str) -> bool:
        return name in self._own or self._written.knows(Variable(name="", type=name))

    def _known(self, node: Node, name: str) -> str:
        if self._is_taken(name):
            return name
        if name.lower() not in PLAIN_TYPES:
            known: Collection[str] = [*PLAIN_TYPES, *sorted(self._own)]
            cure = suggestion(name, known) or ' Define it under "types", or use one such as text.'
            node.fail(f"There is no type {quoted(name)}.{cure}")
        return PLAIN_TYPES[name.lower()]

    def _reference(self, node: Node, name: str) -> str:
        name = self._known(node, name)
        return f"xs:{name}" if name in XSD_TYPES else name

    def _add(self, node: Node, depth: int, line: str) -> None:
        self._lines.append(("  " * depth + line, node.line))

    def _define(self, naming: str, node: Node, depth: int) -> None:
        if depth > TEXT_DEPTH:
            node.fail("This type is nested too deeply. Give its parts names of their own.")
        if isinstance(node.value, list):
            options = [("enumeration", entry.text()) for entry in node.value]
            if not options:
                node.expected("a list of at least one choice")
            self._restriction(naming, node, depth, "xs:string", options)
        elif isinstance(node.value, dict):
            self._record(naming, node, depth, node.value)
        elif node.filled().startswith(("list of ", "one or more ")):
            self._record(naming, node, depth, {"item": node})
        elif node.filled() == "required text":
            self._restriction(naming, node, depth, "xs:string", [("minLength", "1")])
        elif found := _RESTRICTED.fullmatch(node.filled()):
            facets = [(n, v) for n, v in zip(_FACETS, found.groups()[1:], strict=True) if v]
            self._restriction(naming, node, depth, self._reference(node, found[1]), facets)
        else:
            node.expected('a type such as "text", "list of date" or "integer from 1 to 9"')

    def _restriction(
        self, naming: str, node: Node, depth: int, base: str, facets: list[tuple[str, str]]
    ) -> None:
        self._add(node, depth, f'<xs:simpleType{naming}><xs:restriction base="{base}">')
        for facet, value in facets:
            self._add(node, depth + 1, f'<xs:{facet} value="{quote(value)}"/>')
        self._add(node, depth, "</xs:restriction></xs:simpleType>")

    def _record(self, naming: str, node: Node, depth: int, fields: dict[str, Node]) -> None:
        self._add(node, depth, f"<xs:complexType{naming}><xs:sequence>")
        for name, field in fields.items():
            start = f'<xs:element name="{field.checked_name(name)}"'
            if isinstance(field.value, dict):
                self._refuse_variable_keys(field, field.value)
            if isinstance(field.value, str):
                words = next((w for w in OCCURRENCES if field.filled().startswith(w)), "")
                start += OCCURRENCES.get(words, "")
                field = field.holding(field.filled().removeprefix(words).strip())
                if " " not in field.filled():
                    kind = self._reference(field, field.filled())
                    self._add(field, depth + 1, f'{start} type="{kind}"/>')
                    continue
            self._add(field, depth + 1, f"{start}>")
            self._define("", field, depth + 2)
            self._add(field, depth + 1, "</xs:element>")
        self._add(node, depth, "</xs:sequence></xs:complexType>")

    def _refuse_variable_keys(self, field: Node, keys: dict[str, Node]) -> None:
        """Refuses `{type: text, required: true}`, which would be a record with two fields."""
        for key in _VARIABLE_KEYS.intersection(keys) if "type" in keys else ():
            said = keys[key].value
            first = said.partition(" ")[0] if isinstance(said, str) else "text"
            is_type = first.lower() in PLAIN_TYPES or self._is_taken(first)
            if not is_type and not str(said).startswith((*OCCURRENCES, "required text")):
                field.fail(
                    f'A field of a record has only a type, such as "required text" or "optional'
                    f' date". To give {quoted(field.key)} other keys, make it a variable.'
                )


def holder_of(schema: str) -> Specification:
    """A specification with nothing but types, for the functions that describe them."""
    net = Net(id="", start="", end="", tasks={}, conditions={})
    return Specification(
        uri="", version="", schema=schema, schema_line=1, root=net, nets={}, gateways={}
    )


def _library_in(xsd: Node | None) -> Library:
    if xsd is None:
        return Library("")
    schema = f"{_OPENING}{xsd.text()}</xs:schema>"
    try:
        parse(schema, SPECIFICATION_BYTES)
    except Refusal as refusal:
        xsd.fail(f'In "xsd", counting from its own first line: {refusal.message}')
    return Library(schema)
