"""To whom a work item is offered.

An offer is stored as a rule, not as a list of people, and is evaluated whenever a list is shown.
So whoever joins a role sees its waiting work at once, and whoever leaves it no longer does.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Set
from enum import StrEnum
from typing import Protocol

import msgspec
from cachetools import LRUCache
from msgspec import Struct

from marina.core.caching import cached
from marina.core.deadlines import rule_of
from marina.core.documents import parse
from marina.core.items import person_in
from marina.core.model import Privilege, Resourcing, Specification, Task, Values


class Kind(StrEnum):
    ROLE = "role"
    POSITION = "position"
    CAPABILITY = "capability"
    GROUP = "group"


class Identified(Protocol):
    @property
    def id(self) -> str: ...


class Directory(Protocol):
    """Finds people, and the ids of a unit's members, by the names that a model has for them."""

    def person(self, name: str, /) -> Identified | None: ...

    def members(self, kind: Kind, name: str, /) -> Set[str]: ...


PERSON = "person"
# By task, the holders that have completed it. Where that was done in YAWL, the list may also have
# `UNKNOWN`, and after it `CLEARED` with the holder of each who an administrator says it was not.
Performers = Mapping[str, list[str]]
UNKNOWN, CLEARED = "unknown", "not:"

_FILTERED = {"Capability": Kind.CAPABILITY, "Position": Kind.POSITION, "OrgGroup": Kind.GROUP}
_VARIABLE = re.compile(r"\$\{(.*)\}")
_PARTY_BYTES = 2000  # PostgreSQL indexes no more than 2,700
_PEOPLE_PER_PARTY = 50


class Filter(Struct, frozen=True, array_like=True):
    kind: Kind
    terms: tuple[tuple[str, str], ...]  # `&` or `|` and a name, taken from left to right


class Audience(Struct, frozen=True, omit_defaults=True):
    """The rule of an offer. People and roles are as the model or the case's data names them."""

    people: tuple[str, ...] = ()
    roles: tuple[str, ...] = ()
    filters: tuple[Filter, ...] = ()
    barred: tuple[str, ...] = ()  # ids


def audience_of(task: Task, values: Values, performers: Performers) -> Audience:
    """Work out to whom an item is offered. `values` are the variables of its net."""
    resourcing = task.resourcing
    if not resourcing or resourcing.unknown or unknown_partners(task, performers):
        return Audience()
    barred = tuple(sorted(barred_by_four_eyes(task, performers)))
    if resourcing.familiar_task:
        return Audience(people=tuple(_ids(performers, resourcing.familiar_task)), barred=barred)
    return Audience(
        people=(*resourcing.participants, *_listed(resourcing.participant_variables, values)),
        roles=(*resourcing.roles, *_listed(resourcing.role_variables, values)),
        filters=tuple(
            Filter(one.kind, tuple((join, _filled(name, values)) for join, name in one.terms))
            for one in _filters(resourcing)
        ),
        barred=barred,
    )


def depends_on_case(task: Task) -> bool:
    resourcing = task.resourcing or Resourcing()
    variables = resourcing.participant_variables or resourcing.role_variables
    return bool(variables or resourcing.filters or task.separated_from or resourcing.familiar_task)


def is_pileable(resourcing: Resourcing) -> bool:
    constraints = (one.name for one in resourcing.constraints)
    return "canPile" in resourcing.privileges or "PiledExecution" in constraints


def is_only_offered(resourcing: Resourcing) -> bool:
    """Whether the system offers an item and does no more. That takes no knowledge of people."""
    goes_further = resourcing.system_allocates or resourcing.system_starts
    return resourcing.system_offers and not goes_further and not is_pileable(resourcing)


def as_party(audience: Audience) -> str:
    """Encodes an audience as an item stores it. Empty if it names nobody or is too long."""
    party = msgspec.json.encode(audience) if audience.people or audience.roles else b""
    return party.decode() if len(party) <= _PARTY_BYTES else ""


def _separated_from(resourcing: Resourcing) -> list[str]:
    rules = (one for one in resourcing.constraints if one.name == "SeparationOfDuties")
    return [rule.parameters.get("familiarTask", "").strip() for rule in rules]


def separate_tasks(tasks: Collection[Task]) -> None:
    """Sets `separated_from` on both tasks of a four-eyes rule, since either may be done first."""
    apart: dict[str, set[str]] = defaultdict(set)
    for task in tasks:
        for other in _separated_from(task.resourcing) if task.resourcing else ():
            apart[task.id].add(other)
            apart[other].add(task.id)
    for task in tasks:
        task.separated_from = tuple(sorted(apart.get(task.id, ())))


def barred_by_four_eyes(task: Task, performers: Performers) -> set[str]:
    return {person for other in task.separated_from for person in _ids(performers, other)}


def unknown_partners(task: Task, performers: Performers, holder: str = "") -> list[str]:
    """The other tasks of a four-eyes rule that this holder, or anyone, may have done unrecorded."""
    return [
        other
        for other in task.separated_from
        if UNKNOWN in (done := performers.get(other, ())) and CLEARED + holder not in done
    ]


