"""Reads who is to do a task."""

import re
from collections.abc import Container, Iterator
from copy import deepcopy

from marina.core.documents import Element, drop_namespaces, local_name, serialize
from marina.core.model import FILTERS, Privilege, Resourcing, Selector
from marina.core.reader.elements import attribute, child, children, is_true, raw_text, text, texts

_YAWL_PACKAGE = re.compile(r"\Aorg\.yawlfoundation\.yawl\.resourcing\.\w+\.")
_LIST_OF_IDS = re.compile(r"(?:PA|RO)-[^,]+(?:,\s*(?:PA|RO)-[^,]+)+")


def read_resourcing(element: Element | None) -> Resourcing | None:
    if element is None:
        return None
    distribution = child(element, "offer", "distributionSet")
    initial = child(distribution, "initialSet")
    allocator = child(element, "allocate", "allocator")
    plain = deepcopy(element)
    drop_namespaces(plain)
    return Resourcing(
        system_offers=_by_system(element, "offer"),
        system_allocates=_by_system(element, "allocate"),
        system_starts=_by_system(element, "start"),
        participants=_names(initial, "participant"),
        roles=_names(initial, "role"),
        participant_variables=_variables_naming("participant", initial),
        role_variables=_variables_naming("role", initial),
        filters=tuple(map(_selector, children(child(distribution, "filters"), "filter"))),
        constraints=tuple(
            map(_selector, children(child(distribution, "constraints"), "constraint"))
        ),
        familiar_task=attribute(child(element, "offer", "familiarParticipant"), "taskID"),
        allocator=None if allocator is None else _selector(allocator),
        privileges={
            text(privilege, "name"): _privilege(privilege)
            for privilege in children(child(element, "privileges"), "privilege")
        },
        secondary=tuple(
            (local_name(one), text(one)) for part in children(element, "secondary") for one in part
        ),
        xml=serialize(plain),
    )


def unknown_rules(resourcing: Resourcing, tasks: Container[str]) -> Iterator[str]:
    """Names the resourcing rules that Marina cannot apply.

    Ignoring one could offer work to the wrong people.
    """
    for one in resourcing.filters:
        given = {key for key, value in one.parameters.items() if value.strip()}
        if one.name not in FILTERS:
            yield one.name
        elif strange := sorted(given - FILTERS[one.name]):
            yield f"{one.name} with the parameter {strange[0]}"
        elif not given:
            yield f"{one.name} without a value"
    for one in resourcing.constraints:
        if one.name not in ("SeparationOfDuties", "PiledExecution"):
            yield one.name
        elif one.name == "SeparationOfDuties":
            other = one.parameters.get("familiarTask", "").strip()
            if other not in tasks:
                yield f'{one.name} from "{other}" (there is no such task)'
    if resourcing.familiar_task and resourcing.familiar_task not in tasks:
        yield f'the familiar task "{resourcing.familiar_task}" (there is no such task)'


def _names(people: Element | None, kind: str) -> tuple[str, ...]:
    """Reads the names of participants or roles.

    YAWL allows several ids in one element, but any other name may contain a comma.
    """
    lists = (
        one.split(",") if _LIST_OF_IDS.fullmatch(one) else [one] for one in texts(people, kind)
    )
    return tuple(name.strip() for names in lists for name in names)


def _by_system(resourcing: Element, interaction: str) -> bool:
    return attribute(child(resourcing, interaction), "initiator") == "system"


def _variables_naming(kind: str, initial: Element | None) -> tuple[str, ...]:
    return tuple(text(p, "name") for p in children(initial, "param") if text(p, "refers") == kind)


def _selector(element: Element) -> Selector:
    settings = children(child(element, "params"), "param")
    return Selector(
        name=_YAWL_PACKAGE.sub("", text(element, "name")),
        parameters={text(setting, "key"): raw_text(setting, "value") for setting in settings},
    )


def _privilege(element: Element) -> Privilege:
    people = child(element, "set")
    return Privilege(
        everyone=is_true(text(element, "allowall")),
        participants=texts(people, "participant"),
        roles=texts(people, "role"),
    )
