"""What a task asks of whoever does it, and whether a laptop with no connection can give that."""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from marina.core.graphs import reachable
from marina.core.model import Net, Specification, Task
from marina.core.net_paths import subnets
from marina.core.task_variables import predicates, read_by, written_by

TIMERS = "the state of a timer"  # is read and written like a variable
_WORKLIST = re.compile("resourceService|worklist", re.IGNORECASE)

# Roles, participants and variables that name them, such as "role:Doctor". None is anyone.
Offer = frozenset[str] | None


class Requirements(NamedTuple):
    """What a task, with its subnets, requires of whoever does it."""

    obstacle: str
    offer: Offer
    tasks: frozenset[str]
    other_than: frozenset[str]  # tasks that someone else must do


def label(task: Task) -> str:
    return f'"{task.name or task.id}"'


def shared(one: Offer, other: Offer) -> Offer:
    return other if one is None else one if other is None else one & other


def requirements_of(spec: Specification, task: Task) -> Requirements:
    tasks = [task, *(inner for net in nets_below(spec, task) for inner in net.tasks.values())]
    offer: Offer = None
    for one in tasks:
        offer = shared(offer, _offer(spec, one))
    rules = [rule for one in tasks if one.resourcing for rule in one.resourcing.constraints]
    return Requirements(
        next((obstacle for one in tasks for obstacle in _obstacles(spec, one)), ""),
        offer,
        frozenset(one.id for one in tasks),
        frozenset(
            rule.parameters.get("familiarTask", "").strip()
            for rule in rules
            if rule.name == "SeparationOfDuties"
        ),
    )


def nets_below(spec: Specification, task: Task) -> list[Net]:
    nets = [spec.nets[task.decomposition]] if task.decomposition in spec.nets else []
    return reachable(nets, partial(subnets, spec))


def reads(net: Net, task: Task) -> set[str]:
    names = read_by(net, task)
    if task.resourcing:
        names.update(task.resourcing.role_variables, task.resourcing.participant_variables)
    if any("timer" in predicate.text for predicate in predicates(task)):
        names.add(TIMERS)
    return names


def writes(task: Task) -> set[str]:
    return written_by(task) | ({TIMERS} if task.timer else set())


def _obstacles(spec: Specification, task: Task) -> Iterator[str]:
    gateway = spec.gateways.get(task.decomposition)
    if task.timer:
        yield f"{label(task)} has a timer, which only the server can keep."
    if gateway and gateway.automated:
        yield f"{label(task)} is automated, and runs on the server."
    if gateway and gateway.service and not _WORKLIST.search(gateway.service):
        yield f"{label(task)} is done by the service {gateway.service}."
    if any("current-" in predicate.text for predicate in predicates(task)):
        yield f"{label(task)} chooses by the clock, and could choose otherwise on return."


def _offer(spec: Specification, task: Task) -> Offer:
    seen = {task}
    while task.resourcing and (familiar := spec.find_task(task.resourcing.familiar_task)):
        if familiar in seen:
            return None
        seen.add(task := familiar)
    rules = task.resourcing
    if rules is None or task.decomposition not in spec.gateways:
        return None
    kinds = {
        "role": rules.roles,
        "participant": rules.participants,
        "variable": rules.role_variables + rules.participant_variables,
    }
    return frozenset(f"{kind}:{name}" for kind, names in kinds.items() for name in names) or None
