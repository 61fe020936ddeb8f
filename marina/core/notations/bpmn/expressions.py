"""Translates simple conditions into XQuery: `${…}`, FEEL, and XPath on data objects.

The three differ little at this size, so one grammar reads them all.
"""

import re
from dataclasses import dataclass, field

from marina.core.expressions.atoms import string_literal
from marina.core.notations.bpmn.graph import NET, xml_name

Path = tuple[str, ...]  # a variable, and the fields within it

_LONGEST = 2000
_DEEPEST = 30
_WRAPPED = re.compile(r"[$#]\{(.*)\}|=(.*)", re.DOTALL)
_TOKEN = re.compile(
    r"""\s*(?:(?:\w+[:.])?(?:getDataObject|getVariable)\(\s*['"](?P<quoted>[^'"]+)['"]\s*\)
    |(?P<number>[0-9]+(?:\.[0-9]+)?)(?![\w.])|(?P<string>"[^"\\]*"|'[^'\\]*')
    |(?P<word>[^\W\d]\w*(?:\.[^\W\d]\w*)*)|(?P<sign>[<>=!]=|&&|\|\||[-+*/%<>=!(),\[\]]))""",
    re.VERBOSE,
)
_SYNONYMS = {
    "&&": "and",
    "||": "or",
    "!": "not",
    "==": "=",
    "eq": "=",
    "ne": "!=",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "/": "div",
    "%": "mod",
    "True": "true",
    "False": "false",
    "None": "null",
}
_KEYWORDS = {*_SYNONYMS.values(), "empty", "in", "between", "some", "every", "if", "satisfies"}
_COMPARISONS = ("=", "!=", "<", "<=", ">", ">=")


class Unreadable(Exception):
    pass


@dataclass(slots=True)
class Expression:
    query: str = ""
    type: str = ""
    types: dict[Path, str] = field(default_factory=dict)  # of what it reads; "" where it is open
    constants: dict[Path, list[str]] = field(default_factory=dict)  # that text is compared with
    nullable: set[str] = field(default_factory=set)  # variables that it tests for a value
    is_marked: bool = False  # written as code, where `approved` might also be a mere label
    variable: Path = ()  # if it is nothing but that
    constant: str | None = None


@dataclass(slots=True)
class _Term:
    query: str
    type: str
    path: Path = ()
    constant: str | None = None


def path_query(path: Path) -> str:
    return f"/{NET}/{'/'.join(path)}"


def negation(query: str) -> str:
    return f"not({query})"


def is_code(text: str) -> bool:
    return bool(_WRAPPED.fullmatch(text.strip()))


def translate(text: str, wanted: str = "boolean") -> Expression | None:
    """`wanted` is an XSD type, or empty for any. None if the text is not simple enough."""
    text = text.strip()
    wrapped = _WRAPPED.fullmatch(text)
    try:
        parser = _Parser(wrapped[wrapped.lastindex or 0] if wrapped else text)
        parser.result.is_marked |= bool(wrapped)
        return parser.read(wanted)
    except Unreadable:
        return None


