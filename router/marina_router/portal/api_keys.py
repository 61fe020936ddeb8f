"""The page on which an administrator makes, replaces and revokes API keys."""

import re
from typing import Any

from fastapi import APIRouter, Response
from starlette.datastructures import FormData

from marina.core.refusals import Cause, Refusal
from marina.runtime.background import now_ms
from marina.schemas.fields import DAY_SECONDS
from marina.web.languages import N_, gettext
from marina.web.pages import text_of
from marina_router.portal.models import model_options
from marina_router.portal.request_context import Administrator, RequestContext, title_of
from marina_router.services import api_keys
from marina_router.services.specifications import all_uploads

routes = APIRouter(prefix="/settings/keys")

_DAY_MS, _MOST_DAYS = 1000 * DAY_SECONDS, 36_500
_SCOPES = {
    "read": N_("Read everything"),
    "launch": N_("Launch cases"),
    "work": N_("Do work, in anyone's name"),
    "message": N_("Send messages"),
    "administer": N_("Administer, which includes all the above"),
}


async def _page(context: RequestContext, refusal: Refusal | None = None, **values: Any) -> Response:
    tenant = context.tenant
    keys = await tenant.read(api_keys.live_keys)
    return context.page(
        "api_keys.html",
        refusal,
        keys=[(key, api_keys.in_order(key.rights.scopes)) for key in keys],
        scopes=_SCOPES,
        titles={one.key: title_of(one) for one in await all_uploads(tenant)},
        models=model_options(context)[1:],
        **{"typed": FormData(), "errors": {}} | values,
    )


def _errors(form: FormData) -> dict[str, str]:
    errors, days, scopes = {}, text_of(form, "days").strip(), form.getlist("scope")
    if not re.fullmatch(r"[^\x00-\x1f]{1,100}", text_of(form, "name").strip()):
        errors["name"] = gettext("Give a name of at most 100 characters.")
    if not scopes or not all(scope in _SCOPES for scope in scopes):
        errors["scope"] = gettext("Choose what the key may do.")
    if days and not (re.fullmatch("[0-9]{1,5}", days) and 1 <= int(days) <= _MOST_DAYS):
        errors["days"] = f"Give a whole number from 1 to {_MOST_DAYS}, or nothing."
    return errors


@routes.get("")
async def overview(context: Administrator) -> Response:
    return await _page(context)


@routes.post("")
async def create(context: Administrator) -> Response:
    tenant, form = context.tenant, await context.posted()
    errors = _errors(form)
    try:
        if errors:
            raise Refusal(Cause.INVALID, "Nothing was saved. Correct the marked fields.")
        days = int(text_of(form, "days").strip() or 0)
        scopes, models = (map(str, form.getlist(name)) for name in ("scope", "model"))
        until = days and now_ms() + days * _DAY_MS
        rights = await api_keys.checked_rights(tenant, scopes, models, until)
        made = await tenant.change(api_keys.create, text_of(form, "name").strip(), rights)
    except Refusal as refusal:
        return await _page(context, refusal, typed=form, errors=errors)
    return await _page(context, made=made, status=201)


@routes.post("/{key_id}/rotate")
async def rotate(context: Administrator, key_id: str) -> Response:
    grace_ms = _DAY_MS if text_of(await context.posted(), "grace") else 0
    try:
        made = await context.tenant.change(api_keys.rotate, key_id, grace_ms)
    except Refusal as refusal:
        return context.redirect("/settings/keys", error=refusal.message)
    return await _page(context, made=made, status=201)


@routes.post("/{key_id}/revoke")
async def revoke(context: Administrator, key_id: str) -> Response:
    action = context.tenant.change(api_keys.revoke, key_id)
    return await context.attempt(action, "/settings/keys", gettext("The key is revoked."))
