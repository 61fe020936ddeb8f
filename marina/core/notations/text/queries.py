"""Makes a task's predicates and mappings from expressions, text with placeholders, or XQuery."""

import re

from marina.core.documents import escape
from marina.core.expressions.atoms import string_literal
from marina.core.model import Query
from marina.core.notations.text import keys
from marina.core.notations.text.expressions import translate, truth_of
from marina.core.notations.text.nodes import Node, quoted
from marina.core.notations.text.operands import NUMBERS, Operand, Scope

_PLACEHOLDER = re.compile(r"(\{\{|\}\}|\$\{[^{}]*\}|\{[^{}]*\})")


def is_xquery(text: str) -> bool:
    return text.startswith(("/", "<"))


def source_in(node: Node, fields: dict[str, Node] | None = None) -> tuple[str, Node] | None:
    """Where a value comes from: a key of `keys.SOURCE` and its value."""
    if not isinstance(node.value, dict):
        if node.value == "":
            return None
        return "xquery" if is_xquery(node.filled()) else "from", node
    fields = node.fields(keys.SOURCE, "an expression") if fields is None else fields
    given = [(key, fields[key]) for key in keys.SOURCE if key in fields]
    if len(given) > 1:
        node.fail(f'{quoted(node.key)} has "{given[0][0]}" and "{given[1][0]}". Keep one.')
    return given[0] if given else None


def predicate(node: Node, scope: Scope) -> Query:
    kind, source = source_in(node) or node.expected('a condition, or "otherwise"')
    text = source.filled()
    return Query(text if kind == "xquery" else truth_of(text, source, scope), node.line)


def number(node: Node, scope: Scope) -> Query:
    kind, source = source_in(node) or node.expected("a number")
    if kind == "xquery":
        return Query(source.filled(), node.line)
    operand = translate(source.filled(), source, scope)
    if operand.kind not in NUMBERS:
        node.expected("a number")
    return Query(operand.content, node.line)


def mapping(name: str, kind: str, source: Node, scope: Scope) -> tuple[Query, Operand | None]:
    """The query that gives the element `name`, and its value unless that is in XQuery."""
    if kind == "xquery":
        return Query(source.filled(), source.line), None
    if kind == "text":
        operand = template(source, scope)
        if operand.literal and (text := source.text()).strip() and not re.search("[{}]", text):
            return Query(f"<{name}>{escape(text)}</{name}>", source.line), operand
    else:
        operand = translate(source.filled(), source, scope)
        if operand.repeats:
            source.fail(f"{quoted(source.text())} is many values. Name the record that has them.")
    return element(name, operand.content, source.line), operand


def element(name: str, content: str, line: int) -> Query:
    return Query(f"<{name}>{{{content}}}</{name}>", line)


def template(node: Node, scope: Scope, escaping: str = "") -> Operand:
    """Text with `{expressions}`. `{{` is a brace, and `${...}` is left for the codelet.

    `escaping` names the XQuery function that each value goes through.
    """
    *pairs, (text, _) = template_parts(node, scope, escaping)
    if not pairs:
        return Operand(string_literal(text), "string", literal=True)
    parts = "".join(f"{string_literal(before)}, {value}, " for before, value in pairs)
    return Operand(f"concat({parts}{string_literal(text)})", "string")


def template_parts(node: Node, scope: Scope, escaping: str = "") -> list[tuple[str, str]]:
    """Pairs of fixed text and the query of the value after it. The last has no query."""
    parts: list[tuple[str, str]] = []
    text = ""
    for position, piece in enumerate(_PLACEHOLDER.split(node.text())):
        if position % 2 and piece[0] == "$" and scope.has(piece[2:-1].split(".")[0].strip(), node):
            cure = f"Write {piece[1:60]}, or {{'$'}}{piece[1:60]} for a dollar sign before it."
            node.fail(f"{quoted(piece)} would not be filled in. {cure}")
        if position % 2 == 0 or piece[0] == "$":
            text += piece
        elif piece in ("{{", "}}"):
            text += piece[0]
        else:
            operand = translate(piece[1:-1], node, scope)
            if operand.repeats or operand.kind == "record":
                node.fail(f"{quoted(piece)} is not one value. Name a field of it.")
            value = f"string({operand.query})"
            # What a URL starts with is its address, and not a part that needs escaping.
            escaped = escaping and bool(parts or text)
            parts.append((text, f"{escaping}({value})" if escaped else value))
            text = ""
    return [*parts, (text, "")]
