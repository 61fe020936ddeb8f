"""Reads who is to do a task."""

from copy import deepcopy

from workflow.documents import Element, drop_namespaces, serialize
from workflow.model import Privilege, Resourcing, Selector
from workflow.reader.elements import attribute, child, children, is_true, raw_text, text, texts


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
        participants=texts(initial, "participant"),
        roles=texts(initial, "role"),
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
        xml=serialize(plain),
    )


def _by_system(resourcing: Element, interaction: str) -> bool:
    return attribute(child(resourcing, interaction), "initiator") == "system"


def _variables_naming(kind: str, initial: Element | None) -> tuple[str, ...]:
    return tuple(text(p, "name") for p in children(initial, "param") if text(p, "refers") == kind)


def _selector(element: Element) -> Selector:
    settings = children(child(element, "params"), "param")
    return Selector(
        name=text(element, "name"),
        parameters={text(setting, "key"): raw_text(setting, "value") for setting in settings},
    )


def _privilege(element: Element) -> Privilege:
    people = child(element, "set")
    return Privilege(
        everyone=is_true(text(element, "allowall")),
        participants=texts(people, "participant"),
        roles=texts(people, "role"),
    )
