"""Writes a form's parts as XML, and maps a fault in that XML back to its part."""

import re
from collections import Counter

from marina.core.documents import escape, inner_xml, parse, quote
from marina.core.refusals import Fault, Refusal
from marina.web.forms.controls import Control
from marina.web.forms.parts import Entry, Slot

_NIL = ' xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:nil="true"'


class Writer:
    def __init__(self) -> None:
        self._parts: dict[str, Control | Entry] = {}  # by path, each step with its number
        self._seen: Counter[str] = Counter()

    @property
    def controls(self) -> list[Control]:
        """The controls that were written, which leaves out the branches that are not chosen."""
        return [part for part in self._parts.values() if isinstance(part, Control)]

    @property
    def missing_files(self) -> list[Entry]:
        entries = (part for part in self._parts.values() if isinstance(part, Entry))
        return [entry for entry in entries if entry.needs_file and is_blank(entry)]

    def slot(self, slot: Slot, path: str = "") -> str:
        return "".join(self._entry(entry, path) for entry in slot.entries.values())

    def _entry(self, entry: Entry, path: str) -> str:
        if not entry.name:
            slots = entry.slots if entry.chosen is None else [entry.slots[entry.chosen]]
            return "".join(self.slot(slot, path) for slot in slots)
        if entry.optional and is_blank(entry):
            return ""
        path += f"/{entry.name}"
        self._seen[path] += 1
        path += f"[{self._seen[path]}]"
        self._parts[path] = entry.control or entry
        attributes = ""
        for name, control in entry.attributes.items():
            self._parts[f"{path}/@{name}[1]"] = control
            if control.value or not control.optional:
                attributes += f' {name}="{quote(control.value)}"'
        content = self._content(entry, path)
        attributes += _NIL if entry.nillable and entry.control and not content else ""
        return f"<{entry.name}{attributes}>{content}</{entry.name}>"

    def _content(self, entry: Entry, path: str) -> str:
        if entry.attachment:
            number, name = map(escape, entry.attachment)
            return (f"<id>{number}</id>" if number else "") + f"<name>{name}</name>"
        if entry.control is None:
            return "".join(self.slot(slot, path) for slot in entry.slots)
        return self._markup(entry.control) if entry.control.is_xml else escape(entry.control.value)

    def _markup(self, control: Control) -> str:
        try:
            return inner_xml(parse(f"<value>{control.text}</value>"))
        except Refusal as refusal:
            if control.text.lstrip().startswith("<"):
                control.error = refusal.message
            return escape(control.text)

    def part_at(self, field: str) -> Control | Entry | None:
        """The part that was written at the path of a fault."""
        steps = (step if step.endswith("]") else f"{step}[1]" for step in field.split("/"))
        return self._parts.get("/" + "/".join(steps))

    def show_error(self, fault: Fault) -> bool:
        """Put the fault beside its field, or the nearest group. Gives whether there is one."""
        steps = fault.field.split("/")
        for depth in range(len(steps), 0, -1):
            if part := self.part_at("/".join(steps[:depth])):
                part.error = part.error or _wording(fault, part, exact=depth == len(steps))
                return True
        return False


def is_blank(entry: Entry) -> bool:
    if entry.attachment:
        return not any(entry.attachment)
    return entry.control is not None and not entry.control.value.strip()


def _wording(fault: Fault, part: Control | Entry, exact: bool) -> str:
    if exact and isinstance(part, Control) and not part.text.strip():
        return "Choose one." if part.kind == "select" else "Fill this in."
    if (
        exact
        and isinstance(part, Control)
        and part.example
        and "match the pattern" in fault.message
    ):
        return f"{part.label} must look like {part.example}."
    subject = part.label if exact else f"<{fault.field.rpartition('/')[2]}>"
    return re.sub(r"^<[^>]*>", lambda _: subject, fault.message)
