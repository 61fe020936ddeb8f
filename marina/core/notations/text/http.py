"""Makes the settings of the Http codelet, and the queries that write and read its JSON."""

import json
import re

from marina.core.datatypes.shapes import Complex, Shape
from marina.core.expressions.atoms import string_literal
from marina.core.notations.text import queries
from marina.core.notations.text.expressions import PATH, translate
from marina.core.notations.text.nodes import Node, quoted
from marina.core.notations.text.operands import NUMBERS, Operand, at_path, kind_of
from marina.core.notations.text.parameters import Parameters
from marina.core.notations.text.variables import only_list, typed, variable_named
from marina.core.secret_references import MARK

_CALL = re.compile(r"(?:(GET|POST|PUT|PATCH|DELETE) +)?((?:https?://|\$?\{).+)", re.IGNORECASE)
_OUTPUTS = {"response": "string", "status": "integer"}
_MEMBERS = re.compile(r"response((?:\.[\w-]+)+)")
_MOST_FIELDS = 500
_DEEPEST = 10


def read_call(fields: dict[str, Node], data: Parameters) -> None:
    node = fields["http"]
    call = _CALL.fullmatch(node.filled()) or node.expected('like "GET https://example.org/{id}"')
    if call[1]:
        data.called.attributes["method"] = call[1].upper()
    set_text("url", node.holding(call[2]), data, "encode-for-uri")
    if headers := fields.get("headers"):
        lines = (f"{name}: {value.filled()}" for name, value in headers.mapping().items())
        # A value from the case must not be able to start a header of its own.
        set_text("headers", headers.holding("\n".join(lines)), data, "normalize-space")
    if (body := fields.get("body")) and isinstance(body.value, str):
        set_text("body", body, data)
    elif body and _names_secret(body):
        data.called.attributes["body"] = _Json(body).with_secrets(body, data)
    elif body:
        query = _serialized(_Json(body).object(body, data))
        data.give("body", queries.element("body", query, body.line))


def _serialized(query: str) -> str:
    return f"serialize({query}, map {{'method': 'json'}})"


def _names_secret(node: Node) -> bool:
    if isinstance(node.value, str):
        return MARK in node.value
    return any(map(_names_secret, node.entries().values()))


def _as_input(setting: str, query: str, node: Node, data: Parameters) -> str:
    """Gives a value an input of its own, and returns the reference to that."""
    name = f"{setting}_{len(data.called.inputs) + 1}"
    data.give(name, queries.element(name, query, node.line))
    return f"${{input:{name}}}"


def set_text(setting: str, node: Node, data: Parameters, escaping: str = "") -> None:
    """Fixed text is an attribute, and text with placeholders an input.

    Text that names a secret stays an attribute, apart from the case's values in it.
    """
    if MARK in node.text():
        data.called.attributes[setting] = "".join(
            text + (query and _as_input(setting, query, node, data))
            for text, query in queries.template_parts(node, data.before, escaping)
        )
        return
    value = queries.template(node, data.before, escaping)
    if value.literal:
        data.called.attributes[setting] = node.text().replace("{{", "{").replace("}}", "}")
    else:
        data.give(setting, queries.element(setting, value.query, node.line))


def write_response(entries: dict[str, Node], data: Parameters) -> dict[str, Node]:
    """Maps the entries of `writes` that are members of the JSON response, and gives the rest."""
    rest = {}
    for name, node in entries.items():
        said = node.value if isinstance(node.value, str) else ""
        if node.value == "" and name not in _OUTPUTS:
            steps = [name]
        elif members := _MEMBERS.fullmatch(said):
            steps = members[1][1:].split(".")
        elif said == "response" and kind_of(_shape(node, data)) == "record":
            steps = []
        else:
            rest[name] = node
            for output in _OUTPUTS.keys() & PATH.findall(said):
                _declare(output, node, data)
            continue
        _declare("response", node, data)
        # An entry of an array is counted from 1, as in forms and spreadsheets.
        lookups = "".join(f"?({s if s.isdecimal() else string_literal(s)})" for s in steps)
        value = f"parse-json(/{data.called.id}/response){lookups}"
        content = _Json(node).content(value, _shape(node, data), 0)
        data.map_output(name, queries.element(name, content, node.line))
    return rest


