"""Changes to a roster. Each either changes it in place or refuses."""

import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from marina.core.audiences import PERSON
from marina.core.refusals import Cause, Refusal
from marina.core.spreadsheets import fold, refusal_at
from marina.store.people import Grant, Identity, Kind, Person, Roster, Unit
from marina_router.services.resourcing.organisation import FIRST_ADMINISTRATOR, lineage, login_key

MOST_RECORDS = 10_000
MOST_GRANTS = 1000
NAME_LENGTH = 200
PARENT_KINDS = {Kind.ROLE: Kind.ROLE, Kind.GROUP: Kind.GROUP, Kind.POSITION: Kind.GROUP}

RightsEdit = Callable[[tuple[Grant, ...]], list[Grant]]


@dataclass(kw_only=True)
class PersonEntry:
    """A person to add or update. What is None or not given stays as it is."""

    login: str
    name: str | None = None
    email: str | None = None
    administrator: bool | None = None
    launches: bool | None = None
    units: dict[Kind, list[str]] = field(default_factory=dict)  # by name; new ones are added
    password: str = ""
    yawl_digest: str = ""  # a password from an export
    keeps_password: bool = False  # the one given is only for someone who has none yet
    subject: str | None = None  # at the provider of single sign-on; empty unlinks
    alias: str = ""
    line: int = 0


@dataclass(kw_only=True)
class UnitEntry:
    kind: Kind
    name: str
    parent: str = ""
    reports_to: str = ""
    alias: str = ""


@dataclass
class Merged:
    added: int = 0
    updated: int = 0
    without_password: int = 0
    ignored_columns: list[str] = field(default_factory=list)


def check_entries(entries: Iterable[PersonEntry]) -> None:
    seen: set[str] = set()
    for entry in entries:
        key = login_key(entry.login)
        texts = (entry.login, entry.name, entry.email, entry.alias)
        if not any(map(str.isalnum, key)):
            raise refusal_at(
                entry.line, "Each person needs a user name with a letter or digit.", "login"
            )
        if key == FIRST_ADMINISTRATOR.login:
            raise refusal_at(entry.line, f'The user name "{key}" is reserved.', "login")
        if key in seen:
            raise refusal_at(entry.line, f'"{entry.login}" is listed twice.', "login")
        for text in (*texts, *(name for names in entry.units.values() for name in names)):
            _check_name(text or "", entry.line)
        seen.add(key)


def _check_name(text: str, line: int = 0) -> None:
    if len(text) > NAME_LENGTH or "\0" in text:
        raise refusal_at(line, f"A name is text of at most {NAME_LENGTH} characters.")


def merge(
    roster: Roster,
    people: list[PersonEntry],
    units: list[UnitEntry],
    hashes: dict[str, str],
    issuer: str = "",
) -> Merged:
    """Add and update; nobody is removed. `hashes` are of new passwords, by the entry's login."""
    named = _Named(roster)
    for entry in units:
        named.follow_renaming(entry)
    for entry in units:
        unit = roster.units[named.id_of(entry.kind, entry.name)]
        parent = named.id_of(PARENT_KINDS[entry.kind], entry.parent) if entry.parent else ""
        superior = entry.reports_to and named.id_of(Kind.POSITION, entry.reports_to)
        aliases = _with(unit, entry.alias)
        above = {"parent": parent or unit.parent, "reports_to": superior or unit.reports_to}
        roster.units[unit.id] = replace(unit, aliases=aliases, **above)
    known = {login_key(person.login): person for person in roster.people.values()}
    merged = Merged()
    for given in people:
        old = known.get(login_key(given.login))
        person = _updated(old or Person(id=_new_id(), login=given.login.strip()), given, named)
        if not (given.keeps_password and person.password):
            person = replace(person, password=hashes.get(given.login, person.password))
        if given.subject is not None and given.subject != person.subject_at(issuer):
            person = _linked(person, issuer, given.subject)
        roster.people[person.id] = person
        merged.added += old is None
        merged.updated += old is not None
        merged.without_password += not roster.people[person.id].password
    _check_size(roster)
    _check_subjects(roster, issuer)
    return merged


def _linked(person: Person, issuer: str, subject: str) -> Person:
    """What rules gave them stays on record, for the next login to take away."""
    if not issuer:
        raise Refusal(Cause.CONFLICT, "Set up single sign-on before you give anyone a subject.")
    identity = replace(person.identity or Identity(), issuer=issuer, subject=subject, rules=())
    return replace(person, identity=identity)


def _check_subjects(roster: Roster, issuer: str) -> None:
    owners: dict[str, Person] = {}
    for person in roster.people.values():
        subject = person.subject_at(issuer)
        if subject and (owner := owners.setdefault(subject, person)) is not person:
            problem = f'"{owner.login}" and "{person.login}" cannot have the same subject.'
            raise Refusal(Cause.CONFLICT, problem)


