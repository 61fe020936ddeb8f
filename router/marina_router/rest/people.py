"""Routes for the people who work in the portal."""

from typing import Annotated

from fastapi import Query
from pydantic import Field
from typing_extensions import TypedDict

from marina.core.refusals import Cause, Refusal
from marina.store import people as stored
from marina.store.people import Kind
from marina_router.rest.calls import Call
from marina_router.rest.fields import MOST_IN_BATCH, Body, Label, Text
from marina_router.rest.routing import routes
from marina_router.rest.specifications import FILE_BODY
from marina_router.services import people
from marina_router.services.resourcing.changes import Imported
from marina_router.services.resourcing.edits import Merged, PersonEntry
from marina_router.services.resourcing.imports import PLURALS
from marina_router.services.resourcing.organisation import (
    FIRST_ADMINISTRATOR,
    Organisation,
    login_key,
)

api = routes("People")


class PersonRequest(Body):
    """What is left out stays as it is. Roles and the like are given by name, and added if new."""

    login: Label
    name: Text | None = None
    email: Text | None = None
    password: Text = ""
    administrator: bool | None = None
    launches: bool | None = None
    """Whether they may launch cases."""
    roles: list[Label] | None = None
    positions: list[Label] | None = None
    capabilities: list[Label] | None = None
    groups: list[Label] | None = None


class PeopleRequest(Body):
    items: Annotated[list[PersonRequest], Field(max_length=MOST_IN_BATCH)]


class Person(TypedDict):
    login: str
    name: str
    email: str
    has_password: bool
    administrator: bool
    launches: bool
    roles: list[str]
    positions: list[str]
    capabilities: list[str]
    groups: list[str]


class People(TypedDict):
    items: list[Person]


def _shown(organisation: Organisation, person: stored.Person) -> Person:
    def names(kind: Kind) -> list[str]:
        return [unit.name for unit in organisation.of_kind(kind, person)]

    return {
        "login": person.login,
        "name": person.name,
        "email": person.email,
        "has_password": bool(person.password),
        "administrator": person.administrator,
        "launches": person.launches,
        "roles": names(Kind.ROLE),
        "positions": names(Kind.POSITION),
        "capabilities": names(Kind.CAPABILITY),
        "groups": names(Kind.GROUP),
    }


def _entry(person: PersonRequest) -> PersonEntry:
    given = {kind: getattr(person, plural) for kind, plural in PLURALS.items()}
    units = {kind: names for kind, names in given.items() if names is not None}
    return PersonEntry(units=units, **person.model_dump(exclude=set(PLURALS.values())))


@api.get("/people")
async def list_people(call: Call) -> People:
    organisation = await people.organisation_of(call.tenant)
    return {"items": [_shown(organisation, person) for person in organisation.staff]}


@api.post("/people")
async def put_people(call: Call, body: PeopleRequest) -> Merged:
    """Adds people, and updates those whose login is known: all of them, or none."""
    entries = [_entry(person) for person in body.items]
    return await people.put_people(call.tenant, entries, [], change=call.change)


@api.post("/people/import", openapi_extra=FILE_BODY)
async def import_people(
    call: Call,
    dry_run: Annotated[bool, Query(description="Only show what would change.")] = False,
    fingerprint: Annotated[
        str, Query(description="That of a dry run. If the changes would now differ, 409.")
    ] = "",
) -> Imported:
    """The body is a CSV file, or the organisation export of YAWL's resource service.

    Nobody's password is replaced, and what the file leaves empty stays as it is.
    """
    tenant, data = call.tenant, await call.body()
    if dry_run:
        return await people.preview_file(tenant, data)
    return await people.import_file(tenant, data, call.change, fingerprint)


@api.delete("/people/{login}", status_code=204)
async def remove_person(call: Call, login: str) -> None:
    """The work that they hold is released."""
    organisation = await people.organisation_of(call.tenant)
    person = organisation.by_login.get(login_key(login))
    if person is None or person is FIRST_ADMINISTRATOR:
        raise Refusal(Cause.NOT_FOUND, f"There is no person {login}.")
    await people.remove_person(call.tenant, person, call.actor, call.change)
