"""A compiled query: a tree of expressions, each of which can be asked for its value in four forms.

Only `items` is needed. An expression overrides the others where it knows a shorter way.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from marina.core.documents import Element, escape, serialize
from marina.core.expressions.atoms import (
    Atom,
    DateTimeValue,
    NeedsSaxon,
    Operator,
    Untyped,
    as_text,
    calculate,
    compare,
)
from marina.core.expressions.scope import ITEM_COST, Item, Markup, Scope, TextNode


class Expression:
    __slots__ = ()

    def items(self, scope: Scope) -> Sequence[Item]:
        raise NotImplementedError

    def atoms(self, scope: Scope) -> Sequence[Atom]:
        return [_atomize(item, scope) for item in self.items(scope)]

    def truth(self, scope: Scope) -> bool:
        """The effective boolean value."""
        items = self.items(scope)
        if not items:
            return False
        first = items[0]
        if isinstance(first, Element | TextNode | Markup):
            return True
        if len(items) > 1 or isinstance(first, DateTimeValue):
            raise NeedsSaxon
        return bool(first) and not (isinstance(first, float) and math.isnan(first))

    def content(self, scope: Scope) -> str:
        """The value as XML text, with a space between neighbouring atomic values."""
        pieces = []
        after_atom = False
        for item in self.items(scope):
            is_atom = not isinstance(item, Element | TextNode | Markup)
            if is_atom and after_atom:
                pieces.append(" ")
            pieces.append(as_xml(item, scope))
            after_atom = is_atom
        return "".join(pieces)

    def optional_atom(self, scope: Scope) -> Atom | None:
        atoms = self.atoms(scope)
        if len(atoms) > 1:
            raise NeedsSaxon
        return atoms[0] if atoms else None


def as_xml(item: Item, scope: Scope) -> str:
    if isinstance(item, Markup):
        return str(item)
    xml = serialize(item) if isinstance(item, Element) else escape(as_text(item))
    scope.spend(ITEM_COST + 2 * len(xml))
    return str(xml)


def _atomize(item: Item, scope: Scope) -> Atom:
    if isinstance(item, Markup):
        raise NeedsSaxon
    if isinstance(item, TextNode):
        return Untyped(item)
    if not isinstance(item, Element):
        return item
    if len(item):
        scope.spend(ITEM_COST * sum(1 for _ in item.iter()))
        text = "".join(item.itertext())
    else:
        text = item.text or ""
    scope.spend(ITEM_COST + len(text))
    return Untyped(text)


@dataclass(slots=True)
class Literal(Expression):
    value: tuple[Atom]

    def items(self, scope: Scope) -> Sequence[Atom]:
        return self.value

    atoms = items


@dataclass(slots=True)
class Concatenation(Expression):
    parts: list[Expression]

    def items(self, scope: Scope) -> Sequence[Item]:
        return [item for part in self.parts for item in part.items(scope)]


@dataclass(slots=True)
class Constructor(Expression):
    start: str  # the start tag, less its closing bracket
    end: str
    parts: list[str | Expression]

    def items(self, scope: Scope) -> Sequence[Item]:
        return (Markup(self.content(scope)),)

    def content(self, scope: Scope) -> str:
        inner = ""
        for part in self.parts:
            inner += part if isinstance(part, str) else part.content(scope)
        scope.spend(len(inner) >> 2)
        return self.around(inner)

    def around(self, inner: str) -> str:
        return f"{self.start}>{inner}{self.end}" if inner else f"{self.start}/>"


class Test(Expression):
    """An expression whose value is one boolean."""

    __slots__ = ()

    def items(self, scope: Scope) -> Sequence[Item]:
        return (self.truth(scope),)


@dataclass(slots=True)
class Comparison(Test):
    relation: Operator
    left: Expression
    right: Expression

    def truth(self, scope: Scope) -> bool:
        left, right = self.left.atoms(scope), self.right.atoms(scope)
        if len(left) == 1 == len(right):
            return compare(self.relation, left[0], right[0])
        scope.spend(ITEM_COST * len(left) * len(right))
        # Every pair is tried, so that whether a bad one is an error is left to Saxon.
        return True in [compare(self.relation, a, b) for a in left for b in right]


@dataclass(slots=True)
class Logic(Test):
    connective: Operator
    left: Expression
    right: Expression

    def truth(self, scope: Scope) -> bool:
        # No short cut: Saxon may take either side first, and fail on it.
        return bool(self.connective(self.left.truth(scope), self.right.truth(scope)))


@dataclass(slots=True)
class Arithmetic(Expression):
    operation: Operator
    left: Expression
    right: Expression

    def items(self, scope: Scope) -> Sequence[Atom]:
        left, right = self.left.optional_atom(scope), self.right.optional_atom(scope)
        if left is None or right is None:
            raise NeedsSaxon  # nothing, unless Saxon first finds fault with the other side
        return (calculate(self.operation, left, right),)

    atoms = items


@dataclass(slots=True)
class Call(Expression):
    function: Callable[..., Atom]
    arguments: list[Expression]

    def items(self, scope: Scope) -> Sequence[Atom]:
        return (self.function(scope, *self.arguments),)

    atoms = items


@dataclass(slots=True)
class Choice(Expression):
    condition: Expression
    then: Expression
    otherwise: Expression

    def items(self, scope: Scope) -> Sequence[Item]:
        return (self.then if self.condition.truth(scope) else self.otherwise).items(scope)


@dataclass(slots=True)
class Loop(Expression):
    """`for … in … where … order by … return …`, over one variable."""

    variable: str
    source: Expression
    condition: Expression | None
    key: Expression | None
    body: Expression
    round_cost: int

    def items(self, scope: Scope) -> Sequence[Item]:
        rounds = []
        for item in self.source.items(scope):
            scope.spend(self.round_cost)
            scope.bound[self.variable] = item
            if self.condition is None or self.condition.truth(scope):
                rounds.append((self._sort_key(scope), self.body.items(scope)))
        if not rounds and self.condition is not None:
            raise NeedsSaxon  # Saxon may test the condition before the loop, and fail on it
        if self.key is not None:
            rounds.sort(key=lambda entry: entry[0])
        return [item for _, items in rounds for item in items]

    def _sort_key(self, scope: Scope) -> str:
        key = "" if self.key is None else self.key.optional_atom(scope)
        if not isinstance(key, str):
            raise NeedsSaxon
        return key
