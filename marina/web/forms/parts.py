"""The tree of a form's parts, built from a type and the form's fields.

A field is named by its path, such as `data/bill/line[2]/price`. `…/line#` lists the numbers of the
entries, `…?` holds the chosen branch of a choice, and `…/$xml` a part that is edited as XML.
"""

from collections import Counter
from dataclasses import dataclass, field

from marina.core.datatypes.shapes import (
    Attribute,
    Child,
    Complex,
    Group,
    Shape,
    Simple,
    Wildcard,
    is_document,
)
from marina.core.refusals import Cause, Refusal
from marina.web.forms.controls import MEANT, Control
from marina.web.forms.labels import readable

Fields = dict[str, str]
Particle = Child | Group

DEEPEST = 40
_TEXT = Simple(base="string")


class TooLarge(Refusal):
    def __init__(self) -> None:
        super().__init__(Cause.LIMIT, "The form would have too many fields.")


@dataclass(kw_only=True)
class Entry:
    """One occurrence of an element, or of a group, which has no name."""

    key: str
    label: str
    name: str = ""
    nillable: bool = False
    control: Control | None = None
    attributes: dict[str, Control] = field(default_factory=dict)
    slots: "list[Slot]" = field(default_factory=list)
    chosen: int | None = None  # of the slots, in a choice
    attachment: tuple[str, str] | None = None  # id and name
    optional: bool = False
    advice: str = ""
    error: str = ""

    @property
    def needs_file(self) -> bool:
        return self.attachment is not None and not self.optional and not self.nillable


@dataclass(kw_only=True)
class Slot:
    """The place of an element or group, with as many entries as it has now."""

    key: str
    label: str
    entries: dict[str, Entry]  # by number
    repeats: bool
    can_add: bool
    can_remove: bool
    part: Particle
    fewest: int  # entries
    # For a page that adds entries without a server: an empty one, and what stands for its number.
    blank: Entry | None = None
    blank_number: str = ""


def is_leaf(shape: Shape) -> bool:
    """Whether one control holds it, which can simply be left blank."""
    if isinstance(shape, Simple) or is_document(shape):
        return True
    return not shape.attributes and (shape.text is not None or shape.form == "xml")


def keyed_parts(group: Group, key: str) -> list[tuple[str, Particle]]:
    parts = [p for p in group.parts if not isinstance(p, Wildcard) and p.maximum != 0]
    names = [part.name if isinstance(part, Child) else "" for part in parts]
    uses = Counter(names)
    return [
        (f"{key}/{name}" if name and uses[name] == 1 else f"{key}/{name}~{position}", part)
        for position, (name, part) in enumerate(zip(names, parts, strict=True))
    ]


def content_key(shape: Complex, key: str) -> str:
    content = shape.content
    return key if (content.minimum, content.maximum) == (1, 1) else f"{key}/~"


def entry_key(part: Particle, key: str, number: object) -> str:
    return key if part.maximum == 1 else f"{key}[{number}]"


class Builder:
    def __init__(self, fields: Fields, most_entries: int) -> None:
        self._fields = fields
        self._room = most_entries
        self._inside: list[Shape] = []

    def slot(self, part: Particle, key: str, label: str = "") -> Slot:
        label = label or _label(part)
        leaf = isinstance(part, Child) and is_leaf(part.shape)
        numbers = self._numbers(part, key, leaf)
        entries = {
            number: self.entry(part, key, label, number, position)
            for position, number in enumerate(numbers, 1)
        }
        return Slot(
            key=key,
            label=label,
            entries=entries,
            repeats=part.maximum != 1,
            can_add=part.maximum is None or len(entries) < part.maximum,
            can_remove=len(entries) > max(part.minimum, leaf),
            part=part,
            fewest=max(part.minimum, leaf),
        )

    def entry(self, part: Particle, key: str, label: str, number: str, position: int = 0) -> Entry:
        """One entry of a slot. Without a position it is one to be added, named by its number."""
        self._room -= 1
        if self._room < 0 or len(self._inside) > DEEPEST:
            raise TooLarge
        own = entry_key(part, key, number)
        named = label if part.maximum == 1 else f"{label} {position or number}"
        if isinstance(part, Child):
            return self._element(part, own, named, optional=not 0 < position <= part.minimum)
        return self._group(part, own, named)

    def _numbers(self, part: Particle, key: str, leaf: bool) -> list[str]:
        listed = list(dict.fromkeys(self._fields.get(f"{key}#", "").split()))[: part.maximum]
        # A type that holds itself is opened only on request.
        recursive = isinstance(part, Child) and part.shape in self._inside
        least = 0 if recursive else min(max(part.minimum, leaf), self._room + 1)
        unused = (str(n) for n in range(1, least + 1) if str(n) not in listed)
        return [*listed, *unused][: max(least, len(listed))]

    def _group(self, group: Group, key: str, label: str) -> Entry:
        slots = [self.slot(part, own) for own, part in keyed_parts(group, key)]
        entry = Entry(key=key, label=label, slots=slots)
        if group.kind == "choice" and len(slots) > 1:
            branches = {str(position): position for position in range(len(slots))}
            entry.chosen = branches.get(self._fields.get(f"{key}?", ""), 0)
        return entry

    def _element(self, child: Child, key: str, label: str, optional: bool) -> Entry:
        shape, fields = child.shape, self._fields
        entry = Entry(key=key, label=label, name=child.name, nillable=child.nillable)
        entry.optional, entry.advice = optional and is_leaf(shape), child.documentation
        if is_document(shape):
            entry.attachment = fields.get(f"{key}/id", ""), fields.get(f"{key}/name", "")
            return entry
        simple = shape if isinstance(shape, Simple) else shape.text
        blank_is_fine = entry.optional or child.nillable
        if simple:
            entry.control = self._control(child, key, label, simple, blank_is_fine)
        elif isinstance(shape, Complex) and (shape.form == "xml" or f"{key}/$xml" in fields):
            entry.control = self._control(child, f"{key}/$xml", label, _TEXT, blank_is_fine)
            entry.control.is_xml = True
        elif isinstance(shape, Complex):
            self._inside.append(shape)
            entry.slots = [self.slot(shape.content, content_key(shape, key), _entries(shape))]
            self._inside.pop()
        for name, one in shape.attributes.items() if isinstance(shape, Complex) else ():
            self._room -= 1
            entry.attributes[name] = self._control(
                one, f"{key}/@{name}", readable(name), one.shape, not one.required
            )
        return entry

    def _control(
        self, declared: Child | Attribute, key: str, label: str, shape: Simple, optional: bool
    ) -> Control:
        default = declared.default or ""
        return Control(
            key=key,
            label=label,
            shape=shape,
            text=default if declared.fixed else self._fields.get(key, default),
            meant=self._fields.get(key + MEANT, default),
            optional=optional,
            fixed=declared.fixed,
            advice=declared.documentation,
        )


def _label(part: Particle) -> str:
    if isinstance(part, Child):
        return readable(part.name)
    names = [readable(one.name) for one in part.parts if isinstance(one, Child)]
    if not names or len(names) > 3:
        return "Entry" if part.maximum != 1 else f"{names[0]} and more" if names else "Details"
    names[1:] = [name[0].lower() + name[1:] for name in names[1:]]
    return (" or " if part.kind == "choice" else " and ").join(names)


def _entries(shape: Complex) -> str:
    return "Entry" if shape.content.maximum != 1 and len(shape.content.parts) > 1 else ""
