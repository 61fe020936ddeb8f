"""A tenant's people, the units they belong to, and their logins to the portal."""

from collections.abc import Callable
from enum import StrEnum
from typing import TypeVar

import msgspec
from msgspec import Struct
from sqlalchemy import JSON, Column, Connection, Table, bindparam, delete, insert, select, update

from marina.core.audiences import Kind as Kind
from marina.store.audit import add_entries
from marina.store.roster_audit import roster_entries
from marina.store.schema import flag, json_value, number, string, tenant_table, text_key

Result = TypeVar("Result")

people = tenant_table(
    "people",
    text_key("id"),
    string("login"),
    string("name"),
    string("email"),
    string("password"),
    flag("administrator"),
    flag("launches"),
    json_value("units"),
    json_value("aliases"),
    Column("identity", JSON(none_as_null=True)),
)

units = tenant_table(
    "units",
    text_key("id"),
    string("kind"),
    string("name"),
    string("parent"),
    string("reports_to"),
    json_value("aliases"),
    json_value("rights", default="[]"),
)

logins = tenant_table(
    "logins",
    text_key("digest"),
    string("person"),
    string("stamp"),
    number("expires_at"),
    info={"transient": True},
)


class Right(StrEnum):
    LOOK_UP = "look_up"  # find a model's cases, and read them
    LEAD = "lead"  # that too, and see and reassign its work, and read its reports


ALL_MODELS = ""


class Grant(Struct, frozen=True, order=True):
    right: Right
    model: str = ALL_MODELS  # a specification's key, so it holds for every version


class Unit(Struct, frozen=True, kw_only=True):
    id: str
    kind: Kind
    name: str
    parent: str = ""  # its members count as members of this role or group too
    reports_to: str = ""  # of a position: the one above it
    aliases: tuple[str, ...] = ()  # what models call it, besides its name
    rights: tuple[Grant, ...] = ()  # of a role


class Identity(Struct, frozen=True):
    """Who a person is at a provider of single sign-on, and what their last login gave them."""

    issuer: str = ""
    subject: str = ""
    rules: tuple[str, ...] = ()  # the digests of those that fitted
    roles: tuple[str, ...] = ()
    launches: bool = False
    administrator: bool = False


class Person(Struct, frozen=True, kw_only=True):
    id: str
    login: str
    name: str = ""
    email: str = ""
    password: str = ""  # an Argon2 hash; without one only single sign-on lets them in
    administrator: bool = False
    launches: bool = False
    units: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    identity: Identity | None = None

    def __str__(self) -> str:
        return self.name or self.login

    def subject_at(self, issuer: str) -> str:
        return self.identity.subject if self.identity and self.identity.issuer == issuer else ""

    @property
    def holder(self) -> str:
        return f"person:{self.id}"


class Roster(Struct):
    people: dict[str, Person]  # by id, as are the units
    units: dict[str, Unit]


class Login(Struct, frozen=True):
    person: str
    stamp: str  # of the password, so that a new one ends all logins
    expires_at: int


def read_roster(connection: Connection, tenant_id: int) -> Roster:
    def by_id(table: Table) -> dict[str, object]:
        rows = connection.execute(select(table).where(table.c.tenant_id == tenant_id))
        return {row.id: row for row in rows}

    return msgspec.convert(
        {"people": by_id(people), "units": by_id(units)}, Roster, from_attributes=True
    )


def edit_roster(connection: Connection, tenant_id: int, edit: Callable[[Roster], Result]) -> Result:
    """Store what `edit` changes. Call `revise` first, which makes this the only edit under way."""
    before = read_roster(connection, tenant_id)
    after = Roster(dict(before.people), dict(before.units))
    result = edit(after)
    for table in (people, units):
        old, new = getattr(before, table.name), getattr(after, table.name)
        if stale := [{"old": id} for id, record in old.items() if new.get(id) != record]:
            this = (table.c.tenant_id == tenant_id, table.c.id == bindparam("old"))
            connection.execute(delete(table).where(*this), stale)
        if fresh := [record for id, record in new.items() if old.get(id) != record]:
            rows = [{"tenant_id": tenant_id, **msgspec.to_builtins(one)} for one in fresh]
            connection.execute(insert(table), rows)
        named = before.units | after.units
        add_entries(connection, list(roster_entries(tenant_id, old, new, named)))
    return result


def add_login(connection: Connection, tenant_id: int, digest: str, login: Login, now: int) -> None:
    expired = (logins.c.tenant_id == tenant_id, logins.c.expires_at < now)
    connection.execute(delete(logins).where(*expired))
    row = {"tenant_id": tenant_id, "digest": digest, **msgspec.structs.asdict(login)}
    connection.execute(insert(logins), row)


_LOGIN = select(logins).filter_by(tenant_id=bindparam("tenant"), digest=bindparam("digest"))


def find_login(connection: Connection, tenant_id: int, digest: str) -> Login | None:
    row = connection.execute(_LOGIN, {"tenant": tenant_id, "digest": digest}).first()
    return Login(row.person, row.stamp, row.expires_at) if row else None


def expire_login(connection: Connection, tenant_id: int, digest: str, at: int) -> None:
    this = (logins.c.tenant_id == tenant_id, logins.c.digest == digest)
    connection.execute(update(logins).where(*this, logins.c.expires_at > 0).values(expires_at=at))
