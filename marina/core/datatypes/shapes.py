"""A variable's type as a plain tree, for everything that shows or converts data.

References, extensions and restrictions are resolved. A recursive type is a cycle of objects, so a
walk that is not led by data must remember the `Complex` shapes that it is inside.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, TypeAlias

from marina.core.datatypes.builtin import INTEGER_RANGES

Kind = Literal["text", "boolean", "integer", "decimal", "float", "list"]
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(INTEGER_RANGES, "integer"),
    "boolean": "boolean",
    "decimal": "decimal",
    "float": "float",
    "double": "float",
}
_MOST_PARTS = 5000


@dataclass(eq=False, kw_only=True)
class Simple:
    base: str  # the built-in type that it comes from; "anySimpleType" for a list or union
    name: str = ""
    facets: dict[str, str] = field(default_factory=dict)  # such as "minInclusive" and "maxLength"
    patterns: tuple[str, ...] = ()  # all must match
    enumeration: tuple[str, ...] = ()
    item: "Simple | None" = None  # of a list
    members: "tuple[Simple, ...]" = ()  # of a union

    @cached_property
    def kind(self) -> Kind:
        if self.item:
            return "list"
        kinds = {member.kind for member in self.members} or {_KINDS.get(self.base, "text")}
        return kinds.pop() if len(kinds) == 1 and "list" not in kinds else "text"


@dataclass(eq=False, kw_only=True)
class Attribute:
    name: str
    shape: Simple
    required: bool = False
    default: str | None = None
    fixed: bool = False  # the default is the only value allowed
    documentation: str = ""


@dataclass(eq=False, kw_only=True)
class Child:
    name: str
    shape: "Shape"
    minimum: int = 1
    maximum: int | None = 1  # None is unbounded
    nillable: bool = False
    default: str | None = None
    fixed: bool = False
    documentation: str = ""


@dataclass(eq=False, kw_only=True)
class Wildcard:
    """Any element."""

    minimum: int = 1
    maximum: int | None = 1


@dataclass(eq=False, kw_only=True)
class Group:
    kind: Literal["sequence", "all", "choice"] = "sequence"
    parts: "tuple[Child | Group | Wildcard, ...]" = ()
    minimum: int = 1
    maximum: int | None = 1


@dataclass(eq=False, slots=True)
class Member:
    """A child as seen from its type, whatever groups lie between them."""

    child: Child
    required: bool
    repeats: bool
    alternative: bool  # inside a choice or an optional group
    in_repeating_group: bool
    position: int = 0


@dataclass(eq=False, kw_only=True)
class Complex:
    name: str = ""
    content: Group = field(default_factory=Group)
    attributes: dict[str, Attribute] = field(default_factory=dict)
    text: Simple | None = None  # a value with attributes, instead of children
    mixed: bool = False

    @cached_property
    def _flattened(self) -> "tuple[dict[str, Member], Literal['record', 'items', 'xml']]":
        members: dict[str, Member] = {}
        in_order = True
        for count, (member, interleaved) in enumerate(_flatten(self.content, True, False, False)):
            if count > _MOST_PARTS or member is None:
                return members, "xml"
            in_order &= not interleaved and member.child.name not in members
            member.position = count
            members.setdefault(member.child.name, member)
        return members, "xml" if self.mixed else "record" if in_order else "items"

    @cached_property
    def members(self) -> dict[str, Member]:
        return self._flattened[0]

    @cached_property
    def form(self) -> Literal["record", "items", "xml"]:
        """How the type maps to JSON: as a record, as a list of items in order, or as XML text."""
        return self._flattened[1]

    @cached_property
    def lists(self) -> tuple[str, ...]:
        """The members that are shown as an empty list when they do not occur."""
        return tuple(name for name, m in self.members.items() if m.repeats and not m.alternative)

    @cached_property
    def item(self) -> "Complex":
        """One entry of the form "items": any single child."""
        parts = tuple(replace(m.child, minimum=1, maximum=1) for m in self.members.values())
        return Complex(content=Group(kind="choice", parts=parts))


Shape: TypeAlias = Simple | Complex
ANYTHING = Complex(
    name="anyType", content=Group(parts=(Wildcard(minimum=0, maximum=None),)), mixed=True
)


def _flatten(
    group: Group, required: bool, repeats: bool, interleaved: bool
) -> Iterator[tuple[Member | None, bool]]:
    several = len(group.parts) > 1
    required &= group.minimum > 0 and not (group.kind == "choice" and several)
    repeats |= group.maximum != 1
    interleaved |= repeats and several
    for part in group.parts:
        if isinstance(part, Group):
            yield from _flatten(part, required, repeats, interleaved)
        elif isinstance(part, Wildcard):
            yield None, interleaved
        else:
            member = Member(
                child=part,
                required=required and part.minimum > 0,
                repeats=repeats or part.maximum != 1,
                alternative=not required,
                in_repeating_group=repeats,
            )
            yield member, interleaved


def is_document(shape: Shape | None) -> bool:
    return isinstance(shape, Complex) and shape.name == "YDocumentType"