def _tokens(text: str) -> list[tuple[str, str]]:
    tokens: list[tuple[str, str]] = []
    place, text = 0, text.rstrip()
    while place < len(text):
        found = _TOKEN.match(text, place)
        if found is None or len(text) > _LONGEST:
            raise Unreadable
        place, kind = found.end(), found.lastgroup or ""
        value = found[kind]
        if kind == "sign" or (kind == "word" and _SYNONYMS.get(value, value) in _KEYWORDS):
            tokens.append(("sign", _SYNONYMS.get(value, value)))
        elif kind == "word" and tokens and tokens[-1][0] == "word":  # FEEL's names have spaces
            tokens[-1] = (kind, f"{tokens[-1][1]} {value}")
        else:
            tokens.append((kind, value))
    return tokens


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens = _tokens(text)[::-1]
        self._depth = 0
        self.result = Expression(is_marked=any(kind == "quoted" for kind, _ in self._tokens))

    def read(self, wanted: str) -> Expression:
        term = self._or()
        if self._tokens:
            raise Unreadable
        self.result.type = wanted or term.type
        self.result.query = self._as(term, self.result.type)
        self.result.variable, self.result.constant = term.path, term.constant
        return self.result

    def _take(self, *signs: str) -> str:
        if self._tokens and self._tokens[-1][0] == "sign" and self._tokens[-1][1] in signs:
            return self._tokens.pop()[1]
        return ""

    def _expect(self, *signs: str) -> None:
        if not self._take(*signs):
            raise Unreadable

    def _as(self, term: _Term, wanted: str) -> str:
        """The term's query. A variable gets its type from its use."""
        if not term.path:
            if term.type != wanted or wanted == "null":
                raise Unreadable
            return term.query
        known = self.result.types.get(term.path, "")
        if known and wanted and known != wanted:
            raise Unreadable
        self.result.types[term.path] = known or wanted
        return f"{term.query} = 'true'" if wanted == "boolean" else term.query

    def _nest(self) -> None:
        self._depth += 1
        if self._depth > _DEEPEST:
            raise Unreadable

    def _or(self) -> _Term:
        self._nest()
        term = self._and()
        while self._take("or"):
            term = self._logical(term, "or", self._and())
        self._depth -= 1
        return term

    def _and(self) -> _Term:
        term = self._not()
        while self._take("and"):
            term = self._logical(term, "and", self._not())
        return term

    def _logical(self, left: _Term, sign: str, right: _Term) -> _Term:
        return _Term(
            f"({self._as(left, 'boolean')} {sign} {self._as(right, 'boolean')})", "boolean"
        )

    def _not(self) -> _Term:
        if not self._take("not"):
            return self._comparison()
        self._nest()
        term = self._not()
        self._depth -= 1
        query = self._as(term, "boolean")
        # A variable without a value is neither true nor false.
        return _Term(f"{term.query} = 'false'" if term.path else negation(query), "boolean")

    def _comparison(self) -> _Term:
        if self._take("empty"):
            return self._compare(self._sum(), "=", _Term("", "null"))
        left = self._sum()
        if sign := self._take(*_COMPARISONS):
            return self._compare(left, sign, self._sum())
        if self._take("between"):
            above = self._compare(left, ">=", self._sum())
            self._expect("and")
            return self._logical(above, "and", self._compare(left, "<=", self._sum()))
        if not self._take("in"):
            return left
        self._expect("(", "[")
        term = self._compare(left, "=", self._sum())
        while self._take(","):
            term = self._logical(term, "or", self._compare(left, "=", self._sum()))
        self._expect(")", "]")
        return term

    def _compare(self, left: _Term, sign: str, right: _Term) -> _Term:
        if sign == "!=":  # which XQuery makes false for a variable without a value
            return _Term(negation(self._compare(left, "=", right).query), "boolean")
        if sign == "=" and right.path and not left.path:
            left, right = right, left
        kind = left.type or right.type or ("" if sign == "=" else "decimal")
        if sign == "=" and left.path and right.type == "null":
            self._as(left, "")
            self.result.nullable.add(left.path[0])
            return _Term(f"empty({path_query(left.path)}/node())", "boolean")
        one, other = self._as(left, kind), self._as(right, kind)
        if kind == "boolean":
            if sign != "=":
                raise Unreadable
            if left.path and right.constant:
                return _Term(f"{left.query} = '{right.constant}'", "boolean")
            one, other = f"({one})", f"({other})"
        elif kind == "decimal" and left.path and right.path:
            one, other = f"number({one})", f"number({other})"
        elif kind == "string" and left.path and right.constant is not None:
            self.result.constants.setdefault(left.path, []).append(right.constant)
            one = one if right.constant else f"string({path_query(left.path)})"
        return _Term(f"{one} {sign} {other}", "boolean")

    def _sum(self) -> _Term:
        term = self._product()
        while sign := self._take("+", "-"):
            term = self._arithmetic(term, sign, self._product())
        return term

    def _product(self) -> _Term:
        term = self._value()
        while sign := self._take("*", "div", "mod"):
            term = self._arithmetic(term, sign, self._value())
        return term

    def _arithmetic(self, left: _Term, sign: str, right: _Term) -> _Term:
        # An untyped value would be a double, in which 0.1 + 0.2 is not 0.3.
        one, other = (
            f"xs:decimal({self._as(term, 'decimal')})" if term.path else self._as(term, "decimal")
            for term in (left, right)
        )
        return _Term(f"({one} {sign} {other})", "decimal")

    def _value(self) -> _Term:
        if self._take("("):
            term = self._or()
            self._expect(")")
            return term
        if word := self._take("true", "false"):
            return _Term(f"{word}()", "boolean", constant=word)
        if self._take("null"):
            return _Term("", "null")
        minus, bracket = self._take("-"), self._take("[")
        kind, value = self._tokens.pop() if self._tokens else ("", "")
        if bracket:
            self._expect("]")
        if kind == "number" and not bracket:
            return _Term(minus + value, "decimal", constant=minus + value)
        if kind == "string" and not (minus or bracket):
            return _Term(string_literal(value[1:-1]), "string", constant=value[1:-1])
        if kind not in ("word", "quoted") or minus or value.count(".") > 5:
            raise Unreadable
        path = tuple(map(xml_name, value.split(".")))
        return _Term(f"{path_query(path)}/text()", "", path)
