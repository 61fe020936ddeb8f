"""The settings that a tenant keeps itself."""

import re

from fastapi import APIRouter, Response

from router.pages import text_of
from router.portal.visits import COLOUR, Administrator
from store.tenants import change_settings

routes = APIRouter(prefix="/settings")

_TITLE_LENGTH = 80
_MOST_DAYS = 36_500


@routes.get("")
async def settings(visit: Administrator) -> Response:
    now = visit.tenant.record.settings
    typed = {"title": now.title, "colour": now.colour, "days": now.keep_finished_days or ""}
    return visit.page("settings.html", typed=typed, errors={})


@routes.post("")
async def save(visit: Administrator) -> Response:
    form = await visit.posted()
    typed = {name: text_of(form, name).strip() for name in ("title", "colour", "days")}
    title, colour, days = typed.values()
    errors = {}
    if len(title) > _TITLE_LENGTH:
        errors["title"] = f"Use at most {_TITLE_LENGTH} characters."
    if not COLOUR.fullmatch(colour):
        errors["colour"] = "Give a colour such as #14507a."
    if days and not (re.fullmatch("[0-9]{1,5}", days) and 1 <= int(days) <= _MOST_DAYS):
        errors["days"] = f"Give a whole number from 1 to {_MOST_DAYS}, or nothing."
    if errors:
        return visit.page("settings.html", status=422, typed=typed, errors=errors)
    keep = int(days) if days else None
    changes = {"title": title, "colour": colour, "keep_finished_days": keep}
    await visit.router.change(visit.tenant, lambda c, id: change_settings(c, id, **changes))
    return visit.redirect("/settings", "The settings are saved.")
