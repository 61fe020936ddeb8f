"""The data that one evaluation sees, parsed only as far as it is touched, and its budget."""

from functools import lru_cache
from typing import TypeAlias

from marina.core.documents import Element, join_values, parse
from marina.core.expressions.atoms import Atom, NeedsSaxon
from marina.core.model import Values
from marina.core.step_context import StepContext

# A compiled query runs inside the engine, so it pauses after each turn of a few milliseconds, and
# has only so many turns. What needs more goes to the sandbox, which has a deadline.
# Costs are counted in characters copied.
_TURN = 250_000
_BUDGET = 100 * _TURN
ITEM_COST = 150
PARSING_COST = 8
LONGEST_PARSE = 500_000  # parsing cannot pause

_SHARED_TREE_CHARACTERS = 20_000


class TextNode(str):
    """A text node, unescaped."""

    __slots__ = ()


class Markup(str):
    """An element that a query has made, as XML text."""

    __slots__ = ()


Item: TypeAlias = Element | TextNode | Markup | Atom


class Scope:
    __slots__ = ("_spent", "_trees", "_turn", "bound", "context", "root", "values")

    def __init__(self, root: str, values: Values | str, context: StepContext) -> None:
        self.root = root
        self.values = values
        self.context = context
        self.bound: dict[str, Item] = {}
        self._spent = 0
        self._turn = _TURN
        self._trees: dict[str, Element] = {}

    def spend(self, cost: int) -> None:
        self._spent += cost
        if self._spent > self._turn:
            if self._spent > _BUDGET:
                raise NeedsSaxon
            self._turn = self._spent + _TURN
            self.context.pause()

    def tree(self, xml: str) -> Element:
        tree = self._trees.get(xml)
        if tree is None:
            self.spend(len(xml) * PARSING_COST)
            small = len(xml) <= _SHARED_TREE_CHARACTERS
            tree = self._trees[xml] = _shared_tree(xml) if small else _plain_tree(xml)
        return tree

    def document(self) -> Element:
        if isinstance(self.values, str):
            return self.tree(self.values)
        xml = join_values(self.root, self.values)
        self.spend(len(xml) + ITEM_COST * len(self.values))
        return self.tree(xml)


def _plain_tree(xml: str) -> Element:
    if len(xml) > LONGEST_PARSE or "xmlns" in xml or "<!" in xml or "<?" in xml:
        raise NeedsSaxon
    return parse(xml)


# A task's mappings tend to pick from the same few variables. Nothing changes a tree.
_shared_tree = lru_cache(maxsize=64)(_plain_tree)
