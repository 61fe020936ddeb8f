"""Parses the part of XQuery that models mostly use. Anything else is declined, not refused."""

import operator
import re
from collections.abc import Callable

from marina.core.documents import FORBIDDEN_CHARACTER
from marina.core.expressions.atoms import (
    DIGITS,
    SPACE,
    DecimalLiteral,
    NeedsSaxon,
    Operator,
    remainder,
)
from marina.core.expressions.functions import find_function
from marina.core.expressions.paths import ANY, NODE, TEXT, BoundPath, RootPath, VariablePath
from marina.core.expressions.scope import ITEM_COST
from marina.core.expressions.tree import (
    Arithmetic,
    Call,
    Choice,
    Comparison,
    Concatenation,
    Constructor,
    Expression,
    Literal,
    Logic,
    Loop,
)

# Compiling happens in the engine, and evaluating recurses once per level.
_LONGEST_QUERY = 5_000
_DEEPEST_NESTING = 30
_MOST_OPERATORS = 60

_LETTER = "A-Za-z_\xc0-\xd6\xd8-\xf6\xf8-\u02ff\u0370-\u037d\u037f-\u1fff\u3001-\ud7ff"
NAME_CHARACTER = f"[{_LETTER}0-9.\\-]"
NAME = f"[{_LETTER}]{NAME_CHARACTER}*+"
_GAP = f"[{SPACE}]*+"


def _token(pattern: str) -> re.Pattern[str]:
    return re.compile(f"{_GAP}(?:{pattern})")


def _word(pattern: str) -> str:
    return f"(?:{pattern})(?=[{SPACE}($/'\"])"


_END = _token(r"\Z")
_COMMA, _OPEN, _CLOSE, _CLOSE_BRACE = _token(","), _token(r"\("), _token(r"\)"), _token("}")
_FOR = _token(rf"for{_GAP}\$({NAME}){_GAP}{_word('in')}")
_WHERE, _RETURN = _token(_word("where")), _token(f"{_word('return')}|return(?=<)")
_ORDER_BY = _token(f"order[{SPACE}]+{_word('by')}")
_IF, _THEN, _ELSE = _token(rf"if{_GAP}\("), _token(_word("then")), _token(_word("else"))
_STRING = _token("""'([^'&]*)'(?!')|"([^"&]*)"(?!")""")
_NUMBER = _token(rf"-?[0-9]++(?>(\.[0-9]++)?)(?!{NAME_CHARACTER})")
_STEPS = rf"(?>/(?:text\(\)|node\(\)|\*|{NAME}))"
_PATH = _token(f"{_STEPS}++")
_BOUND = _token(rf"\$({NAME})({_STEPS}*+)")
_CALL = _token(rf"(?:fn:)?({NAME}){_GAP}\(")
_START_TAG = _token(f'<({NAME})((?> (?!xml){NAME}="[^"<>&{{}}\t\n]*")*+){_GAP}(/?)>')
_END_TAG = re.compile(f"</({NAME}){_GAP}>")
_CHARACTERS = re.compile("(?>[^<{}&]|&(?:amp|lt|gt|quot|apos);)++")
_OPEN_BRACE = re.compile(r"\{(?!\{)")

# From the loosest binding to the tightest.
_LEVELS: list[tuple[re.Pattern[str], Callable[[Operator, Expression, Expression], Expression]]] = [
    (_token(_word("or")), Logic),
    (_token(_word("and")), Logic),
    (_token("!=|<=|>=|=|<|>"), Comparison),
    (_token("[+-]"), Arithmetic),
    (_token(rf"\*|{_word('div|mod')}"), Arithmetic),
]
_OPERATORS: dict[str, Operator] = {
    "or": operator.or_,
    "and": operator.and_,
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "div": operator.truediv,
    "mod": remainder,
}


