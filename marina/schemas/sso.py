"""Single sign-on with OpenID Connect. The dashboard's has the same members, less a tenant's own."""

from typing import Annotated, Literal

from msgspec import Meta

from marina.schemas.fields import Label, Line, NoArguments, Record, Request, doc, matching, one_of
from marina.schemas.operations import NOTHING, Mode, Resource, operation
from marina.schemas.scopes import READ

LinkName = Literal["never", "email", "login"]
Setting = Annotated[Line, Meta(min_length=1, max_length=1000)]
Scope = Annotated[str, matching(r"[!#-\[\]-~]{1,200}", "be one word")]
MOST_RULES = Meta(max_length=200)

_ISSUER = doc("The provider's address, as its tokens give it.", "https://login.example.org")
_RULES = doc("Only someone whom a rule fits may log in.")
_LOGIN_CLAIM = doc("The claim that gives a new person's user name.", "preferred_username")
_LINK = doc("By what a first login may be taken for a person who is already there.")


class Condition(Request, frozen=True):
    claim: Annotated[Setting, doc("Dots lead into nested claims.", "groups")]
    value: Annotated[Setting, doc("A `*` at its start stands for any text.", "clerks")]


class Rule(Condition, frozen=True):
    roles: Annotated[list[Label], Meta(max_length=100), doc("By name. New ones are added.")] = []
    launches: bool = False
    administrator: bool = False


class Provider(Record, frozen=True):
    issuer: Annotated[str, doc("Empty while there is no single sign-on.")]
    client_id: str
    has_client_secret: bool
    scopes: list[str]
    redirect_uri: Annotated[str, doc("To register with the provider.")]


class SsoSettings(Provider, frozen=True):
    rules: Annotated[list[Rule], _RULES]
    passwords: Annotated[bool, doc("Whether the portal also takes passwords.")]
    login_claim: Annotated[str, _LOGIN_CLAIM]
    link: Annotated[str, one_of(LinkName), _LINK]


class ProviderChange(Request, frozen=True):
    issuer: Annotated[Setting | None, _ISSUER] = None
    client_id: Setting | None = None
    client_secret: Annotated[
        Annotated[Line, Meta(max_length=1000)] | None,
        doc("Never shown again. Empty for a public client. Another issuer needs it anew."),
    ] = None
    scopes: Annotated[list[Scope], Meta(max_length=20)] | None = None


class SsoChange(ProviderChange, frozen=True):
    rules: Annotated[Annotated[list[Rule], MOST_RULES] | None, _RULES] = None
    passwords: Annotated[bool | None, doc("Whether the portal also takes passwords.")] = None
    login_claim: Annotated[Setting | None, _LOGIN_CLAIM] = None
    link: Annotated[LinkName | None, _LINK] = None


class Sso(Resource[Mode]):
    get = operation(
        "GET /sso", NoArguments, SsoSettings, "Shows the portal's single sign-on.", scope=READ
    )
    change = operation(
        "PATCH /sso",
        SsoChange,
        SsoSettings,
        "Changes the members that are given. A new issuer is asked for its configuration first.",
    )
    remove = operation(
        "DELETE /sso", NoArguments, NOTHING, "Ends single sign-on, and turns passwords on."
    )
