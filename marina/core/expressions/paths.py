"""Paths of child steps. The commonest ones work on a variable's text, without parsing it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from marina.core.documents import Element
from marina.core.expressions.atoms import Atom, NeedsSaxon, Untyped
from marina.core.expressions.scope import (
    ITEM_COST,
    LONGEST_PARSE,
    PARSING_COST,
    Item,
    Markup,
    Scope,
    TextNode,
)
from marina.core.expressions.tree import Expression
from marina.core.model import Values

TEXT = "text()"
NODE = "node()"
ANY = "*"

# Elements without attributes in which only leaves hold text, so none lies between the outermost.
_ONLY_ELEMENTS = re.compile(r"(?><[^<>/!?=]++(?:/>|>(?>[^<]++</[^>]++>)?+)|</[^>]++>)*+")


def _descend(start: Item, steps: Sequence[str], scope: Scope) -> Sequence[Item]:
    found = [start]
    for step in steps:
        parents, found = found, []
        for parent in parents:
            if not isinstance(parent, Element):
                raise NeedsSaxon
            scope.spend(ITEM_COST + ITEM_COST * len(parent) // 2)
            if step in (TEXT, NODE):
                found += _contents(parent, step == NODE, scope)
            else:
                found += parent.iterchildren(step)
    return found


def _contents(parent: Element, with_elements: bool, scope: Scope) -> list[Item]:
    found: list[Item] = [TextNode(parent.text)] if parent.text else []
    for child in parent:
        if with_elements:
            found.append(child)
        if child.tail:
            found.append(TextNode(child.tail))
    scope.spend(sum(len(item) for item in found if isinstance(item, TextNode)))
    return found


@dataclass(slots=True)
class BoundPath(Expression):
    """`$name/step/…`"""

    name: str
    steps: list[str]

    def items(self, scope: Scope) -> Sequence[Item]:
        start = scope.bound[self.name]
        if isinstance(start, Markup | TextNode):
            scope.spend(len(start))
        return _descend(start, self.steps, scope)


@dataclass(slots=True)
class RootPath(Expression):
    """`/root/step/…`"""

    root: str
    steps: list[str]

    def items(self, scope: Scope) -> Sequence[Item]:
        top = scope.document()
        return _descend(top, self.steps, scope) if self.root in (top.tag, ANY) else ()


class VariablePath(Expression):
    """`/root/variable/step/…`"""

    __slots__ = ("_empty", "_form", "_in_document", "_inner", "_start", "root", "steps", "variable")

    def __init__(self, root: str, variable: str, steps: list[str]) -> None:
        self.root = root
        self.variable = variable
        self.steps = steps
        self._form = "/".join(steps)
        self._in_document = RootPath(root, [variable, *steps])
        self._start = f"<{variable}>"
        self._empty = f"<{variable}/>"
        self._inner = slice(len(self._start), -len(f"</{variable}>"))

    def items(self, scope: Scope) -> Sequence[Item]:
        if isinstance(scope.values, str):
            return self._in_document.items(scope)
        xml = scope.values.get(self.variable)
        if xml is None or scope.root != self.root:
            return ()
        return _descend(scope.tree(xml), self.steps, scope)

    def atoms(self, scope: Scope) -> Sequence[Atom]:
        if self._form == TEXT or not self._form:
            inner = self._inner_xml(scope.root, scope.values)
            if inner is not None and "<" not in inner and "&" not in inner and "\r" not in inner:
                scope.spend(len(inner))
                return (Untyped(inner),) if inner or not self._form else ()
        return super().atoms(scope)

    def content(self, scope: Scope) -> str:
        xml = self.cut_out(scope.root, scope.values)
        if xml is None:
            return super().content(scope)
        scope.spend(len(xml) * (PARSING_COST if self._form == ANY else 1))
        return xml

    def cut_out(self, root: str, values: Values | str) -> str | None:
        """The content, if it is simply a piece of the variable's text."""
        inner = self._inner_xml(root, values)
        if inner is None:
            return None
        if self._form == NODE or (self._form == TEXT and "<" not in inner):
            # A bare bracket could make `]]>` with the text that comes before it.
            return None if inner.startswith((">", "]>")) else inner
        if self._form == ANY:
            return inner if len(inner) < LONGEST_PARSE and _ONLY_ELEMENTS.fullmatch(inner) else None
        if self._form:
            return None
        return f"{self._start}{inner}</{self.variable}>" if inner else self._empty

    def _inner_xml(self, root: str, values: Values | str) -> str | None:
        """What stands between the variable's tags, if they are bare."""
        if isinstance(values, str) or root != self.root:
            return None
        xml = values.get(self.variable, "")
        if xml.startswith(self._start) and xml[self._inner.stop] == "<":
            return xml[self._inner]
        return "" if xml == self._empty else None