def _shape(node: Node, data: Parameters) -> Shape:
    return data.types.shape(variable_named(node.key, node, data.net), node)


def _declare(output: str, node: Node, data: Parameters) -> None:
    data.declare_output(Node("", node.line, output), {}, typed(output, _OUTPUTS[output]))


class _Json:
    """XQuery between JSON and typed XML, written out field by field."""

    def __init__(self, node: Node) -> None:
        self._node, self._fields = node, 0

    def _count(self, depth: int) -> None:
        self._fields += 1
        if self._fields > _MOST_FIELDS or depth > _DEEPEST:
            self._node.fail(f"{quoted(self._node.key)} has too many fields or levels for JSON.")

    def content(self, value: str, shape: Shape, depth: int) -> str:
        """The content of an element, from a JSON value."""
        self._count(depth)
        kind = kind_of(shape)
        if kind != "record" or not isinstance(shape, Complex):
            # JSON's numbers are doubles, which print as 1.0E6.
            # What is no number stays as it is, for the refusal to quote.
            digits = "format-number(number(.), '0.###############')"
            exact = f"(if (. castable as xs:double) then {digits} else .)"
            return f"({value}) ! {exact}" if kind in ("integer", "decimal") else value
        parts = []
        for name, member in shape.members.items():
            found = f"({value})?({string_literal(name)})"
            if only_list(shape) and name == "item":
                found = f"({value})"
            inner = self.content(f"$v{depth}", member.child.shape, depth + 1)
            each = f"{found}{'?*' * member.repeats}"
            parts.append(f"for $v{depth} in {each} return <{name}>{{{inner}}}</{name}>")
        return f"({', '.join(parts)})"

    def object(self, node: Node, data: Parameters, depth: int = 0) -> str:
        members = []
        for name, entry in node.entries().items():
            members.append(f"{string_literal(name)}: {self._member(name, entry, data, depth)}")
        return f"map {{{', '.join(members)}}}"

    def _member(self, name: str, entry: Node, data: Parameters, depth: int) -> str:
        self._count(depth)
        if isinstance(entry.value, dict) and list(entry.value) == ["text"]:
            return queries.template(entry.value["text"], data.before).query
        if isinstance(entry.value, str):
            return self._value(translate(entry.value or name, entry, data.before), depth)
        return self.object(entry, data, depth + 1)

    def with_secrets(self, node: Node, data: Parameters, depth: int = 0) -> str:
        """The JSON of a part that names secrets, with references to them and to inputs."""
        self._count(depth)
        if isinstance(node.value, dict) and list(node.value) == ["text"]:
            node = node.value["text"]
        if isinstance(node.value, str):
            content = ""
            for text, query in queries.template_parts(node, data.before):
                unquoted = f"""replace({_serialized(query)}, '^"|"$', '')"""
                content += json.dumps(text)[1:-1]
                content += query and _as_input("body", unquoted, node, data)
            return f'"{content}"'
        members = []
        for name, entry in node.entries().items():
            if _names_secret(entry):
                value = self.with_secrets(entry, data, depth + 1)
            else:
                query = _serialized(self._member(name, entry, data, depth))
                value = _as_input("body", query, entry, data)
            members.append(f"{json.dumps(name)}: {value}")
        return f"{{{', '.join(members)}}}"

    def _value(self, operand: Operand, depth: int) -> str:
        self._count(depth)
        if operand.shape and operand.entries.query.endswith("/item"):
            operand = operand.entries
        if operand.shape and operand.repeats:
            entry = self._value(at_path(f"$v{depth}", operand.shape, False), depth + 1)
            return f"array {{for $v{depth} in {operand.query} return {entry}}}"
        if operand.kind == "record" and isinstance(operand.shape, Complex):
            members = (
                f"'{name}': "
                + self._value(
                    at_path(f"{operand.query}/{name}", m.child.shape, m.repeats), depth + 1
                )
                for name, m in operand.shape.members.items()
            )
            return f"map {{{', '.join(members)}}}"
        typed_value = operand.kind in (*NUMBERS, "boolean")
        return f"({operand.exact})" if typed_value else f"string({operand.query})"
