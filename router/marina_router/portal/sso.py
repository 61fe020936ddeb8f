"""Logging in through the tenant's provider, and the page on which an administrator sets that up."""

from functools import partial
from typing import Any

import msgspec
from fastapi import APIRouter, Request, Response
from starlette.datastructures import FormData

from marina.core.refusals import Cause, Refusal
from marina.core.sso import Claims
from marina.schemas.sso import SsoChange
from marina.web.pages import merge, seen_in, text_of
from marina.web.sso.login import CALLBACK, START, SsoLogin
from marina_router.portal.request_context import SITE, Administrator, RequestContext, tenant_of
from marina_router.routing.router import Tenant
from marina_router.services import portal_logins, sso
from marina_router.services.drafts import form_store
from marina_router.services.resourcing.imports import joined_names, split_names

routes = APIRouter()

_PAGE = "/settings/sso"
_TEXTS = ("issuer", "client_id", "scopes", "login_claim", "link")
_LABELS = {
    "issuer": "Issuer",
    "client_id": "Client ID",
    "client_secret": "Client secret",
    "scopes": "Scopes",
    "login_claim": "Claim with the user name",
    "link": "People who are already here",
    "passwords": "Passwords",
    "rules": "Rules",
}


def _login(request: Request, tenant: Tenant) -> SsoLogin:
    provider, uri = sso.provider_of(tenant), sso.redirect_uri(tenant)
    return SsoLogin(SITE, request, provider, uri, tenant.router.vault, form_store(tenant, set()))


@routes.get(START)
async def start(request: Request) -> Response:
    return await _login(request, await tenant_of(request)).start()


@routes.get(CALLBACK)
async def callback(request: Request) -> Response:
    tenant = await tenant_of(request)

    async def log_in(claims: Claims) -> str:
        return await portal_logins.log_in_by_sso(tenant, await sso.person_for(tenant, claims))

    refused = partial(sso.record_refusal, tenant, request.client.host if request.client else "")
    return await _login(request, tenant).finish(log_in, refused, "/work")


def _stored(context: RequestContext) -> dict[str, Any]:
    now = context.tenant.record.settings.sso
    values: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(now))
    rules = [rule | {"roles": joined_names(rule["roles"])} for rule in values["rules"]]
    return values | {"scopes": " ".join(now.scopes), "rules": rules}


def _typed(form: FormData) -> dict[str, Any]:
    rows = (name.removeprefix("claim-") for name in form if name.startswith("claim-"))
    rules = [
        {name: text_of(form, f"{name}-{row}").strip() for name in ("claim", "value", "roles")}
        | {name: f"{name}-{row}" in form for name in ("launches", "administrator")}
        for row in rows
    ]
    texts = {name: text_of(form, name).strip() for name in _TEXTS}
    filled = [rule for rule in rules if rule["claim"] or rule["value"]]
    return texts | {"passwords": "passwords" in form, "rules": filled}


def _names(typed: str) -> list[str]:
    return [name.strip() for name in split_names(typed) if name.strip()]


def _asked(changes: dict[str, Any], secret: str) -> SsoChange:
    changes = changes | ({"client_secret": secret} if secret else {})
    if "scopes" in changes:
        changes["scopes"] = changes["scopes"].replace(",", " ").split()
    if "rules" in changes:
        if not all(rule["claim"] and rule["value"] for rule in changes["rules"]):
            raise Refusal(Cause.INVALID, "Each rule needs both a claim and a value.")
        changes["rules"] = [one | {"roles": _names(one["roles"])} for one in changes["rules"]]
    for name, value in changes.items():
        try:
            msgspec.convert({name: value}, SsoChange)
        except msgspec.ValidationError:
            problem = f"{_LABELS[name]} is empty, too long or not plain text."
            raise Refusal(Cause.INVALID, problem) from None
    return msgspec.convert(changes, SsoChange)


async def _page(
    context: RequestContext, typed: dict[str, Any], refusal: Refusal | None = None
) -> Response:
    shown = await sso.show(context.tenant)
    return context.page("sso.html", refusal, typed=typed, seen=_stored(context), shown=shown)


async def _check_way_back(
    context: RequestContext, merged: dict[str, Any], asked: SsoChange
) -> None:
    """Passwords go off only for a provider through which this very administrator has come in."""
    if merged["passwords"]:
        return
    by_sso = await portal_logins.is_by_sso(context.tenant, SITE.session(context.request))
    if asked.issuer or asked.client_id or (asked.passwords is False and not by_sso):
        raise Refusal(
            Cause.INVALID,
            "Save this with passwords on, and log in with single sign-on."
            " Then you can turn them off.",
        )


@routes.get(_PAGE)
async def show(context: Administrator) -> Response:
    return await _page(context, _stored(context))


@routes.post(_PAGE)
async def save(context: Administrator) -> Response:
    form = await context.posted()
    merged = merge(seen_in(form), _typed(form), _stored(context))
    try:
        merged.check(_LABELS)
        asked = _asked(merged.changes, text_of(form, "client_secret").strip())
        await _check_way_back(context, merged.values, asked)
        await sso.change_sso(context.unchanged_tenant, asked)
    except Refusal as refusal:
        return await _page(context, merged.values, refusal)
    return context.redirect(_PAGE, "The settings are saved.")


@routes.post(f"{_PAGE}/remove")
async def remove(context: Administrator) -> Response:
    removal = context.tenant.change(sso.remove_sso)
    return await context.attempt(removal, "/settings", "Single sign-on is removed.")
