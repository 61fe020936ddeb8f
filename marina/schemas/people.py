"""The people who work in the portal."""

from typing import Annotated, Literal

from msgspec import Meta, field

from marina.schemas.fields import (
    Batch,
    Label,
    Line,
    Name,
    NoArguments,
    Record,
    Request,
    Text,
    Upload,
    doc,
    one_of,
)
from marina.schemas.operations import NOTHING, Mode, Resource, listed, operation
from marina.schemas.scopes import READ

RightName = Literal["look_up", "lead"]
_SUBJECT = doc("Who they are at the provider of single sign-on. Empty for nobody.")


class Person(Record, frozen=True):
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
    subject: Annotated[str, _SUBJECT] = ""


class Merged(Record, frozen=True):
    added: int
    updated: int
    without_password: int
    ignored_columns: list[str]


class Change(Record, frozen=True):
    subject: Annotated[str, doc('A user name, or a unit such as "role Clerk".')]
    field: str
    before: str
    after: str


class Addition(Record, frozen=True):
    subject: str
    values: dict[str, str]


class Imported(Merged, frozen=True):
    changes: Annotated[list[Change], doc("To the people and units that were there.")]
    new: list[Addition]
    passwords_kept: int
    fingerprint: str


class NewPerson(Request, frozen=True):
    """What is left out stays as it is. Roles and the like are given by name, and added if new."""

    login: Label
    name: Text | None = None
    email: Text | None = None
    password: Text = ""
    administrator: bool | None = None
    launches: Annotated[bool | None, doc("Whether they may launch cases.")] = None
    roles: list[Label] | None = None
    positions: list[Label] | None = None
    capabilities: list[Label] | None = None
    groups: list[Label] | None = None
    subject: Annotated[Annotated[Line, Meta(max_length=255)] | None, _SUBJECT] = None


class NewPeople(Request, frozen=True):
    people: Batch[NewPerson] = field(name="items")


class PeopleImport(Upload, frozen=True):
    dry_run: Annotated[bool, doc("Only show what would change.")] = False
    fingerprint: Annotated[str, doc("That of a dry run. If the changes now differ, 409.")] = ""
    encoding: Annotated[str, doc("Of a CSV file that is not in Unicode.", "windows-1252")] = ""


class OfPerson(Request, frozen=True):
    login: str


class RoleRight(Record, frozen=True):
    role: str
    right: Annotated[str, one_of(RightName)]
    specification: Annotated[str | None, doc("Its id. Null for all.")]


class NewRights(Request, frozen=True):
    """Specifications are given by id or URI, and `*` stands for all."""

    role: str
    look_up: Annotated[Name | list[Name], doc("Whose cases its people may find and read.")] = []
    lead: Annotated[
        Name | list[Name], doc("Whose work they may also see and reassign, with its reports.")
    ] = []


class People(Resource[Mode]):
    list = listed("GET /people", NoArguments, Person, "Lists people with their roles.", scope=READ)
    put = operation(
        "POST /people",
        NewPeople,
        Merged,
        "Adds people, and updates those whose login is known: all of them, or none.",
    )
    import_file = operation(
        "POST /people/import",
        PeopleImport,
        Imported,
        "Imports an .xlsx or CSV file, or the organisation export of YAWL's resource service."
        " Nobody's password is replaced, and what the file leaves empty stays as it is.",
    )
    remove = operation(
        "DELETE /people/{login}", OfPerson, NOTHING, "Removes a person, and releases their work."
    )
    rights = listed(
        "GET /rights", NoArguments, RoleRight, "Lists the rights that roles have.", scope=READ
    )
    set_rights = operation(
        "PUT /rights", NewRights, NOTHING, "Replaces the rights of a role, given by name."
    )
