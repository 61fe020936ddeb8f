"""Builds the shapes of types from their XSD definitions."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from marina.core.caching import cached
from marina.core.datatypes.library import XSD, Key, Library, library_of
from marina.core.datatypes.shapes import (
    ANYTHING,
    Attribute,
    Child,
    Complex,
    Group,
    Shape,
    Simple,
    Wildcard,
)
from marina.core.documents import Element, local_name
from marina.core.model import Specification, Variable
from marina.core.refusals import Cause, Refusal

_DEEPEST = 60
_GROUPS: dict[str, Literal["sequence", "all", "choice"]] = {
    "sequence": "sequence",
    "all": "all",
    "choice": "choice",
}
_PARTICLES = [XSD + name for name in (*_GROUPS, "group", "element", "any")]
_TEXT = Simple(base="anySimpleType")


def shape_of(spec: Specification, variable: Variable) -> Shape:
    shapes = _shapes_of(spec)
    return shapes.of_variable.get(variable) or shapes.describe(variable)


@cached
def _shapes_of(spec: Specification) -> "_ShapeBuilder":
    return _ShapeBuilder(library_of(spec))


def _deeper(depth: int) -> int:
    if depth > _DEEPEST:
        message = f"A type is built from others more than {_DEEPEST} levels deep, or from itself."
        raise Refusal(Cause.LIMIT, message)
    return depth + 1


def _occurs(particle: Element) -> tuple[int, int | None]:
    least, most = particle.get("minOccurs", "1").strip(), particle.get("maxOccurs", "1").strip()
    return int(least) if least.isdecimal() else 1, int(most) if most.isdecimal() else None


def _documentation(element: Element) -> str:
    return element.findtext(f"{XSD}annotation/{XSD}documentation") or ""


class _ShapeBuilder:
    """Builds and caches the shapes of one specification.

    Complex types are filled in from a queue, so a long chain of them needs no deep stack.
    """

    def __init__(self, library: Library) -> None:
        self.of_variable: dict[Variable, Shape] = {}
        self._library = library
        self._types: dict[Element | str, Shape] = {}
        self._groups: dict[Element, Group] = {}
        self._attribute_sets: dict[Element, dict[str, Attribute | None]] = {}
        self._unfilled: dict[Complex, Element] = {}

    def describe(self, variable: Variable) -> Shape:
        kind, name = key = self._library.key_of(variable)
        shape = self._named(name, 0) if kind == "type" else self._type_of(self._find(key), 0)
        while self._unfilled:
            self._fill(next(reversed(self._unfilled)), 0)
        self.of_variable[variable] = shape
        return shape

    def _find(self, key: Key) -> Element:
        definition = self._library.definition(key)
        if definition is None:
            raise Refusal(Cause.INVALID, f'The schema does not define the {key[0]} "{key[1]}".')
        return definition

    def _named(self, name: str, depth: int) -> Shape:
        if not name.startswith("xs:"):
            return self._defined(self._find(("type", name)), depth)
        if name == "xs:anyType":
            return ANYTHING
        return self._types.setdefault(name, Simple(base=name[3:]))

    def _defined(self, definition: Element, depth: int) -> Shape:
        if definition not in self._types:
            name = definition.get("name", "")
            if definition.tag == XSD + "simpleType":
                self._types[definition] = replace(self._simple(definition, depth), name=name)
            else:
                self._types[definition] = shape = Complex(name=name)
                self._unfilled[shape] = definition
        return self._types[definition]

    def _type_of(self, owner: Element, depth: int, attribute: str = "type") -> Shape:
        """The type that an element names in an attribute, or holds."""
        if name := owner.get(attribute):
            return self._named(name, _deeper(depth))
        for inline in owner.iterchildren(XSD + "simpleType", XSD + "complexType"):
            return self._defined(inline, _deeper(depth))
        if head := owner.get("substitutionGroup"):
            return self._type_of(self._find(("element", head)), _deeper(depth))
        return ANYTHING

    def _simple_type_of(self, owner: Element, depth: int, attribute: str = "type") -> Simple:
        shape = self._type_of(owner, depth, attribute)
        return shape if isinstance(shape, Simple) else _TEXT

    def _simple(self, definition: Element, depth: int) -> Simple:
        for way in definition:
            if way.tag == XSD + "restriction":
                return _restrict(self._simple_type_of(way, depth, "base"), way)
            if way.tag == XSD + "list":
                return replace(_TEXT, item=self._simple_type_of(way, depth, "itemType"))
            if way.tag == XSD + "union":
                depth = _deeper(depth)
                members = [self._named(name, depth) for name in way.get("memberTypes", "").split()]
                members += [self._defined(e, depth) for e in way.iterchildren(XSD + "simpleType")]
                return replace(_TEXT, members=tuple(m for m in members if isinstance(m, Simple)))
        return _TEXT

    def _fill(self, shape: Complex, depth: int) -> None:
        definition = self._unfilled.pop(shape)
        body = definition
        for content in definition.iterchildren(XSD + "simpleContent", XSD + "complexContent"):
            body = next(content.iterchildren(XSD + "extension", XSD + "restriction"), definition)
        shape.mixed = any(e.get("mixed") in ("true", "1") for e in (definition, *definition))
        parts = tuple(self._particles(body, 0))
        if body is not definition:
            parts = self._inherit(shape, body, depth) + parts
        if len(parts) == 1 and isinstance(parts[0], Group):
            shape.content = parts[0]
        else:
            shape.content = Group(parts=parts)
        attributes = shape.attributes | self._attributes(body, 0)
        shape.attributes = {name: a for name, a in attributes.items() if a}

    def _inherit(self, shape: Complex, derivation: Element, depth: int) -> tuple[Group, ...]:
        base = self._type_of(derivation, depth, "base")
        if isinstance(base, Simple):
            shape.text = base
            return ()
        if base in self._unfilled:
            self._fill(base, _deeper(depth))
        shape.attributes = base.attributes
        shape.text = base.text and _restrict(base.text, derivation)
        extends = derivation.tag == XSD + "extension" and base.content.parts
        return (self._bounded(base.content),) if extends else ()

    @staticmethod
    def _bounded(group: Group) -> Group:
        """Refuses a group that is nested too deep.

        Shared groups can stack up deeper than any one definition shows.
        """
        level, depth = {group}, 0
        while level := {part for g in level for part in g.parts if isinstance(part, Group)}:
            depth = _deeper(depth)
        return group

    def _particles(self, parent: Element, depth: int) -> Iterator[Child | Group | Wildcard]:
        for particle in parent.iterchildren(*_PARTICLES):
            least, most = _occurs(particle)
            kind = local_name(particle)
            if most == 0:
                continue
            if kind == "element":
                yield self._child(particle, least, most)
            elif kind == "any":
                yield Wildcard(minimum=least, maximum=most)
            elif (group := self._group(particle, _deeper(depth))).parts:
                yield replace(group, minimum=least, maximum=most)

    def _group(self, particle: Element, depth: int) -> Group:
        if reference := particle.get("ref"):
            particle = self._find(("group", reference))
        if particle not in self._groups:
            parts = tuple(self._particles(particle, depth))
            group = Group(kind=_GROUPS.get(local_name(particle), "sequence"), parts=parts)
            named = particle.tag == XSD + "group" and parts and isinstance(parts[0], Group)
            self._groups[particle] = self._bounded(parts[0] if named else group)  # type: ignore[arg-type]
        return self._groups[particle]

    def _child(self, particle: Element, least: int, most: int | None) -> Child | Group:
        reference = particle.get("ref")
        if not reference:
            return self._declared(particle, least, most)
        keys = {("element", reference): None}
        waiting = list(keys)
        while waiting:
            new = [
                key for key in self._library.substitutes.get(waiting.pop(), ()) if key not in keys
            ]
            keys |= dict.fromkeys(new)
            waiting += new
        concrete = [e for e in map(self._find, keys) if e.get("abstract") not in ("true", "1")]
        if len(concrete) == 1:
            return self._declared(concrete[0], least, most)
        parts = tuple(self._declared(element, 1, 1) for element in concrete)
        return Group(kind="choice", parts=parts, minimum=least, maximum=most)

    def _declared(self, element: Element, least: int, most: int | None) -> Child:
        return Child(
            name=element.get("name", "").strip(),
            shape=self._type_of(element, 0),
            minimum=least,
            maximum=most,
            nillable=element.get("nillable") in ("true", "1"),
            default=element.get("fixed", element.get("default")),
            fixed=element.get("fixed") is not None,
            documentation=_documentation(element),
        )

    def _attributes(self, owner: Element, depth: int) -> dict[str, Attribute | None]:
        """The attributes that a definition declares, by name. None marks a prohibited one."""
        if owner not in self._attribute_sets:
            found: dict[str, Attribute | None] = {}
            for use in owner.iterchildren(XSD + "attribute", XSD + "attributeGroup"):
                reference = use.get("ref")
                declared = self._find((local_name(use), reference)) if reference else use
                if use.tag == XSD + "attributeGroup":
                    found |= self._attributes(declared, _deeper(depth))
                else:
                    attribute = self._attribute(declared, use)
                    found[attribute.name] = None if use.get("use") == "prohibited" else attribute
            self._attribute_sets[owner] = found
        return self._attribute_sets[owner]

    def _attribute(self, declared: Element, use: Element) -> Attribute:
        settings = dict(declared.items()) | dict(use.items())
        return Attribute(
            name=settings.get("name", "").strip(),
            shape=self._simple_type_of(declared, 0),
            required=settings.get("use") == "required",
            default=settings.get("fixed", settings.get("default")),
            fixed="fixed" in settings,
            documentation=_documentation(declared),
        )


def _restrict(base: Simple, restriction: Element) -> Simple:
    facets = [(local_name(e), value) for e in restriction if (value := e.get("value")) is not None]
    patterns = "|".join(value for name, value in facets if name == "pattern")
    return replace(
        base,
        facets=base.facets | {n: v for n, v in facets if n not in ("pattern", "enumeration")},
        patterns=(*base.patterns, patterns) if patterns else base.patterns,
        enumeration=tuple(v for name, v in facets if name == "enumeration") or base.enumeration,
    )