@cached
def under_four_eyes(spec: Specification) -> frozenset[str]:
    """The ids of the tasks on either side of a rule. If nobody did the first, it bars nobody."""
    tasks = (task for net in spec.nets.values() for task in net.tasks.values())
    return frozenset(task.id for task in tasks if task.separated_from)


@cached
def done_by_others(spec: Specification) -> frozenset[str]:
    """The ids of the tasks that a four-eyes rule names: whoever does one is barred elsewhere."""
    rules = (task.resourcing for net in spec.nets.values() for task in net.tasks.values())
    return frozenset(task for rule in rules if rule for task in _separated_from(rule))


def references(spec: Specification) -> dict[tuple[str, str], list[str]]:
    """Each kind and name of a person or unit that the model mentions, with the tasks that do."""
    found: dict[tuple[str, str], list[str]] = {}
    for task in (task for net in spec.nets.values() for task in net.tasks.values()):
        for reference in dict.fromkeys(_mentions(task.resourcing) if task.resourcing else ()):
            found.setdefault(reference, []).append(task.name or task.id)
        if (rule := rule_of(spec, spec.nets[task.net], task)) and rule.escalate_to:
            tasks = found.setdefault((Kind.ROLE, rule.escalate_to), [])
            tasks += {task.name or task.id}.difference(tasks[-1:])
    if (rule := rule_of(spec, spec.root, None)) and rule.escalate_to:
        found.setdefault((Kind.ROLE, rule.escalate_to), []).append("the deadline of the case")
    return found


def _mentions(resourcing: Resourcing) -> Iterator[tuple[str, str]]:
    sources: list[Resourcing | Privilege] = [resourcing, *resourcing.privileges.values()]
    for source in sources:
        yield from ((Kind.ROLE, role) for role in source.roles)
        yield from ((PERSON, person) for person in source.participants)
    for kind, name in resourcing.secondary:
        if kind in ("participant", "role"):
            yield (Kind.ROLE if kind == "role" else PERSON), name
    for one in _filters(resourcing):
        yield from ((one.kind, name) for _, name in one.terms if not _VARIABLE.fullmatch(name))


def _filters(resourcing: Resourcing) -> Iterator[Filter]:
    for selector in resourcing.filters:
        for key, expression in selector.parameters.items():
            if key in _FILTERED and expression.strip():
                terms = re.findall(r"([&|])([^&|]*)", f"|{expression}")
                yield Filter(_FILTERED[key], tuple((join, name.strip()) for join, name in terms))


def _ids(performers: Performers, task: str) -> list[str]:
    return list(filter(None, map(person_in, performers.get(task, ()))))


def _listed(variables: tuple[str, ...], values: Values) -> list[str]:
    texts = (
        text for name in variables if name in values for text in parse(values[name]).itertext()
    )
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]


def _filled(name: str, values: Values) -> str:
    if variable := _VARIABLE.fullmatch(name):
        return "".join(parse(values.get(variable[1], "<none/>")).itertext()).strip()
    return name


class Offers:
    """Turns audiences into an item's parties, and parties into people."""

    def __init__(self, organisation: Directory) -> None:
        self._organisation = organisation
        self._reached: LRUCache[Audience, frozenset[str]] = LRUCache(2000)

    def parties(self, audience: Audience) -> tuple[str, ...]:
        """Encode an audience as the parties that an item stores.

        A rule that is too long to index is replaced by those whom it reaches now.
        """
        if party := as_party(audience):
            return (party,)
        ids = sorted(self.members(audience))
        shares = (ids[n : n + _PEOPLE_PER_PARTY] for n in range(0, len(ids), _PEOPLE_PER_PARTY))
        return tuple(msgspec.json.encode(Audience(tuple(share))).decode() for share in shares)

    def members(self, audience: Audience) -> frozenset[str]:
        return self._before_four_eyes(audience).difference(audience.barred)

    def includes(self, party: str, person_id: str) -> bool:
        audience = read_party(party)
        return person_id in self._before_four_eyes(audience) and person_id not in audience.barred

    def reaches_anyone(self, party: str) -> bool:
        audience = read_party(party)
        return any(id not in audience.barred for id in self._before_four_eyes(audience))

    def _before_four_eyes(self, audience: Audience) -> frozenset[str]:
        key = Audience(audience.people, audience.roles, audience.filters)
        if key not in self._reached:
            self._reached[key] = frozenset(self._evaluate(key))
        return self._reached[key]

    def _evaluate(self, audience: Audience) -> set[str]:
        organisation = self._organisation
        found = {person.id for person in map(organisation.person, audience.people) if person}
        found = found.union(*(organisation.members(Kind.ROLE, role) for role in audience.roles))
        for one in audience.filters:
            passing: set[str] = set()
            for join, name in one.terms:
                members = organisation.members(one.kind, name)
                passing = passing & members if join == "&" else passing | members
            found &= passing
        return found


def read_party(party: str) -> Audience:
    return msgspec.json.decode(party, type=Audience)
