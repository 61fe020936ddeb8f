"""Converts a variable's XML to the fields of its form."""

from collections import deque

from marina.core.datatypes.shapes import Child, Complex, Group, Shape, Simple, Wildcard, is_document
from marina.core.documents import Element, inner_xml, local_name
from marina.web.forms.parts import (
    DEEPEST,
    Fields,
    Particle,
    content_key,
    entry_key,
    keyed_parts,
)

_MOST_ELEMENTS = 1500


class _DoesNotFit(Exception):
    """The form has no place for some of the value."""


def fields_from(shape: Shape, element: Element, key: str) -> Fields:
    """Converts an element to form fields.

    A value that is too large for fields, or does not fit its type, is edited as XML.
    """
    filler = _Filler()
    try:
        filler.element(shape, element, key, 0)
    except _DoesNotFit:
        return xml_fields(element, key)
    return filler.fields | {f"{key}#": "1"}


def xml_fields(element: Element, key: str) -> Fields:
    attributes = {f"{key}/@{name}": text for name, text in element.items()}
    return {f"{key}/$xml": _editable(element), f"{key}#": "1", **attributes}


def _editable(element: Element) -> str:
    text = element.text or ""
    return inner_xml(element) if len(element) or "<" in text or ";" in text else text


class _Filler:
    def __init__(self) -> None:
        self.fields: Fields = {}
        self._room = _MOST_ELEMENTS

    def element(self, shape: Shape, element: Element, key: str, depth: int) -> None:
        self._room -= 1
        if self._room < 0 or depth >= DEEPEST:
            raise _DoesNotFit
        self.fields |= {f"{key}/@{name}": text for name, text in element.items()}
        if isinstance(shape, Simple) or shape.text:
            self.fields[key] = "".join(element.itertext())
        elif is_document(shape):
            self.fields |= {f"{key}/{name}": element.findtext(name, "") for name in ("id", "name")}
        elif shape.form == "xml":
            self.fields[f"{key}/$xml"] = _editable(element)
        else:
            self._content(shape, element, key, depth)

    def _content(self, shape: Complex, element: Element, key: str, depth: int) -> None:
        waiting = deque(element)
        self._slot(shape.content, content_key(shape, key), waiting, depth + 1)
        if waiting or (element.text or "").strip():
            raise _DoesNotFit

    def _slot(self, part: Particle, key: str, waiting: deque[Element], depth: int) -> None:
        count = 0
        while waiting and count != part.maximum and _can_begin(part, local_name(waiting[0])):
            count += 1
            own = entry_key(part, key, count)
            if isinstance(part, Child):
                self.element(part.shape, waiting.popleft(), own, depth)
            else:
                self._group(part, own, waiting, depth)
        self.fields[f"{key}#"] = " ".join(map(str, range(1, count + 1)))

    def _group(self, group: Group, key: str, waiting: deque[Element], depth: int) -> None:
        parts = keyed_parts(group, key)
        if group.kind == "choice":
            name = local_name(waiting[0])
            chosen = next(n for n, (_, part) in enumerate(parts) if _can_begin(part, name))
            self.fields[f"{key}?"] = str(chosen)
            parts = [parts[chosen]]
        elif group.kind == "all":
            order = {local_name(element): n for n, element in enumerate(waiting)}
            parts.sort(key=lambda keyed: order.get(getattr(keyed[1], "name", ""), len(order)))
        for own, part in parts:
            self._slot(part, own, waiting, depth)


def _can_begin(part: Particle | Wildcard, name: str) -> bool:
    if isinstance(part, Wildcard) or part.maximum == 0:
        return False
    if isinstance(part, Child):
        return part.name == name
    # A group that must be there anyway also takes a value whose first parts are still missing.
    strict = part.kind == "sequence" and (part.minimum, part.maximum) != (1, 1)
    for one in part.parts:
        if _can_begin(one, name):
            return True
        if strict and not _may_be_empty(one):
            break
    return False


def _may_be_empty(part: Particle | Wildcard) -> bool:
    if part.minimum == 0 or not isinstance(part, Group):
        return part.minimum == 0
    return (any if part.kind == "choice" else all)(map(_may_be_empty, part.parts))
