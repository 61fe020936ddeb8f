"""The people of a test, and who may do a work item by the worklist's own rules."""

from collections import defaultdict
from dataclasses import dataclass

from marina.core.audiences import Kind, Offers, audience_of, barred_by_four_eyes
from marina.core.documents import split_values
from marina.core.items import Actor, Item
from marina.core.refusals import Cause, Refusal
from marina.core.simulation.local_engine import EngineCase
from marina.core.spreadsheets import fold


@dataclass(frozen=True)
class Person:
    id: str


class People:
    def __init__(self) -> None:
        self._people: dict[str, Person] = {}
        self._members: dict[tuple[Kind, str], set[str]] = defaultdict(set)

    def add(self, name: str, units: dict[Kind, list[str]]) -> None:
        person = self._people.setdefault(fold(name), Person(name))
        for kind, names in units.items():
            for unit in names:
                self._members[kind, fold(unit)].add(person.id)

    def person(self, name: str) -> Person | None:
        return self._people.get(fold(name))

    def members(self, kind: Kind, name: str) -> set[str]:
        return self._members[kind, fold(name)]

    def offered(self, case: EngineCase, item: Item) -> set[str]:
        """Empty for an item that goes to the administrators."""
        view, resourcing = case.view, case.task(item).resourcing
        found: set[str] = set()
        if resourcing and resourcing.system_offers:
            data = next(net.data for net in view.nets if net.path == item.net_path)
            audience = audience_of(case.task(item), split_values(data)[1], view.performers)
            found |= Offers(self).members(audience)
        barred = barred_by_four_eyes(case.task(item), view.performers)
        return found.union(*(self.members(Kind.ROLE, role) for role in item.escalated_to)) - barred

    def actor(self, name: str, case: EngineCase, item: Item) -> Actor:
        """Refuses unless the person may do the item. Work without an offer is for anyone."""
        person, resourcing = self.person(name), case.task(item).resourcing
        if person is None:
            hint = f'Add them with workflow.add_person("{name}", "a role").'
            raise Refusal(Cause.NOT_FOUND, f"There is no person {name}. {hint}")
        if person.id in barred_by_four_eyes(case.task(item), case.view.performers):
            why = "they did a task that it must not share a person with (four eyes)"
            raise Refusal(Cause.FORBIDDEN, f"{name} may not do {item.task}: {why}.")
        offered = self.offered(case, item)
        if resourcing and resourcing.system_offers and person.id not in offered:
            roles = f" Its roles: {', '.join(resourcing.roles)}." if resourcing.roles else ""
            names = ", ".join(sorted(offered)) or "nobody"
            message = f"{name} may not do {item.task}: it is offered to {names}.{roles}"
            raise Refusal(Cause.FORBIDDEN, message)
        return Actor(person.id, f"person:{person.id}")
