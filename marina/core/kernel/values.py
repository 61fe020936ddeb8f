"""Checks values against their declarations: at a launch, a check-in or a correction."""

import re
from collections.abc import Container, Iterable

from lxml import etree

from marina.core.datatypes import check_value
from marina.core.documents import parse, serialize, split_values
from marina.core.kernel.step import Step
from marina.core.kernel.tables import Slot, TaskTable
from marina.core.model import Values
from marina.core.refusals import Cause, Fault, Refusal, invalid_input

# A value is mostly copied from task to task unchanged, and what has fitted once fits again.
_fitted: set[tuple[object, str]] = set()
_FITTED_VALUES = 8192
_FITTED_LENGTH = 1024
_EMPTY = re.compile("<[^>]++>(?:</[^>]++>)?")


def check(step: Step, slot: Slot, element: str) -> None:
    key = (slot.kind, element)
    if key in _fitted:
        return
    if not element.startswith(slot.openings):
        name = slot.variable.name
        message = f'expected <{name}>, but found "{element[:40]}".'
        raise invalid_input(message, name)
    check_value(step.spec, slot.variable, element, step.context)
    if len(element) <= _FITTED_LENGTH:
        if len(_fitted) >= _FITTED_VALUES:
            _fitted.clear()
        _fitted.add(key)


def is_empty(element: str) -> bool:
    """Whether it is one element with no content. It may have attributes."""
    return _EMPTY.fullmatch(element) is not None


def read_values(data: str | None) -> Values:
    return split_values(data)[1] if data and not data.isspace() else {}


def without_attributes(element: str) -> str:
    if "=" not in element:
        return element
    root = parse(element)
    for node in root.iter("*"):
        node.attrib.clear()
    etree.cleanup_namespaces(root)
    return serialize(root)


def _without_copied(element: str, declared: Slot | None) -> str:
    """Removes the attributes that a work item copied from the parameter's declaration."""
    if declared is None or not declared.attributes or "=" not in element:
        return element
    root = parse(element)
    for name in declared.variable.attributes:
        root.attrib.pop(name, None)
    return serialize(root)


def accept(step: Step, slot: Slot, element: str, strip: bool = False) -> str:
    """Checks a value, and returns it as it is to be stored.

    It keeps its attributes if they fit its type or, with `strip`, only if the type needs them.
    """
    bare = without_attributes(element)
    if bare is element:
        check(step, slot, element)
        return element
    whole = element if strip else _without_copied(element, slot)
    refusals = []
    for form in (bare, whole) if strip else (whole, bare):
        try:
            check(step, slot, form)
            return form
        except Refusal as refusal:
            if refusal.cause is not Cause.INVALID:
                raise
            refusals.append(refusal)
    raise refusals[0]


def accept_all(
    step: Step, slots: dict[str, Slot], given: Values, what: str, strip: bool = False
) -> Values:
    """Checks and returns a value for each slot, in order.

    The refusal lists every fault, for a form to show.
    """
    values: Values = {}
    faults: list[Fault] = []
    for name, slot in slots.items():
        element = given.get(name)
        if slot.default and (element is None or is_empty(element)):
            element = slot.default
        if element is not None:
            try:
                values[name] = accept(step, slot, element, strip)
            except Refusal as refusal:
                if refusal.cause is not Cause.INVALID:
                    raise
                faults += refusal.faults or [Fault(refusal.message, name)]
        elif not slot.variable.optional:
            faults.append(Fault(f"<{name}> is missing.", name))
    if faults:
        raise invalid(what, faults)
    return values


def refuse_unknown(given: Iterable[str], known: Container[str], what: str, noun: str) -> None:
    faults = [Fault(f"<{name}> is not {noun}.", name) for name in given if name not in known]
    if faults:
        raise invalid(what, faults)


def invalid(what: str, faults: list[Fault]) -> Refusal:
    reasons = " ".join(fault.message.rstrip(".") + "." for fault in faults[:5])
    return Refusal(Cause.INVALID, f"{what}: {reasons}", tuple(faults))


def checked_in(step: Step, table: TaskTable, data: str | None, strip: bool) -> Values:
    """The outputs of a plain check-in, which must be complete and in order."""
    given = read_values(data)
    what = f"Cannot complete {table.task.id}"
    last = None
    for name in given:
        slot = table.results.get(name)
        if slot is None:
            refuse_unknown(given, table.results, what, "an output of this task")
        elif last is not None and slot.variable.index < last.index:
            raise invalid(what, [Fault(f"<{name}> must come before <{last.name}>.", name)])
        else:
            last = slot.variable
    return accept_all(step, table.results, given, what, strip)


def passed_on(table: TaskTable, inputs: str | None) -> Values:
    shown = read_values(inputs)
    return {name: _without_copied(shown[name], table.parameters.get(name)) for name in shown}


def merged(step: Step, table: TaskTable, data: str | None, inputs: str | None) -> Values:
    given = read_values(data)
    what = f"Cannot complete {table.task.id}"
    refuse_unknown(given, table.results | table.parameters, what, "a parameter of this task")
    if not given.keys() >= table.results.keys():
        given = passed_on(table, inputs) | given
    return accept_all(step, table.results, given, what)


def forced(
    step: Step, table: TaskTable, data: str | None, inputs: str | None, strip: bool = True
) -> tuple[Values, frozenset[str]]:
    """The outputs of an item that nobody has really done, and which of them have no true value.

    Those are a blank, a zero or false where that fits, as in YAWL, and are otherwise left out.
    """
    given = read_values(data)
    slots = {name: slot for name, slot in table.results.items() if name in given}
    known = accept_all(step, slots, given, f"Cannot complete {table.task.id}", strip)
    passed = passed_on(table, inputs) if len(known) < len(table.results) else {}
    values: Values = {}
    unknown = set()
    for name, slot in table.results.items():
        value = known.get(name) or _first_to_fit(step, slot, passed.get(name), slot.default)
        if value is None:
            unknown.add(name)
            if not slot.variable.optional and slot.variable.type in _BLANKS:
                blank = f"<{name}>{_BLANKS[slot.variable.type]}</{name}>"
                value = _first_to_fit(step, slot, blank)
        if value is not None:
            values[name] = value
    return values, frozenset(unknown)


_NUMBERS = ("byte", "short", "int", "long", "integer", "decimal", "float", "double")
_BLANKS = {"string": "", "boolean": "false", **dict.fromkeys(_NUMBERS, "0")}


def _first_to_fit(step: Step, slot: Slot, *elements: str | None) -> str | None:
    for element in filter(None, elements):
        try:
            return accept(step, slot, element)
        except Refusal as refusal:
            if refusal.cause is not Cause.INVALID:
                raise
    return None
