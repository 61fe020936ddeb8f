"""Translates expressions such as `cost > 1000 and not urgent` into XQuery, checking their types."""

import re
from collections.abc import Callable
from typing import NoReturn

from marina.core.expressions.atoms import string_literal
from marina.core.notations.text.attributes import id_of
from marina.core.notations.text.nodes import Node, quoted, suggestion
from marina.core.notations.text.operands import NUMBERS, TIMES, Operand, Scope

_NAME = r"[^\W\d]\w*(?:-[^\W\d]\w*)*"
PATH = re.compile(rf"{_NAME}(?:\.{_NAME})*")
_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_TOKEN = re.compile(rf"""'[^']*'|"[^"]*"|{_NUMBER.pattern}|{PATH.pattern}|[=!<>]=|&&|\|\||\S""")
_COMPARISONS = ("=", "==", "!=", "<", "<=", ">", ">=")
_CURES = {
    "&&": 'Write "and".',
    "||": 'Write "or".',
    "!": 'Write "not".',
    "$": "Name a variable without a dollar sign.",
    "{": "Name a variable without braces.",
    "'": "Close the quote.",
    '"': "Close the quote.",
    ",": "Write a number with a point and no separators, as in 1250.50.",
    **dict.fromkeys("\u201c\u201d\u2018\u2019", "Use straight quotes."),
}
_IN_WORDS = {"string": "text", "boolean": "true or false", "dayTimeDuration": "a duration"}
_MOST_TOKENS = 1000
_DEEPEST = 20
_FUNCTIONS = {
    "count": ("list",),
    "sum": ("list",),
    "empty": ("anything",),
    "length": ("text",),
    "contains": ("text", "text"),
    "starts_with": ("text", "text"),
    "round": ("number", "number"),
    "days": ("number",),
    "today": (),
    "now": (),
    "expired": ("task",),
}


def translate(text: str, node: Node, scope: Scope) -> Operand:
    return _Parser(text, node, scope).whole()


def truth_of(text: str, node: Node, scope: Scope) -> str:
    parser = _Parser(text, node, scope)
    return parser.truth(parser.whole())


def _described(operand: Operand) -> str:
    if operand.repeats:
        return "a list"
    return (
        "a number" if operand.kind in NUMBERS else _IN_WORDS.get(operand.kind, f"a {operand.kind}")
    )


