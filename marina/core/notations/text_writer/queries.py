"""Finds the expression that stands for a query. A guess counts only if it translates back."""

import re
from contextlib import suppress
from typing import Any

from marina.core.documents import parse
from marina.core.model import Query
from marina.core.notations.text import queries
from marina.core.notations.text.flows import ALWAYS, OR_OTHERWISE, OTHERWISE
from marina.core.notations.text.nodes import Node, TextError
from marina.core.notations.text.operands import Operand, Scope
from marina.core.refusals import Refusal

_STRING_OR_SPACE = re.compile(r"""('[^']*'|"[^"]*")|\s+""")
_ENCLOSED = re.compile(r"<[^<>]+>\s*\{(.*)\}\s*</[^<>]+>", re.DOTALL)
_SPELLINGS = [
    (
        r"\(\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)"
        r" ! adjust-dateTime-to-timezone\(\., implicit-timezone\(\)\)\)",
        r"\1",
    ),
    (r"\(([\w.]+) = \('true', '1'\)\)", r"\1"),
    (r"xs:(?:integer|decimal|double|date|dateTime)\(([\w.]+)\)", r"\1"),
    (r"timer\(([\w.-]+)\) *= *'expired'", r"expired(\1)"),
    (r"\b(true|false)\(\)", r"\1"),
    (r"current-date\(\)", "today()"),
    (r"current-dateTime\(\)", "now()"),
    (" div ", " / "),
    (" mod ", " % "),
    (r"(?<=[\w')])(!?=|[<>]=?)(?=[\w'(])", r" \1 "),
]
_TEXT_OR_ELEMENT = re.compile(r"/text\(\)(?=='[^'])")


def same_query(one: str, other: str) -> bool:
    """Apart from spacing, the name of a loop's variable, and `text()` before `= 'text'`."""
    return _normal(one) == _normal(other)


def _normal(query: str) -> str:
    if loop := re.match(r"for (\$\w+) in", query):
        query = re.sub(re.escape(loop[1]) + r"\b", "$e", query)
    if "{" in query or not query.startswith("<"):
        query = _STRING_OR_SPACE.sub(lambda found: found[1] or "", query)
    return _TEXT_OR_ELEMENT.sub("", query)


def guess(query: str, root: str) -> str:
    if enclosed := _ENCLOSED.fullmatch(query):
        query = enclosed[1].strip()
    path = rf"(?<![\w/])/{re.escape(root)}((?:/[\w-]+(?![\w(-]))+)(?:/text\(\)|/node\(\)|/\*)?"
    text = re.sub(path, lambda found: found[1][1:].replace("/", "."), query)
    for pattern, plain in _SPELLINGS:
        text = re.sub(pattern, plain, text)
    return text


def raw(query: Query) -> Any:
    plain = queries.is_xquery(query.text) and not query.text.endswith(OR_OTHERWISE)
    return query.text if plain else {"xquery": query.text}


def write_predicate(query: Query, scope: Scope) -> Any:
    text = guess(query.text, scope.root)
    with suppress(TextError):
        if text not in (ALWAYS, OTHERWISE) and same_query(
            queries.predicate(Node(text, 0), scope).text, query.text
        ):
            return text
    return raw(query)


def write_number(query: Query, scope: Scope) -> Any:
    text = guess(query.text, scope.root)
    with suppress(TextError):
        if same_query(queries.number(Node(text, 0), scope).text, query.text):
            return text
    return raw(query)


def write_mapping(name: str, query: Query, scope: Scope) -> tuple[str, str, Operand | None]:
    """A key of `keys.SOURCE`, its value, and what it gives unless it is XQuery."""
    with suppress(TextError, Refusal):
        if "{" in query.text:
            kind, text = "from", guess(query.text, scope.root)
        else:
            kind, text = "text", parse(query.text).text or ""
        again, operand = queries.mapping(name, kind, Node(text, 0), scope)
        if same_query(again.text, query.text):
            return kind, text, operand
    return "xquery", query.text, None
