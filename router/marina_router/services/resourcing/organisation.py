"""A tenant's people and units, indexed by all that a model may call them."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator

from marina.core.automation.codelets import WAITING
from marina.core.spreadsheets import fold
from marina.store.credentials import ADMIN
from marina.store.people import Kind, Person, Roster, Unit

# The tenant's YAWL account, which is the way into a new tenant.
FIRST_ADMINISTRATOR = Person(id=ADMIN, login=ADMIN, administrator=True)


def login_key(login: str) -> str:
    return unicodedata.normalize("NFKC", login).strip().casefold()


class Organisation:
    def __init__(self, roster: Roster) -> None:
        self.staff = sorted(roster.people.values(), key=lambda person: str(person).casefold())
        self.people = {person.id: person for person in (*self.staff, FIRST_ADMINISTRATOR)}
        self.units = roster.units
        self.by_login = {login_key(person.login): person for person in self.people.values()}
        self.by_subject = {
            (one.identity.issuer, one.identity.subject): one for one in self.staff if one.identity
        }
        self._called = {
            login_key(alias): person for person in self.staff for alias in person.aliases
        } | self.by_login
        units = roster.units.values()
        self._named = {(unit.kind, fold(alias)): unit for unit in units for alias in unit.aliases}
        self._named |= {(unit.kind, fold(unit.name)): unit for unit in units}
        self._members: dict[str, set[str]] = defaultdict(set)
        for person in self.staff:
            for own in person.units:
                for unit in lineage(roster.units, own):
                    self._members[unit.id].add(person.id)

    def person(self, written: str) -> Person | None:
        return self.people.get(written) or self._called.get(login_key(written))

    def unit(self, kind: Kind, written: str) -> Unit | None:
        return self.units.get(written) or self._named.get((kind, fold(written)))

    def members(self, kind: Kind, written: str) -> set[str]:
        unit = self.unit(kind, written)
        return self._members[unit.id] if unit else set()

    def of_kind(self, kind: Kind, person: Person | None = None) -> list[Unit]:
        ids = person.units if person else self.units
        units = (self.units[id] for id in ids if id in self.units)
        return sorted((u for u in units if u.kind is kind), key=lambda unit: unit.name.casefold())

    def logged_name(self, name: str, person_id: str) -> str:
        """A user name as logs show it. A removed person's differs from that of a successor."""
        removed = person_id and person_id not in self.people
        return f"{name} (removed, {person_id[:6]})" if removed else name

    def holder_name(self, holder: str) -> str:
        kind, _, who = holder.partition(":")
        if kind == "person":
            return str(self.people.get(who, "Someone who has left"))
        if holder == WAITING:
            return "A message"
        return {"lease": "A worker", "device": "An offline device"}.get(kind, kind and f"A {kind}")


def lineage(units: dict[str, Unit], unit_id: str) -> Iterator[Unit]:
    """A unit and those above it."""
    seen = set()
    while unit_id in units and unit_id not in seen:
        seen.add(unit_id)
        yield units[unit_id]
        unit_id = units[unit_id].parent
