"""Turns values into a tree for read-only display."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from marina.core.datatypes import shape_of
from marina.core.datatypes.shapes import Complex, Shape, Simple, is_document
from marina.core.datatypes.typed_numbers import is_number
from marina.core.documents import Element, local_name, parse
from marina.core.model import Specification, Values, Variable
from marina.web.forms.labels import label_of, readable
from marina.web.forms.parts import DEEPEST
from marina.web.languages import ENGLISH, gettext, language, local_number

_MOST_ELEMENTS = 500
_MOST_CHARACTERS = 20_000
_DAY = re.compile(r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)T?(?P<time>.*)")
_ANSWERS = {"true": "Yes", "1": "Yes", "false": "No", "0": "No"}


@dataclass(kw_only=True)
class DisplayValue:
    name: str
    label: str
    text: str = ""
    attachment: str = ""  # its id; the text is then its name
    parts: "list[DisplayValue]" = field(default_factory=list)
    left_out: int = 0  # parts for which there is no room
    above: str = ""
    below: str = ""
    shape: Simple | None = field(default=None, compare=False)

    @property
    def local_text(self) -> str:
        """The text, with an answer, a number or a date in the form of the page's language."""
        shape, text = self.shape, self.text
        if shape is None or shape.enumeration or language() == ENGLISH:
            return text
        if shape.kind == "boolean":
            return gettext(text)
        if is_number(shape):
            return local_number(text)
        if shape.base in ("date", "dateTime") and (day := _DAY.fullmatch(text)):
            return gettext("{year}-{month}-{day} {time}").format(**day.groupdict()).strip()
        return text

    @property
    def is_table(self) -> bool:
        """Whether its parts are a list of like records."""
        forms = {(row.name, *(cell.name for cell in row.parts)) for row in self.parts}
        flat = not any(cell.parts for row in self.parts for cell in row.parts)
        return len(self.parts) > 1 and len(forms) == 1 and flat and 1 < len(forms.pop()) <= 8


def show_values(
    spec: Specification, variables: Mapping[str, Variable], values: Values
) -> list[DisplayValue]:
    return [show(spec, variable, values.get(name)) for name, variable in variables.items()]


def show(spec: Specification, variable: Variable, value: str | None) -> DisplayValue:
    shown = DisplayValue(name=variable.name, label="")
    if value:
        element = parse(value)
        for name in variable.attributes:
            element.attrib.pop(name, "")
        shown = _Walk().element(shape_of(spec, variable), element, 0)
    shown.label = label_of(variable)
    shown.above = variable.attributes.get("text-above", "")
    shown.below = variable.attributes.get("text-below", "")
    return shown


class _Walk:
    def __init__(self) -> None:
        self._room = _MOST_ELEMENTS

    def element(self, shape: Shape | None, element: Element, depth: int) -> DisplayValue:
        self._room -= 1
        shown = DisplayValue(name=local_name(element), label=readable(local_name(element)))
        if shape and is_document(shape):
            shown.text, shown.attachment = element.findtext("name", ""), element.findtext("id", "")
            return shown
        texts = (element.text, *(child.tail for child in element))
        text = " ".join(filter(None, texts)).strip()
        if isinstance(shape, Simple) and shape.kind == "boolean":
            text = _ANSWERS.get(text, text)
        shown.text = text[:_MOST_CHARACTERS] + "…" * (len(text) > _MOST_CHARACTERS)
        shown.shape = shape if isinstance(shape, Simple) else None
        members = shape.members if isinstance(shape, Complex) else {}
        for name in shape.attributes if isinstance(shape, Complex) else ():
            if name in element.attrib:
                shown.parts.append(
                    DisplayValue(name=name, label=readable(name), text=element.attrib[name])
                )
        for position, child in enumerate(element):
            if self._room <= 0 or depth >= DEEPEST:
                shown.left_out = len(element) - position
                break
            member = members.get(local_name(child))
            shown.parts.append(
                self.element(member.child.shape if member else None, child, depth + 1)
            )
        return shown
