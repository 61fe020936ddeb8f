"""Finds or adds the person whom a provider's claims are about, and applies the rules to them."""

from msgspec.structs import replace

from marina.core.refusals import Cause, Refusal
from marina.core.sso import Claims, Link, Rule, SsoSettings, text_in, verified_email
from marina.store.people import Identity, Kind, Person, Roster
from marina_router.services.resourcing import edits
from marina_router.services.resourcing.edits import NAME_LENGTH, PersonEntry, UnitEntry
from marina_router.services.resourcing.organisation import Organisation, login_key


def unchanged_person(organisation: Organisation, sso: SsoSettings, claims: Claims) -> Person | None:
    """The person, if this login changes nothing about them. Refuses whom it may not add."""
    person = organisation.by_subject.get((sso.issuer, claims["sub"]))
    if person is None:
        sso.check_access(claims)
        _person_to_link(organisation, sso, claims)  # a refusal here spares a transaction
    if person is None or _new_roles(organisation, sso.fitting_rules(claims)):
        return None
    return person if _updated(person, organisation, sso, claims) == person else None


def update_roster(roster: Roster, sso: SsoSettings, claims: Claims) -> Person:
    """Adds, links or updates the person in the roster."""
    rules, organisation = sso.fitting_rules(claims), Organisation(roster)
    before = organisation.by_subject.get((sso.issuer, claims["sub"]))
    if before is None:
        sso.check_access(claims)
        before = _person_to_link(organisation, sso, claims)
    login = before.login if before else sso.login_in(claims)
    added = [] if before else [PersonEntry(login=login)]
    edits.check_entries(added)
    roles = [UnitEntry(kind=Kind.ROLE, name=name) for name in _new_roles(organisation, rules)]
    edits.merge(roster, added, roles, {})
    organisation = Organisation(roster)
    person = _updated(organisation.by_login[login_key(login)], organisation, sso, claims)
    roster.people[person.id] = person
    return person


def _person_to_link(organisation: Organisation, sso: SsoSettings, claims: Claims) -> Person | None:
    """Whom a first login is taken for, or None if it is someone new.

    Refuses what only looks like someone: a second account would let them pass for four eyes.
    """
    login, email = sso.login_in(claims), login_key(verified_email(claims))
    free = [one for one in organisation.staff if not one.subject_at(sso.issuer)]
    same_email = [one for one in free if email and login_key(one.email) == email]
    same_login = [one for one in free if login_key(one.login) == login_key(login)]
    if sso.link is Link.EMAIL and len(same_email) == 1:
        return same_email[0]
    claimed = email if sso.login_claim == "email" else text_in(claims, sso.login_claim)
    if sso.link is Link.LOGIN and same_login and claimed:
        return same_login[0]
    if same_email or organisation.person(login):
        raise Refusal(
            Cause.CONFLICT,
            "Someone here already has your user name or mail address. If that is you, ask an"
            f' administrator to give that person the subject "{claims["sub"]}".',
        )
    return None


def _new_roles(organisation: Organisation, rules: list[Rule]) -> list[str]:
    names = (name for rule in rules for name in rule.roles)
    return [name for name in names if not organisation.unit(Kind.ROLE, name)]


def _updated(
    person: Person, organisation: Organisation, sso: SsoSettings, claims: Claims
) -> Person:
    """The person with what the rules give now, in place of what they gave at the last login."""
    rules, last = sso.fitting_rules(claims), person.identity or Identity()
    found = (organisation.unit(Kind.ROLE, name) for rule in rules for name in rule.roles)
    given = Identity(
        sso.issuer,
        claims["sub"],
        tuple(rule.digest for rule in rules),
        tuple(sorted({role.id for role in found if role})),
        any(rule.launches for rule in rules),
        any(rule.administrator for rule in rules),
    )
    kept = (id for id in person.units if id in given.roles or id not in last.roles)
    email = "" if text_in(claims, "email_verified") == "false" else text_in(claims, "email")
    return replace(
        person,
        identity=given,
        name=_storable(text_in(claims, "name")) or person.name,
        email=_storable(email) or person.email,
        units=tuple(dict.fromkeys((*kept, *given.roles))),
        launches=given.launches or (person.launches and not last.launches),
        administrator=given.administrator or (person.administrator and not last.administrator),
    )


def _storable(text: str) -> str:
    return text.replace("\0", "")[:NAME_LENGTH]
