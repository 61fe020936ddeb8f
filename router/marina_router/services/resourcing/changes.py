"""What an import changes in a roster, in the words that people read before they confirm it."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from marina.store.people import Person, Roster, Unit
from marina_router.services.resourcing.edits import Merged, merge
from marina_router.services.resourcing.imports import PLURALS, Listing
from marina_router.services.resourcing.organisation import login_key


@dataclass(frozen=True)
class Change:
    subject: str  # a user name, or a unit such as "role Clerk"
    field: str
    before: str
    after: str


@dataclass(frozen=True)
class Addition:
    subject: str
    values: dict[str, str]


@dataclass
class Imported(Merged):
    """What an import did: `changes` to the people and units that were there, and `new` ones."""

    changes: list[Change] = field(default_factory=list)
    new: list[Addition] = field(default_factory=list)
    passwords_kept: int = 0
    fingerprint: str = ""


def import_into(roster: Roster, listing: Listing, hashes: dict[str, str]) -> Imported:
    """Merge a file into the roster, in place. `hashes` are of new passwords, by login."""
    before = Roster(dict(roster.people), dict(roster.units))
    merged = merge(roster, listing.people, listing.units, hashes)
    changes, new = _compare(before, roster)
    with_password = {login_key(one.login) for one in before.people.values() if one.password}
    given = {login_key(one.login) for one in listing.people if one.password or one.yawl_digest}
    return Imported(
        added=merged.added,
        updated=merged.updated,
        without_password=merged.without_password,
        ignored_columns=listing.ignored_columns,
        changes=changes,
        new=new,
        passwords_kept=len(given & with_password),
        fingerprint=_fingerprint(changes, new),
    )


def _compare(before: Roster, after: Roster) -> tuple[list[Change], list[Addition]]:
    """The changes to what was there, and the values of what is new."""
    old = {id: values for id, _, values in _records(before)}
    changes: list[Change] = []
    new: list[Addition] = []
    for id, subject, values in _records(after):
        if was := old.get(id):
            changed = (name for name in values if values[name] != was[name])
            changes += (Change(subject, name, was[name], values[name]) for name in changed)
        else:
            new.append(Addition(subject, {n: v for n, v in values.items() if v not in ("", "no")}))
    return changes, new


def _fingerprint(changes: list[Change], new: list[Addition]) -> str:
    return hashlib.sha256(repr(sorted(map(repr, [*changes, *new]))).encode()).hexdigest()[:32]


def _records(roster: Roster) -> Iterator[tuple[str, str, dict[str, str]]]:
    for unit in roster.units.values():
        yield unit.id, f"{unit.kind} {unit.name}", _of_unit(roster, unit)
    for person in roster.people.values():
        yield person.id, person.login, _of_person(roster, person)


def _of_unit(roster: Roster, unit: Unit) -> dict[str, str]:
    above = {"part of": unit.parent, "reports to": unit.reports_to}
    return {label: roster.units[id].name if id else "" for label, id in above.items()}


def _of_person(roster: Roster, person: Person) -> dict[str, str]:
    units = [roster.units[id] for id in person.units]
    return {
        "name": person.name,
        "email": person.email,
        "password": "set" if person.password else "",
        "administrator": "yes" if person.administrator else "no",
        "launches": "yes" if person.launches else "no",
        **{
            plural: "; ".join(sorted(unit.name for unit in units if unit.kind is kind))
            for kind, plural in PLURALS.items()
        },
    }
