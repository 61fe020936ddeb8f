"""Secrets."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, field

from marina.schemas.fields import Line, NoArguments, Record, Request, Text, doc, matching
from marina.schemas.operations import NOTHING, Mode, Resource, listed, operation

SecretName = Annotated[
    str,
    matching(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", 'be 1 to 64 letters, digits, ".", "_" and "-"'),
    doc("As in `${secret:register}`.", "register"),
]
_Short = Annotated[Line, Meta(max_length=2000)]
if TYPE_CHECKING:
    _Hosts = Sequence[str]
else:
    _Hosts = Annotated[
        list[_Short],
        Meta(min_length=1, max_length=50),
        doc("The only places that it is sent to, as host:port.", ["register.example.org:443"]),
    ]


class Secret(Record, frozen=True):
    name: str
    hosts: list[str]
    has_value: bool
    changed_at: datetime
    token_url: str = ""
    client_id: str = ""
    scope: str = ""
    ca: str = ""


class OfSecret(Request, frozen=True):
    name: SecretName = field(name="secret_name")


class SecretRequest(OfSecret, frozen=True, kw_only=True):
    value: Annotated[Text, Meta(max_length=8000), doc("It is never shown again.", "a-token")] = ""
    hosts: _Hosts
    token_url: Annotated[
        _Short, doc("Makes `value` an OAuth client secret. Calls get an access token from here.")
    ] = ""
    client_id: _Short = ""
    scope: _Short = ""
    ca: Annotated[
        Text,
        Meta(max_length=50_000),
        doc("Certificates in PEM, which calls to these hosts trust in place of the public ones."),
    ] = ""


class Secrets(Resource[Mode]):
    put = operation(
        "PUT /secrets/{secret_name}",
        SecretRequest,
        Secret,
        "Stores a secret, or replaces all of it. Other hosts therefore take the value again.",
    )
    list = listed("GET /secrets", NoArguments, Secret, "Lists the secrets, without their values.")
    get = operation(
        "GET /secrets/{secret_name}", OfSecret, Secret, "Shows a secret, without its value."
    )
    delete = operation(
        "DELETE /secrets/{secret_name}",
        OfSecret,
        NOTHING,
        "Removes it. Calls that name it then fail.",
    )