class _Named:
    def __init__(self, roster: Roster) -> None:
        self.units = roster.units
        self._ids = {(unit.kind, fold(unit.name)): unit.id for unit in roster.units.values()}
        self._aliased = {
            (unit.kind, alias): unit.id for unit in roster.units.values() for alias in unit.aliases
        }

    def follow_renaming(self, entry: UnitEntry) -> None:
        """Match a unit by its exported id, in case it was renamed since the last import."""
        if unit_id := self._aliased.get((entry.kind, entry.alias)):
            self._ids.setdefault((entry.kind, fold(entry.name)), unit_id)

    def id_of(self, kind: Kind, name: str) -> str:
        if (kind, fold(name)) not in self._ids:
            _check_name(name)
            unit = Unit(id=_new_id(), kind=kind, name=name.strip())
            self.units[unit.id], self._ids[kind, fold(name)] = unit, unit.id
        return self._ids[kind, fold(name)]


def _updated(person: Person, entry: PersonEntry, named: _Named) -> Person:
    kept = [id for id in person.units if named.units[id].kind not in entry.units]
    given = [named.id_of(kind, n) for kind, names in entry.units.items() for n in names if fold(n)]
    plain = {name: getattr(entry, name) for name in ("name", "email", "administrator", "launches")}
    return replace(
        person,
        units=tuple(dict.fromkeys([*kept, *given])),
        aliases=_with(person, entry.alias),
        **{name: value for name, value in plain.items() if value is not None},
    )


def put_unit(
    roster: Roster, unit_id: str, kind: Kind, name: str, parent: str, reports_to: str = ""
) -> None:
    """Change a unit, or add one without an id. Models still find a renamed one by its old name."""
    _check_name(name)
    if not fold(name):
        raise Refusal(Cause.INVALID, f"A {kind} needs a name.")
    for other in roster.units.values():
        if other.id != unit_id and other.kind is kind and fold(other.name) == fold(name):
            raise Refusal(Cause.CONFLICT, f'There already is a {kind} "{other.name}".')
    above = parent and _unit(roster, parent, PARENT_KINDS.get(kind)).id
    if any(unit.id == unit_id for unit in lineage(roster.units, above)):
        raise Refusal(Cause.INVALID, f"A {kind} cannot be part of itself.")
    if reports_to and _unit(roster, reports_to, Kind.POSITION).id == unit_id:
        raise Refusal(Cause.INVALID, "A position cannot report to itself.")
    old = _unit(roster, unit_id, kind) if unit_id else Unit(id=_new_id(), kind=kind, name=name)
    aliases = _with(old, old.name if fold(old.name) != fold(name) else "")
    roster.units[old.id] = replace(
        old, name=name.strip(), parent=parent, reports_to=reports_to, aliases=aliases
    )
    _check_size(roster)


def change_rights(roster: Roster, role: str, edit: RightsEdit) -> None:
    unit = _unit(roster, role, Kind.ROLE)
    if len(grants := sorted(set(edit(unit.rights)))) > MOST_GRANTS:
        raise Refusal(Cause.LIMIT, f"A role can have {MOST_GRANTS} rights at most.")
    roster.units[role] = replace(unit, rights=tuple(grants))


def remove_unit(roster: Roster, unit_id: str) -> None:
    roster.units.pop(unit_id, None)
    for unit in list(roster.units.values()):
        if unit.parent == unit_id:
            roster.units[unit.id] = replace(unit, parent="")
        if unit.reports_to == unit_id:
            roster.units[unit.id] = replace(unit, reports_to="")
    for person in list(roster.people.values()):
        if unit_id in person.units:
            left = tuple(id for id in person.units if id != unit_id)
            roster.people[person.id] = replace(person, units=left)


def map_names(roster: Roster, targets: dict[tuple[str, str], str]) -> None:
    """Let what a model writes, by kind and name, stand for a person or unit, or for none."""
    for (kind, written), target in targets.items():
        _check_name(written)
        if kind == PERSON:
            for person in list(roster.people.values()):
                aliases = _mapped(person, written, target)
                roster.people[person.id] = replace(person, aliases=aliases)
        for unit in [unit for unit in roster.units.values() if unit.kind == kind]:
            roster.units[unit.id] = replace(unit, aliases=_mapped(unit, written, target))


def _mapped(record: Person | Unit, written: str, target: str) -> tuple[str, ...]:
    if record.id == target:
        return _with(record, written)
    return tuple(alias for alias in record.aliases if fold(alias) != fold(written))


def _with(record: Person | Unit, alias: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*record.aliases, alias))) if alias else record.aliases


def _unit(roster: Roster, unit_id: str, kind: Kind | None) -> Unit:
    unit = roster.units.get(unit_id)
    if unit is None or unit.kind is not kind:
        raise Refusal(Cause.NOT_FOUND, f"There is no such {kind or 'unit'}.")
    return unit


def _check_size(roster: Roster) -> None:
    if max(len(roster.people), len(roster.units)) > MOST_RECORDS:
        raise Refusal(
            Cause.QUOTA, f"A tenant can have {MOST_RECORDS} people, and as many roles and the like."
        )


def _new_id() -> str:
    return secrets.token_hex(8)
