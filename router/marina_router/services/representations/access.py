"""Shows API keys and people."""

from msgspec.structs import asdict

from marina.core.times import as_datetime, as_datetime_or_none
from marina.schemas.api_keys import ApiKey, NewApiKey
from marina.schemas.people import Person
from marina.store import credentials, people
from marina_router.services.api_keys import in_order
from marina_router.services.resourcing.imports import PLURALS
from marina_router.services.resourcing.organisation import Organisation


def show_key(key: credentials.ApiKey) -> ApiKey:
    created, expires = as_datetime(key.created_at), as_datetime_or_none(key.expires_at)
    scopes, models = in_order(key.rights.scopes), [*key.rights.models] or None
    return ApiKey(
        str(key.id), key.name, key.hint, scopes == ["read"], created, expires, scopes, models
    )


def show_new_key(key: credentials.ApiKey, secret: str) -> NewApiKey:
    return NewApiKey(**asdict(show_key(key)), key=secret)


def show_person(organisation: Organisation, person: people.Person, issuer: str) -> Person:
    units = {
        plural: [unit.name for unit in organisation.of_kind(kind, person)]
        for kind, plural in PLURALS.items()
    }
    return Person(
        person.login,
        person.name,
        person.email,
        bool(person.password),
        person.administrator,
        person.launches,
        **units,
        subject=person.subject_at(issuer),
    )
