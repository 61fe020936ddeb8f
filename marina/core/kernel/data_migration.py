"""Carries data over to the declarations of another version: variables, inputs, outputs, drafts."""

import re
from collections.abc import Mapping

import msgspec

from marina.core.documents import parse, serialize
from marina.core.kernel import mappings, values
from marina.core.kernel.case import NetInstance
from marina.core.kernel.step import Step
from marina.core.kernel.tables import Slot, TaskTable
from marina.core.kernel.version_matching import counterparts
from marina.core.model import Values
from marina.core.refusals import Cause, Fault, Refusal

Renames = Mapping[str, str]

# In a form's field, such as `data/site/town`, `data/site#` or `data/cost!`.
_VARIABLE = re.compile(r"(?<=^data/)[^/\[#?!]+")


def renamed(held: Values, mapping: Renames, slots: Mapping[str, Slot]) -> Values:
    """Returns the values under their new names, without those that are no longer declared."""
    found = {}
    for name, new in counterparts(held, mapping, slots).items():
        found[new] = held[name]
        if new != name:
            element = parse(held[name])
            element.tag = new
            found[new] = serialize(element)
    return found


def split_by_validity(
    step: Step, held: Values, slots: Mapping[str, Slot]
) -> tuple[Values, list[Fault]]:
    """The values that fit their declarations, and what is wrong with the others."""
    fitting: Values = {}
    faults = []
    for name, element in held.items():
        try:
            empty = values.is_empty(element)
            fitting[name] = element if empty else values.accept(step, slots[name], element)
        except Refusal as refusal:
            if refusal.cause is not Cause.INVALID:
                raise
            faults.append(Fault(refusal.message, name))
    return fitting, faults


def carried(
    step: Step, held: Values, mapping: Renames, slots: Mapping[str, Slot], what: str
) -> Values:
    """Renames values for the new version, and refuses if one does not fit its new type."""
    fitting, faults = split_by_validity(step, renamed(held, mapping, slots), slots)
    if faults:
        raise values.invalid(f"{what} does not fit the new types", faults)
    return fitting


def item_input(
    step: Step, run: NetInstance, table: TaskTable, held: Values, mapping: Renames, finished: bool
) -> str:
    """A started item's input in the new version.

    A started item keeps its input. What is new, or no longer fits, is mapped from the case.
    """
    slots = table.results | table.parameters
    inputs, faults = split_by_validity(step, renamed(held, mapping, slots), slots)
    for slot, query in () if finished else table.inputs:
        name = slot.variable.name
        if query and name not in inputs:
            element = mappings.task_input(step, run, table, slot, query)
            if element is not slot.empty or slot.required:
                inputs[name] = element
            faults = [fault for fault in faults if fault.field != name]
    if faults and not finished:
        raise values.invalid(f"the input of {table.task.id} does not fit the new types", faults)
    in_order = {name: inputs[name] for name in table.parameters if name in inputs}
    return mappings.item_data(table, in_order | inputs)


def renamed_draft(draft: str, renames: Renames) -> str:
    """Renames the variables in a form's draft, a JSON object with keys such as `data/cost`.

    Under any other key it may hold another such object, as text. Other drafts stay as they are.
    """
    try:
        fields = msgspec.json.decode(draft, type=dict[str, str])
    except msgspec.DecodeError:
        return draft
    nested = {key: renamed_draft(text, renames) for key, text in fields.items() if "/" not in key}
    return msgspec.json.encode(renamed_fields(fields | nested, renames)).decode()


def renamed_fields(fields: Mapping[str, str], renames: Renames) -> dict[str, str]:
    """Renames the variables in a form's fields, and drops those whose name another one takes."""
    found = {}
    for key, text in fields.items():
        name = variable[0] if (variable := _VARIABLE.search(key)) else ""
        if name in renames:
            found[f"data/{renames[name]}{key.removeprefix(f'data/{name}')}"] = text
        elif name not in renames.values():
            found[key] = text
    return found
