"""The pages on which a tenant stores its secrets."""

import re
from typing import Any

from fastapi import APIRouter, Response

from marina.core.refusals import Cause, Refusal
from marina.schemas.secrets import SecretRequest
from marina.web.pages import text_of
from marina.web.validation import convert
from marina_router.portal.request_context import Administrator, RequestContext
from marina_router.services.secrets import stored

_PATH = "/settings/secrets"
routes = APIRouter(prefix=_PATH)

_TEXTS = ("name", "token_url", "client_id", "scope", "ca")


async def _page(
    context: RequestContext, typed: dict[str, Any], refusal: Refusal | None = None
) -> Response:
    secrets = await stored.list_all(context.tenant)
    return context.page("secrets.html", refusal, secrets=secrets, typed=typed)


@routes.get("")
async def show(context: Administrator, replace: str = "") -> Response:
    if not replace:
        return await _page(context, dict.fromkeys(_TEXTS, "") | {"hosts": []})
    old = await stored.show(context.tenant, replace)
    typed = {name: getattr(old, name) for name in (*_TEXTS, "hosts")}
    return await _page(context, typed | {"replaces": old.name})


@routes.post("")
async def save(context: Administrator) -> Response:
    form = await context.posted()
    typed: dict[str, Any] = {name: text_of(form, name).strip() for name in _TEXTS}
    typed["hosts"] = re.findall(r"[^\s,;]+", text_of(form, "hosts"))
    members = typed | {"value": text_of(form, "value")}
    members["secret_name"] = name = members.pop("name")
    typed["replaces"] = text_of(form, "replaces")
    try:
        if name != typed["replaces"] and name in await stored.secrets_of(context.tenant):
            raise Refusal(Cause.CONFLICT, "There already is a secret of that name.")
        asked = convert(members, SecretRequest, from_text=False)
        await stored.put(context.tenant, asked, context.tenant.change)
    except Refusal as refusal:
        return await _page(context, typed, refusal)
    return context.redirect(_PATH, "The secret is stored.")


@routes.post("/delete")
async def delete(context: Administrator) -> Response:
    removing = stored.remove(text_of(await context.posted(), "name"), context.tenant.change)
    return await context.attempt(removing, _PATH, "The secret is deleted.")
