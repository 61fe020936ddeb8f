"""Renders a generated form for a phone, with a blank entry for each list that can grow."""

import msgspec
from msgspec import Struct

from marina.core.model import Gateway, Task
from marina.core.refusals import Cause, Refusal
from marina.offline.phone.checks import checks_of
from marina.web.forms import Form
from marina.web.forms.labels import task_title
from marina.web.forms.parts import Builder, Slot, TooLarge
from marina.web.pages import Site

_MOST_ENTRIES = 4000
_DEEPEST = 8  # lists within lists
_TEMPLATES = Site(
    "marina_phone", "marina.offline", "marina.web.forms", frame=lambda _: {}
).templates


class RenderedForm(Struct, frozen=True):
    title: str
    lead: str
    detail: str  # its first value, which tells the instances of a task apart
    html: str
    shown: list[str]  # the variables that it shows, in order
    asked: dict[str, str]  # those that it asks for, with their labels


def render(task: Task, gateway: Gateway, form: Form) -> RenderedForm:
    title = gateway.attributes.get("title", "").strip() or task_title(task)
    try:
        _add_blanks([one.slot for one in form.questions], Builder({}, _MOST_ENTRIES), 0)
    except TooLarge:
        message = f'The form of "{title}" has lists within lists too deep for a phone.'
        raise Refusal(Cause.CONFLICT, message) from None
    html = _TEMPLATES.get_template("phone_form.html").render(
        form=form,
        checks_of=lambda control: msgspec.json.encode(checks_of(control)).decode(),
    )
    controls = (entry.control for one in form.questions for entry in one.slot.entries.values())
    texts = [*(one.local_text for one in form.shown), *(one.text for one in controls if one)]
    return RenderedForm(
        title,
        task.documentation or gateway.documentation,
        next(filter(None, texts), "")[:80],
        html,
        [one.name for one in form.shown],
        {one.variable.name: one.slot.label for one in form.questions},
    )


def _add_blanks(slots: list[Slot], builder: Builder, depth: int) -> None:
    for slot in slots:
        for entry in slot.entries.values():
            _add_blanks(entry.slots, builder, depth)
        if slot.can_add or slot.can_remove:
            if depth == _DEEPEST:
                raise TooLarge
            # The phone puts the new entry's number in place of this text.
            slot.blank_number = f"\u27e6{depth}\u27e7"
            slot.blank = builder.entry(slot.part, slot.key, slot.label, slot.blank_number)
            _add_blanks(slot.blank.slots, builder, depth + 1)
