"""Handlers for the people who work in the portal."""

import msgspec
from msgspec.structs import asdict

from marina.core.refusals import Cause, Refusal
from marina.core.spreadsheets import to_unicode
from marina.schemas.fields import Listing, NoArguments
from marina.schemas.people import (
    Imported,
    Merged,
    NewPeople,
    NewPerson,
    NewRights,
    OfPerson,
    People,
    PeopleImport,
    Person,
    RoleRight,
)
from marina_router.rest.calls import Call
from marina_router.rest.routing import Routes
from marina_router.services import people, person_removal, rights
from marina_router.services.records import Kind
from marina_router.services.representations.access import show_person
from marina_router.services.resourcing.edits import PersonEntry
from marina_router.services.resourcing.imports import PLURALS
from marina_router.services.resourcing.organisation import FIRST_ADMINISTRATOR, login_key
from marina_router.services.rights import ALL_MODELS, Grant, Right
from marina_router.services.specifications import all_uploads

api = Routes("People")


def _entry(person: NewPerson) -> PersonEntry:
    fields = asdict(person)
    given = {kind: fields.pop(plural) for kind, plural in PLURALS.items()}
    units = {kind: names for kind, names in given.items() if names is not None}
    return PersonEntry(units=units, **fields)


@api.serves(People.list)
async def list_people(call: Call, _: NoArguments) -> Listing[Person]:
    organisation = await people.organisation_of(call.tenant)
    issuer = call.tenant.record.settings.sso.issuer
    return Listing([show_person(organisation, person, issuer) for person in organisation.staff])


@api.serves(People.put)
async def put_people(call: Call, asked: NewPeople) -> Merged:
    entries = [_entry(person) for person in asked.people]
    merged = await people.put_people(call.tenant, entries, [], change=call.change)
    return msgspec.convert(merged, Merged, from_attributes=True)


@api.serves(People.import_file)
async def import_people(call: Call, asked: PeopleImport) -> Imported:
    file = to_unicode(await call.body(), asked.encoding)
    if asked.dry_run:
        imported = await people.preview_file(call.tenant, file)
    else:
        imported = await people.import_file(call.tenant, file, call.change, asked.fingerprint)
    return msgspec.convert(imported, Imported, from_attributes=True)


@api.serves(People.remove)
async def remove_person(call: Call, asked: OfPerson) -> None:
    person = (await people.organisation_of(call.tenant)).by_login.get(login_key(asked.login))
    if person is None or person is FIRST_ADMINISTRATOR:
        raise Refusal(Cause.NOT_FOUND, f"There is no person {asked.login}.")
    await person_removal.remove_person(call.tenant, person, call.actor, call.change)


@api.serves(People.rights)
async def list_rights(call: Call, _: NoArguments) -> Listing[RoleRight]:
    roles = (await people.organisation_of(call.tenant)).of_kind(Kind.ROLE)
    granted = ((role.name, grant) for role in roles for grant in role.rights)
    return Listing([RoleRight(name, one.right.value, one.model or None) for name, one in granted])


@api.serves(People.set_rights)
async def set_rights(call: Call, asked: NewRights) -> None:
    if not (role := (await people.organisation_of(call.tenant)).unit(Kind.ROLE, asked.role)):
        raise Refusal(Cause.NOT_FOUND, f"There is no role {asked.role}.")
    uploads = await all_uploads(call.tenant)
    keys = {one.uri: one.key for one in uploads} | {one.key: one.key for one in uploads}
    keys["*"] = ALL_MODELS
    named = ((Right.LOOK_UP, asked.look_up), (Right.LEAD, asked.lead))
    grants = [
        Grant(right, keys.get(name, name))
        for right, names in named
        for name in ([names] if isinstance(names, str) else names)
    ]
    await rights.set_rights(call.tenant, role.id, grants, call.change)
