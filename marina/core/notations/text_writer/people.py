"""Writes who is to do a task."""

from collections.abc import Container, Iterable
from typing import Any

from marina.core.model import ALLOCATORS, Resourcing, Selector
from marina.core.notations.text import keys
from marina.core.notations.text.people import FOUR_EYES, OTHER_TASK, offers_by_itself
from marina.core.notations.text_writer.emitting import Fields, entries, filled, one_or_list


def write_people(people: Resourcing, tasks: Container[str]) -> Fields:
    barred = [
        one
        for one in people.constraints
        if (one.name, list(one.parameters)) == (FOUR_EYES, [OTHER_TASK])
        and one.parameters[OTHER_TASK] in tasks
    ]
    privileges = {}
    for word, name in keys.PRIVILEGES.items():
        if one := people.privileges.get(name):
            some = filled(role=list(one.roles), user=list(one.participants))
            privileges[word] = "" if one.everyone else some or {"role": []}
    needs = {
        key: [name for own, name in people.secondary if own == kind]
        for key, kind in keys.SECONDARY.items()
    }
    fields = filled(
        role=_named(people.roles, people.role_variables),
        user=_named(people.participants, people.participant_variables),
        not_by=one_or_list([one.parameters[OTHER_TASK] for one in barred]),
        same_as=people.familiar_task,
        filters=_selectors(people.filters),
        constraints=_selectors(one for one in people.constraints if one not in barred),
        allocate=people.system_allocates and _allocator(people.allocator),
        auto_start=people.system_starts,
        may=entries(privileges),
        needs=filled(**needs),
    )
    if not fields or people.system_offers != offers_by_itself(people):
        fields["offer"] = "system" if people.system_offers else "user"
    return fields


def _named(names: Iterable[str], variables: Iterable[str]) -> Any:
    escaped = [f"${name}" if name.startswith("$") else name for name in names]
    return one_or_list([*escaped, *(f"${name}" for name in variables)])


def _selectors(selectors: Iterable[Selector]) -> Any:
    return one_or_list([{one.name: one.parameters} for one in selectors])


def _allocator(allocator: Selector | None) -> Any:
    if allocator is None:
        return "system"
    known = allocator.name in ALLOCATORS and not allocator.parameters
    return allocator.name if known else {allocator.name: allocator.parameters}
