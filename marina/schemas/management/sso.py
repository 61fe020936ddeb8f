"""Single sign-on for the dashboard."""

from typing import Annotated

from marina.schemas.fields import NoArguments, doc, matching
from marina.schemas.operations import NOTHING, Mode, Resource, operation
from marina.schemas.sso import MOST_RULES, Condition, Provider, ProviderChange

_RULES = doc("Whoever a rule fits is an operator.")
_TOKEN = doc("Whether the dashboard also takes the admin token. The API always does.")


class DashboardSsoSettings(Provider, frozen=True):
    rules: Annotated[list[Condition], _RULES]
    token_login: Annotated[bool, _TOKEN]


class DashboardSsoChange(ProviderChange, frozen=True):
    rules: Annotated[Annotated[list[Condition], MOST_RULES] | None, _RULES] = None
    token_login: Annotated[bool | None, _TOKEN] = None
    dashboard_url: Annotated[
        Annotated[str, matching(r"https?://[\w.:\[\]-]{1,300}/?", "be like https://host:port")]
        | None,
        doc("Where browsers reach the dashboard. At first, where this call has reached it."),
    ] = None


class DashboardSso(Resource[Mode]):
    get = operation(
        "GET /sso", NoArguments, DashboardSsoSettings, "Shows the dashboard's single sign-on."
    )
    change = operation(
        "PATCH /sso",
        DashboardSsoChange,
        DashboardSsoSettings,
        "Changes the members that are given, which ends the logins made through the provider.",
    )
    remove = operation(
        "DELETE /sso", NoArguments, NOTHING, "Ends single sign-on. The admin token logs in again."
    )
