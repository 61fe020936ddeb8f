"""What the editor's attributes on a variable demand beyond its type."""

import operator
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal, InvalidOperation

from marina.core.hidden_variables import is_set
from marina.core.model import Variable
from marina.web.forms.controls import BOUNDS, Control
from marina.web.forms.parts import Entry
from marina.web.forms.to_xml import is_blank
from marina.web.languages import Verbatim

_TESTS: dict[str, Callable[[Decimal, Decimal], bool]] = {
    "length": operator.eq,
    "minLength": operator.ge,
    "maxLength": operator.le,
    "minInclusive": operator.ge,
    "maxInclusive": operator.le,
    "minExclusive": operator.gt,
    "maxExclusive": operator.lt,
}


def decorate(entry: Entry, variable: Variable) -> None:
    attributes = variable.attributes
    entry.advice = attributes.get("tooltip") or variable.documentation
    if control := entry.control:
        control.advice, control.multiline = entry.advice, is_set(variable, "textarea")
        control.mandatory = _is_mandatory(variable)
        bounds = {name: attributes[name] for name in _TESTS if attributes.get(name)}
        control.shape = replace(control.shape, facets=control.shape.facets | bounds)


def enforce(entry: Entry, variable: Variable) -> None:
    """Applies the editor's `mandatory` and bounds. Call it after the type's own errors are set."""
    part = entry.control or entry
    if is_blank(entry):
        if _is_mandatory(variable):
            part.error = part.error or ("Fill this in." if entry.control else "Choose a file.")
    elif entry.control and not part.error:
        part.error = _broken_bound(entry.control, variable)
    if part.error and variable.attributes.get("alert"):
        part.error = Verbatim(variable.attributes["alert"])


def _is_mandatory(variable: Variable) -> bool:
    return variable.mandatory or is_set(variable, "mandatory")


def _broken_bound(control: Control, variable: Variable) -> str:
    for name, within in _TESTS.items():
        with suppress(InvalidOperation):
            measured = Decimal(len(control.value) if name.endswith("ength") else control.value)
            if not within(measured, Decimal(variable.attributes.get(name, ""))):
                return f"{control.label} must be {BOUNDS[name].format(variable.attributes[name])}."
    return ""