class _Parser:
    """Recursive descent. Brackets stay where they were, as XQuery's precedence is the same."""

    def __init__(self, text: str, node: Node, scope: Scope) -> None:
        self._text, self._node, self._scope = text, node, scope
        self._tokens = ["", *reversed(_TOKEN.findall(text))]
        self._depth = 0
        if len(self._tokens) > _MOST_TOKENS:
            self._fail("it is too long. Work out its parts in variables")

    def whole(self) -> Operand:
        result = self._choice()
        self._expect("")
        return result

    def truth(self, operand: Operand) -> str:
        if operand.kind != "boolean" or operand.repeats:
            self._fail(
                f"true or false is needed, not {_described(operand)}. Compare it, or use empty()"
            )
        return operand.exact

    def _fail(self, complaint: str) -> NoReturn:
        self._node.fail(f"In {quoted(self._text)}, {complaint.rstrip('.')}.".replace("?.", "?"))

    def _take(self, *wanted: str) -> str:
        return self._tokens.pop() if self._tokens[-1] in wanted else ""

    def _expect(self, wanted: str) -> None:
        if wanted == ")" and not self._tokens[-1]:
            self._unexpected('Add ")". Inside braces, put a value with a comma in quotes.')
        if self._tokens[-1] != wanted:
            self._unexpected(f'Add "{wanted}".' if wanted else "Put text in quotes.")
        if wanted:
            self._tokens.pop()

    def _unexpected(self, cure: str) -> NoReturn:
        token = self._tokens[-1]
        found = f"{quoted(token)} is out of place" if token else "the end comes too soon"
        self._fail(f"{found}. {_CURES.get(token, cure)}")

    def _nested(self, part: Callable[[], Operand]) -> Operand:
        self._depth += 1
        if self._depth > _DEEPEST:
            self._fail("there are too many levels. Work out its parts in variables")
        result = part()
        self._depth -= 1
        return result

    def _choice(self) -> Operand:
        first = self._either("or", lambda: self._either("and", self._negation))
        if not self._take("if"):
            return first
        test = self.truth(self._nested(self._choice))
        self._expect("else")
        other = self._nested(self._choice)
        query = f"(if ({test}) then {self._single(first).exact} else {self._single(other).exact})"
        return Operand(query, self._common_kind(first, other))

    def _either(self, word: str, part: Callable[[], Operand]) -> Operand:
        left = part()
        while self._take(word):
            left = Operand(f"{self.truth(left)} {word} {self.truth(part())}", "boolean")
        return left

    def _negation(self) -> Operand:
        if self._take("not"):
            return Operand(f"not({self.truth(self._nested(self._negation))})", "boolean")
        return self._comparison()

    def _comparison(self) -> Operand:
        left = self._sum()
        if sign := self._take(*_COMPARISONS):
            right = self._single(self._sum())
            return self._compared(self._single(left), sign.replace("==", "="), [right])
        if not (word := self._take("in", "not")):
            return left
        if word == "not":
            self._expect("in")
        options = self._arguments("]") if self._take("[") else [self._list(self._sum())]
        return self._compared(self._single(left), "=" if word == "in" else "!=", options)

    def _compared(self, left: Operand, sign: str, options: list[Operand]) -> Operand:
        if not options:
            self._fail("the list is empty")
        own, others = left.compared, []
        for right in options:
            if right.literal and left.kind in TIMES:
                right = Operand(f"xs:{left.kind}({right.query})", left.kind)
            elif right.query in ("'true'", "'false'") and left.kind == "boolean" and left.shape:
                own, right = left.query, Operand(right.query, "boolean")
            elif left.shape and right.shape and left.kind in NUMBERS:
                own = left.exact  # XQuery would compare two variables as text
            self._common_kind(left, right)
            others.append(right.compared)
        if left.kind == "dateTime":
            # This makes one without a zone local wherever the query runs.
            own, *others = (
                f"(({one}) ! adjust-dateTime-to-timezone(., implicit-timezone()))"
                for one in (own, *others)
            )
        other = others[0] if len(others) == 1 else f"({', '.join(others)})"
        query = f"not({own} = {other})" if sign == "!=" else f"{own} {sign} {other}"
        return Operand(query, "boolean")

    def _common_kind(self, left: Operand, right: Operand) -> str:
        if left.kind in NUMBERS and right.kind in NUMBERS:
            return max(left.kind, right.kind, key=NUMBERS.index)
        if left.kind != right.kind:
            kinds = f"{_described(left)} meets {_described(right)}"
            self._fail(f"{kinds}. Text has quotes, and numbers have none")
        return left.kind

    def _single(self, operand: Operand) -> Operand:
        if operand.repeats or operand.kind == "record":
            self._fail(f'one value is needed, not {_described(operand)}. Name a field, or use "in"')
        return operand

    def _list(self, operand: Operand) -> Operand:
        if not operand.entries.repeats:
            self._fail(f"a list is needed, not {_described(operand)}")
        return operand.entries

    def _number(self, operand: Operand) -> str:
        if self._single(operand).kind not in NUMBERS:
            self._fail(f"a number is needed, not {_described(operand)}")
        return operand.exact

    def _sum(self) -> Operand:
        left = self._product()
        while sign := self._take("+", "-"):
            left, right = self._single(left), self._single(self._product())
            if sign == "+" and "string" in (left.kind, right.kind):
                left = Operand(f"concat({left.query}, {right.query})", "string")
            elif left.kind in TIMES and right.kind == "dayTimeDuration":
                left = Operand(f"{left.exact} {sign} {right.exact}", left.kind)
            else:
                query = f"{self._number(left)} {sign} {self._number(right)}"
                left = Operand(query, self._common_kind(left, right))
        return left

    def _product(self) -> Operand:
        left = self._primary()
        while sign := self._take("*", "/", "%"):
            right = self._primary()
            word = {"/": "div", "%": "mod"}.get(sign, sign)
            query = f"{self._number(left)} {word} {self._number(right)}"
            kind = self._common_kind(left, right)
            left = Operand(query, "decimal" if (sign, kind) == ("/", "integer") else kind)
        return left

    def _primary(self) -> Operand:
        if self._take("("):
            inner = self._nested(self._choice)
            self._expect(")")
            return inner if inner.shape else Operand(f"({inner.query})", inner.kind)
        if self._take("-"):
            inner = self._nested(self._primary)
            return Operand(f"-{self._number(inner)}", inner.kind)
        token = self._tokens[-1]
        if len(token) > 1 and token[0] in "'\"":
            return Operand(string_literal(self._tokens.pop()[1:-1]), "string", literal=True)
        if _NUMBER.fullmatch(token):
            return Operand(self._tokens.pop(), "decimal" if "." in token else "integer")
        if not PATH.fullmatch(token):
            self._unexpected("A variable, a number or text in quotes belongs here.")
        self._tokens.pop()
        if token in ("true", "false"):
            return Operand(f"{token}()", "boolean")
        return self._call(token) if self._take("(") else self._scope.path(token, self._node)

    def _arguments(self, closing: str) -> list[Operand]:
        found: list[Operand] = []
        while self._tokens[-1] != closing and (not found or self._take(",")):
            found.append(self._nested(self._choice))
        self._expect(closing)
        return found

    def _call(self, name: str) -> Operand:
        if name not in _FUNCTIONS:
            cure = f"{suggestion(name, _FUNCTIONS)} For XQuery, write {{xquery: ...}}"
            self._fail(f"there is no function {quoted(name)}.{cure}")
        if name == "expired":
            return self._expired()
        given = self._arguments(")")
        if len(given) != len(_FUNCTIONS[name]) and (name, len(given)) != ("round", 1):
            self._fail(f"{name}() takes ({', '.join(_FUNCTIONS[name])})")
        match name:
            case "today":
                return Operand("current-date()", "date")
            case "now":
                return Operand("current-dateTime()", "dateTime")
            case "days":
                query = f"xs:dayTimeDuration('P1D') * ({self._number(given[0])})"
                return Operand(f"({query})", "dayTimeDuration")
            case "count":
                return Operand(f"count({self._list(given[0]).query})", "integer")
            case "sum":
                entries = self._list(given[0])
                if entries.kind not in NUMBERS:
                    self._fail("sum() needs a list of numbers")
                return Operand(f"sum({entries.exact})", entries.kind)
            case "empty":
                query = given[0].content if given[0].shape else f"({given[0].query})[string()]"
                return Operand(f"empty({query})", "boolean")
            case "round":
                return Operand(f"round({', '.join(map(self._number, given))})", given[0].kind)
        texts = ", ".join(f"string({self._single(one).query})" for one in given)
        if name == "length":
            return Operand(f"string-length({texts})", "integer")
        return Operand(f"{name.replace('_', '-')}({texts})", "boolean")

    def _expired(self) -> Operand:
        words = []
        while self._tokens[-1] not in (")", ""):
            words.append(self._tokens.pop().strip("'\""))
        self._expect(")")
        task = id_of(" ".join(words))
        if task not in self._scope.timed:
            cure = suggestion(task, self._scope.timed)
            self._fail(f"expired() needs a task with a timer, in the conditions of next.{cure}")
        return Operand(f"timer({task}) = 'expired'", "boolean")
