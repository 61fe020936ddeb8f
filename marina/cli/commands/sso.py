"""`marina sso` for a tenant's portal, and `marina dashboard-sso` for the operator's dashboard."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from typer import Argument, Context, Option

from marina.cli import admin, output, tenant
from marina.cli.output import AsJson
from marina.cli.tenant import plain
from marina.core.refusals import Cause, Refusal

if TYPE_CHECKING:
    from marina.schemas.sso import Condition, Provider

Rule = TypeVar("Rule", bound="Condition")

Issuer = Annotated[str | None, Option(help="Such as https://login.example.org.")]
ClientId = Annotated[str | None, Option(help="As registered with the provider.")]
Secret = Annotated[
    bool, Option("--client-secret", help="Ask for the client secret, or read it from stdin.")
]
Scopes = Annotated[str | None, Option(help='Such as "openid profile email groups".')]
Match = Annotated[str, Argument(metavar="CLAIM=VALUE", help="Such as groups=clerks.")]

_SHOWN = {
    "Issuer": "issuer",
    "Client ID": "client_id",
    "Client secret": "has_client_secret",
    "Scopes": "scopes",
    "Redirect URI": "redirect_uri",
}
_OF_PORTAL = {"Passwords": "passwords", "User name": "login_claim", "Link by": "link"}
_CONDITION = {"claim": "claim", "value": "value"}
_GIVEN = {"roles": "roles", "launches": "launches", "administrator": "administrator"}


def register(app: typer.Typer) -> None:
    purpose = "Set up single sign-on for a tenant's portal."
    tenant.add_group(app, "sso", purpose, show, change, allow, disallow, remove)
    commands = (show_dashboard, change_dashboard, allow_dashboard, disallow_dashboard)
    purpose = "Set up single sign-on for the dashboard."
    admin.add_group(app, "dashboard-sso", purpose, *commands, remove_dashboard)


def _print(settings: "Provider", as_json: bool) -> None:
    record = plain(settings)
    of_portal = "passwords" in record
    own = _OF_PORTAL if of_portal else {"Token login": "token_login"}
    output.print_record(record, _SHOWN | own, as_json)
    if not as_json:
        typer.echo()
        rules = [{"launches": False, "administrator": False} | one for one in record["rules"]]
        none = "No rule lets anyone in yet. Add one with: allow CLAIM=VALUE"
        output.print_table(rules, _CONDITION | (_GIVEN if of_portal else {}), False, none)


def _secret(wanted: bool) -> str | None:
    """It is never an argument, which others could see in the list of processes."""
    if not wanted:
        return None
    if sys.stdin.isatty():
        return str(typer.prompt("Client secret", "", hide_input=True, show_default=False)).strip()
    return sys.stdin.readline().strip()


def _words(scopes: str | None) -> list[str] | None:
    return None if scopes is None else scopes.replace(",", " ").split()


def _split(match: str) -> tuple[str, str]:
    claim, _, value = (part.strip() for part in match.partition("="))
    if not claim or not value:
        raise Refusal(Cause.INVALID, "Give a claim and a value, such as groups=clerks.")
    return claim, value


def _others(rules: Sequence[Rule], match: str, must_exist: bool = False) -> list[Rule]:
    condition = _split(match)
    others = [rule for rule in rules if (rule.claim, rule.value) != condition]
    if must_exist and len(others) == len(rules):
        raise Refusal(Cause.NOT_FOUND, f"There is no rule {match}.")
    return others


def show(context: Context, as_json: AsJson = False) -> None:
    """Show the provider, the rules and the redirect URI to register."""
    _print(tenant.connect(context).sso.get(), as_json)


def change(
    context: Context,
    issuer: Issuer = None,
    client_id: ClientId = None,
    client_secret: Secret = False,
    scopes: Scopes = None,
    passwords: Annotated[bool | None, Option(help="Whether passwords log in too.")] = None,
    login_claim: Annotated[str | None, Option(help="It gives a new person's user name.")] = None,
    link: Annotated[
        str | None, Option(help="By what a first login finds a person: never, email or login.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Set the provider, or turn passwords on or off."""
    provider = (issuer, client_id, _secret(client_secret), _words(scopes))
    more: dict[str, Any] = {"passwords": passwords, "login_claim": login_claim, "link": link}
    _print(tenant.connect(context).sso.change(*provider, **more), as_json)


def allow(
    context: Context,
    match: Match,
    role: Annotated[list[str] | None, Option(help="A role that they get. Repeatable.")] = None,
    launches: Annotated[bool, Option("--launches", help="They may launch cases.")] = False,
    administrator: Annotated[bool, Option("--administrator", help="They administer.")] = False,
    as_json: AsJson = False,
) -> None:
    """Let in whoever has a value in a claim. It replaces the rule for the same pair."""
    from marina.schemas import sso as schemas

    sso, rule = tenant.connect(context).sso, (*_split(match), role or [], launches, administrator)
    _print(sso.change(rules=[*_others(sso.get().rules, match), schemas.Rule(*rule)]), as_json)


def disallow(context: Context, match: Match, as_json: AsJson = False) -> None:
    """Remove a rule."""
    sso = tenant.connect(context).sso
    _print(sso.change(rules=_others(sso.get().rules, match, must_exist=True)), as_json)


def remove(context: Context) -> None:
    """End single sign-on, and turn passwords on."""
    tenant.connect(context).sso.remove()
    typer.echo("Removed single sign-on. Passwords are on.")


def show_dashboard(context: Context, as_json: AsJson = False) -> None:
    """Show the provider, the rules and the redirect URI to register."""
    _print(admin.connect(context).sso.get(), as_json)


def change_dashboard(
    context: Context,
    issuer: Issuer = None,
    client_id: ClientId = None,
    client_secret: Secret = False,
    scopes: Scopes = None,
    token_login: Annotated[bool | None, Option(help="Whether the admin token logs in too.")] = None,
    dashboard_url: Annotated[str | None, Option(help="Where browsers reach it.")] = None,
    as_json: AsJson = False,
) -> None:
    """Set the provider, or turn logging in with the admin token on or off."""
    provider = (issuer, client_id, _secret(client_secret), _words(scopes))
    _print(admin.connect(context).sso.change(*provider, None, token_login, dashboard_url), as_json)


def allow_dashboard(context: Context, match: Match, as_json: AsJson = False) -> None:
    """Make an operator of whoever has a value in a claim."""
    from marina.schemas.sso import Condition

    sso = admin.connect(context).sso
    _print(sso.change(rules=[*_others(sso.get().rules, match), Condition(*_split(match))]), as_json)


def disallow_dashboard(context: Context, match: Match, as_json: AsJson = False) -> None:
    """Remove a rule."""
    sso = admin.connect(context).sso
    _print(sso.change(rules=_others(sso.get().rules, match, must_exist=True)), as_json)


def remove_dashboard(context: Context) -> None:
    """End single sign-on. The admin token logs in again."""
    admin.connect(context).sso.remove()
    typer.echo("Removed single sign-on. The admin token logs in.")
