"""The settings that a tenant keeps itself."""

import math
import re
from typing import Any

from fastapi import APIRouter, Response

from marina.core.refusals import Cause, Refusal
from marina.web.languages import ENGLISH, LANGUAGES
from marina.web.pages import merge, seen_in, text_of
from marina.web.pages.theme import DEFAULT_COLOUR
from marina_router.portal.request_context import COLOUR, SITE, Administrator, RequestContext
from marina_router.services import tenant_settings

routes = APIRouter(prefix="/settings")
SITE.templates.globals["languages"] = LANGUAGES

_TITLE_LENGTH = 80
_MOST_DAYS = 36_500
_MIB = 2**20
_LABELS = {"title": "Name", "colour": "Colour", "days": "Days to keep them", "language": "Language"}


def _stored(context: RequestContext) -> dict[str, str]:
    now = context.tenant.record.settings
    colour = (now.colour or DEFAULT_COLOUR).lower()  # as a colour picker sends it
    days = str(now.keep_finished_days or "")
    return {"title": now.title, "colour": colour, "days": days, "language": now.language}


async def _page(context: RequestContext, refusal: Refusal | None = None, **values: Any) -> Response:
    used = await tenant_settings.storage_used(context.tenant)
    quota = context.tenant.record.settings.quotas.storage_bytes
    values |= {
        "is_full": used >= quota,
        "used": math.ceil(used / _MIB),
        "quota": math.ceil(quota / _MIB),
    }
    return context.page("settings.html", refusal, **values)


@routes.get("")
async def settings(context: Administrator) -> Response:
    return await _page(context, typed=_stored(context), seen=_stored(context), errors={})


def _errors(changes: dict[str, str]) -> dict[str, str]:
    errors, days = {}, changes.get("days")
    if len(changes.get("title", "")) > _TITLE_LENGTH:
        errors["title"] = f"Use at most {_TITLE_LENGTH} characters."
    if "colour" in changes and not COLOUR.fullmatch(changes["colour"]):
        errors["colour"] = "Give a colour such as #14507a."
    if changes.get("language", ENGLISH) not in LANGUAGES:
        errors["language"] = "Choose a language from the list."
    if days and not (re.fullmatch("[0-9]{1,5}", days) and 1 <= int(days) <= _MOST_DAYS):
        errors["days"] = f"Give a whole number from 1 to {_MOST_DAYS}, or nothing."
    return errors


def _keeps_less(days: str | None, before: str, confirmed: str) -> bool:
    """Whether a change would delete cases sooner, and its user has yet to confirm that."""
    return bool(days and days != confirmed and (not before or int(days) < int(before)))


@routes.post("")
async def save(context: Administrator) -> Response:
    form, stored = await context.posted(), _stored(context)
    typed = {name: text_of(form, name).strip() for name in stored}
    typed["language"] = typed["language"] or stored["language"]
    merged = merge(seen_in(form), typed, stored)
    changes: dict[str, Any] = merged.changes
    errors = _errors(changes)
    try:
        merged.check(_LABELS)
        if errors:
            raise Refusal(Cause.INVALID, "Nothing was saved. Correct the marked fields.")
    except Refusal as refusal:
        return await _page(context, refusal, typed=merged.values, seen=stored, errors=errors)
    if _keeps_less(changes.get("days"), stored["days"], text_of(form, "confirmed")):
        return await _page(context, typed=merged.values, seen=stored, errors={}, asks=True)
    if "days" in changes:
        changes["keep_finished_days"] = int(changes.pop("days") or 0) or None
    try:
        await tenant_settings.change(context.unchanged_tenant, changes)
    except Refusal as refusal:
        return await _page(context, refusal, typed=merged.values, seen=stored, errors={})
    return context.redirect("/settings", "The settings are saved.")
