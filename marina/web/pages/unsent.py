"""What somebody typed into a form that could not be taken, on its way back into that form.

Fields whose names begin with `_` are the kit's own: `_page` is the address of the form's page,
`_password` names a field that must never be shown again, and `_unsent` carries an `UnsentForm`.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import cast

import lxml.html
import msgspec
from markupsafe import Markup
from starlette.datastructures import FormData

_NOT_CARRIED = {"csrf_token", "_page", "_password", "_unsent", "password", "token"}
# Buttons, and what a form keeps for itself.
_NOT_TYPED = re.compile(r"_.*|do|add|remove|detach|back|id|to|.*(#|\?|!|/id)", re.DOTALL)
_CONTROL_CHARACTERS = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class UnsentForm(msgspec.Struct):
    page: str
    action: str
    fields: list[tuple[str, str]]
    files: list[str] = []  # only their names: a page cannot put a file back into its field
    placed: bool = False  # a form on the page that is being rendered has taken it

    def __post_init__(self) -> None:
        self.fields = [(name, _CONTROL_CHARACTERS.sub("", text)) for name, text in self.fields]

    @property
    def typed(self) -> list[tuple[str, str]]:
        return typed_in(self.fields)

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()

    def is_for(self, action: str) -> bool:
        return action.partition("?")[0] == self.action

    def refill(self, markup: str) -> Markup:
        """Fills these values into the controls of a form's markup."""
        self.placed, form = True, FormData([*self.fields])
        root = lxml.html.fragment_fromstring(str(markup), create_parent="div")
        for control in root.iter("input", "textarea", "select"):
            name, kind = control.get("name", ""), control.get("type")
            values = cast(list[str], form.getlist(name))
            if kind in ("checkbox", "radio"):
                _set_flag(control, "checked", control.get("value") in values)
            elif not values or kind in ("file", "password"):
                continue
            elif control.tag == "select":
                for option in control.iter("option"):
                    _set_flag(option, "selected", option.get("value") in values)
            elif control.tag == "textarea":
                control.text = f"\n{values[-1]}"
            else:
                control.set("value", values[-1])
        whole = lxml.html.tostring(root, encoding="unicode")
        return Markup(whole.removeprefix("<div>").removesuffix("</div>"))


def _set_flag(element: lxml.html.HtmlElement, flag: str, on: bool) -> None:
    element.attrib.pop(flag, "")
    if on:
        element.set(flag, "")


def typed_in(fields: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """The names and texts of the fields that a person has filled in."""
    last = dict(fields)
    return [(n, text) for n, text in last.items() if text.strip() and not _NOT_TYPED.fullmatch(n)]


def decode_unsent(text: str) -> UnsentForm | None:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(text, type=UnsentForm)
    return None


def unsent_of(form: FormData, page: str, action: str) -> UnsentForm | None:
    """What was typed or chosen in a form, without passwords. None if there is nothing."""
    hidden = _NOT_CARRIED.union(map(str, form.getlist("_password")))
    items = [(name, value) for name, value in form.multi_items() if name not in hidden]
    fields = [(name, value) for name, value in items if isinstance(value, str)]
    files = [value.filename for _, value in items if not isinstance(value, str) and value.filename]
    return UnsentForm(page, action, fields, files) if typed_in(fields) else None
