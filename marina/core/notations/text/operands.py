"""The typed values of an expression, and how each reads in XQuery."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from marina.core.datatypes.shapes import Complex, Shape, Simple
from marina.core.model import Variable
from marina.core.notations.text.nodes import Node, TextError, quoted, suggestion
from marina.core.notations.text.variables import only_list

NUMBERS = ("integer", "decimal", "double")
TIMES = ("date", "dateTime", "time")
_KINDS = {"boolean": "boolean", "integer": "integer", "decimal": "decimal", "float": "double"}


@dataclass(frozen=True, slots=True)
class Operand:
    query: str
    kind: str  # "string", "boolean", "record", "dayTimeDuration", or one of NUMBERS and TIMES
    shape: Shape | None = None  # only a path has one
    type: str = ""  # of a path, if it has a name
    repeats: bool = False
    literal: bool = False

    @property
    def type_name(self) -> str:
        if self.shape:
            return self.type
        return "duration" if self.kind == "dayTimeDuration" else self.kind

    @property
    def content(self) -> str:
        """What goes between the tags of an element that holds this value."""
        return f"{self.query}/{inside(self.shape)}" if self.shape else self.query

    @property
    def compared(self) -> str:
        """An empty number or date is no value, so every comparison with it is false."""
        if self.shape and self.kind in NUMBERS:
            return self.content
        return self.query if self.kind == "string" else self.exact

    @property
    def exact(self) -> str:
        """With its type, as XQuery would calculate money in floating point otherwise."""
        if not self.shape or self.kind == "record":
            return self.query
        if self.kind == "boolean":
            return f"({self.query} = ('true', '1'))"
        if self.repeats:
            return f"({self.content} ! xs:{self.kind}(.))"
        return (
            f"string({self.query})" if self.kind == "string" else f"xs:{self.kind}({self.content})"
        )

    @property
    def entries(self) -> "Operand":
        """The entries of a list. Anything else stays as it is."""
        member = None if self.repeats or not self.shape else only_list(self.shape)
        return (
            at_path(f"{self.query}/{member.child.name}", member.child.shape, True)
            if member
            else self
        )


@dataclass(frozen=True, slots=True)
class Scope:
    """The variables that an expression can name, under the root element of their document."""

    root: str
    find: Callable[[str, Node], Variable]
    shape: Callable[[Variable, Node], Shape]
    timed: Collection[str] = ()  # the tasks whose timers it can test

    def has(self, name: str, node: Node) -> bool:
        try:
            self.find(name, node)
        except TextError:
            return False
        return True

    def path(self, dotted: str, node: Node) -> Operand:
        name, *steps = dotted.split(".")
        variable = self.find(name, node)
        found = at_path(f"/{self.root}/{name}", self.shape(variable, node), False, variable.type)
        for step in steps:
            if not (isinstance(found.shape, Complex) and step in found.shape.members):
                found = found.entries
            members = found.shape.members if isinstance(found.shape, Complex) else {}
            if step not in members:
                cure = suggestion(step, members)
                node.fail(f"In {quoted(dotted)}, there is no field {quoted(step)}.{cure}")
            member = members[step]
            found = at_path(
                f"{found.query}/{step}", member.child.shape, found.repeats or member.repeats
            )
        return found


def at_path(path: str, shape: Shape, repeats: bool, type_name: str = "") -> Operand:
    name = type_name or shape.name.removeprefix("xs:") or getattr(shape, "base", "")
    return Operand(path, kind_of(shape), shape, name, repeats)


def kind_of(shape: Shape) -> str:
    if isinstance(shape, Simple):
        return shape.base if shape.base in TIMES else _KINDS.get(shape.kind, "string")
    return kind_of(shape.text) if shape.text else "string" if shape.mixed else "record"


def inside(shape: Shape) -> str:
    """The step that selects the content of an element."""
    return "text()" if isinstance(shape, Simple) or shape.text else "node()" if shape.mixed else "*"