def compile_query(text: str) -> tuple[Expression, list[RootPath | VariablePath]]:
    """Compiles a query to an expression and the paths that it reads. Raises `NeedsSaxon`."""
    if len(text) > _LONGEST_QUERY or FORBIDDEN_CHARACTER.search(text):
        raise NeedsSaxon
    parser = _Parser(text.replace("\r\n", "\n").replace("\r", "\n"))
    expression = parser.sequence()
    parser.need(_END)
    return expression, parser.paths


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0
        self.depth = 0
        self.operators = 0
        self.bound: set[str] = set()
        self.paths: list[RootPath | VariablePath] = []

    def take(self, token: re.Pattern[str]) -> re.Match[str] | None:
        found = token.match(self.text, self.at)
        if found:
            self.at = found.end()
        return found

    def need(self, token: re.Pattern[str]) -> re.Match[str]:
        found = self.take(token)
        if not found:
            raise NeedsSaxon
        return found

    def nest(self, levels: int) -> None:
        self.depth += levels
        if self.depth > _DEEPEST_NESTING:
            raise NeedsSaxon

    def sequence(self) -> Expression:
        parts = self.listed()
        return parts[0] if len(parts) == 1 else Concatenation(parts)

    def listed(self) -> list[Expression]:
        parts = [self.single()]
        while self.take(_COMMA):
            parts.append(self.single())
        return parts

    def bracketed(self) -> list[Expression]:
        if self.take(_CLOSE):
            return []
        parts = self.listed()
        self.need(_CLOSE)
        return parts

    def single(self) -> Expression:
        self.nest(1)
        if found := self.take(_FOR):
            expression = self.loop(found[1])
        else:
            expression = self.choice() if self.take(_IF) else self.operation(0)
        self.nest(-1)
        return expression

    def loop(self, variable: str) -> Expression:
        source = self.single()
        if variable in self.bound:
            raise NeedsSaxon
        self.bound.add(variable)
        start, operators = self.at, self.operators
        condition = self.single() if self.take(_WHERE) else None
        key = self.single() if self.take(_ORDER_BY) else None
        self.need(_RETURN)
        body = self.single()
        self.bound.remove(variable)
        round_cost = ITEM_COST * (1 + self.operators - operators + (self.at - start) // 15)
        return Loop(variable, source, condition, key, body, round_cost)

    def choice(self) -> Expression:
        condition = self.sequence()
        self.need(_CLOSE)
        self.need(_THEN)
        then = self.single()
        self.need(_ELSE)
        return Choice(condition, then, self.single())

    def operation(self, level: int) -> Expression:
        if level == len(_LEVELS):
            return self.operand()
        token, kind = _LEVELS[level]
        left = self.operation(level + 1)
        while found := self.take(token):
            self.operators += 1
            if self.operators > _MOST_OPERATORS:
                raise NeedsSaxon
            left = kind(_OPERATORS[found[0].strip(SPACE)], left, self.operation(level + 1))
            if kind is Comparison:  # comparisons do not chain
                break
        return left

    def operand(self) -> Expression:
        if found := self.take(_PATH):
            return self.path(found[0].split("/")[1:])
        if found := self.take(_START_TAG):
            return self.constructor(found)
        if found := self.take(_STRING):
            return Literal((found[1] or found[2] or "",))
        if found := self.take(_NUMBER):
            digits = found[0].strip(SPACE)
            if len(digits) > DIGITS or (digits[0] == "-" and not float(digits)):
                raise NeedsSaxon
            return Literal((DecimalLiteral(digits) if found[1] else int(digits),))
        if (found := self.take(_BOUND)) and found[1] in self.bound:
            return BoundPath(found[1], found[2].split("/")[1:])
        if found:
            raise NeedsSaxon
        if found := self.take(_CALL):
            arguments = self.bracketed()
            return Call(find_function(found[1], len(arguments)), arguments)
        self.need(_OPEN)
        return Concatenation(self.bracketed())

    def path(self, steps: list[str]) -> Expression:
        root, *rest = steps
        path: RootPath | VariablePath
        if rest and {ANY, NODE, TEXT}.isdisjoint(steps[:2]):
            path = VariablePath(root, rest[0], rest[1:])
        else:
            path = RootPath(root, rest)
        self.paths.append(path)
        return path

    def constructor(self, tag: re.Match[str]) -> Constructor:
        name, attributes, empty = tag.groups()
        element = Constructor(f"<{name}{attributes}", f"</{name}>", [])
        if empty:
            return element
        self.nest(1)
        while not (end := self.take(_END_TAG)):
            if found := self.take(_CHARACTERS):
                if found[0].strip(SPACE):  # white space alone between tags and braces is layout
                    element.parts.append(found[0].replace(">", "&gt;"))
            elif self.take(_OPEN_BRACE):
                element.parts.append(self.sequence())
                self.need(_CLOSE_BRACE)
            else:
                element.parts.append(self.constructor(self.need(_START_TAG)))
        self.nest(-1)
        if end[1] != name:
            raise NeedsSaxon
        return element
