"""The pages of tenants, their specifications and cases, with their actions."""

import re
from typing import Any

from fastapi import APIRouter, Request, Response
from msgspec.structs import asdict
from sqlalchemy import Connection
from starlette.datastructures import UploadFile

from marina.core.refusals import Cause, Refusal
from marina.schemas.management.tenants import QuotaChanges, Rotation, SettingChanges, Tenant
from marina.store import overview
from marina.store.tenants import Quotas
from marina.web.pages import merge, posted, seen_in, text_of
from marina.web.pages.formats import field_label
from marina.web.problems import PointedRefusal
from marina.web.statuses import STATUSES
from marina.web.validation import convert
from marina_management.api.transfers import archive_response
from marina_management.context import ManagementContext
from marina_management.dashboard.quotas import quota_notices
from marina_management.dashboard.site import BRANCH_ROWS, ROWS, site
from marina_management.parameters import Actor, AfterId, Id, Management, Words
from marina_management.services import members, tenants, transfers, views

routes = APIRouter(prefix="/tenants")


@routes.get("")
async def tenant_tree(
    request: Request, management: Management, containing: str = "", after: Words = ""
) -> Response:
    page = await tenants.list_tenants(management, containing.strip(), after, ROWS)
    jobs = await tenants.jobs(management)
    return site.page(request, "tenants.html", page=page, containing=containing, jobs=jobs)


def _errors(invalid: PointedRefusal) -> dict[str, str]:
    """Returns the validation messages by the name of the form's field."""
    # A message begins with its place, such as "quotas.open_cases: " or "pools.2: ".
    found = (error.detail.split(": ", 1) for error in invalid.errors)
    return {re.findall("[a-z_]+", place)[-1]: text for place, text in found}


@routes.post("")
async def add(request: Request, management: Management, actor: Actor) -> Response:
    form = await posted(request)
    typed = {name: text for name in ("name", "title") if (text := text_of(form, name).strip())}
    try:
        added = await tenants.add(management, actor, convert(typed, SettingChanges, True))
    except PointedRefusal as invalid:
        errors = " ".join(f"The {name}: {text}" for name, text in _errors(invalid).items())
        return await site.refuse(request, "/tenants", errors)
    except Refusal as refusal:
        return await site.refuse(request, "/tenants", refusal.message)
    return site.page(request, "credentials.html", 201, credentials=added, new=True)


@routes.post("/import")
async def import_archive(request: Request, management: Management, actor: Actor) -> Response:
    form = await posted(request)
    try:
        if not isinstance(archive := form.get("archive"), UploadFile):
            raise Refusal(Cause.INVALID, "Choose an archive.")
        name = text_of(form, "name").strip()
        secret = text_of(form, "secret").strip()
        imported = await transfers.import_tenant(
            management, actor, archive.file, name, secret, live=bool(text_of(form, "live"))
        )
    except Refusal as refusal:
        return await site.refuse(request, "/tenants", refusal.message)
    notice = " ".join([f"{imported.tenant.name} is imported.", *imported.notes])
    return site.redirect(request, f"/tenants/{imported.tenant.name}", notice)


def _read_warnings(
    connection: Connection, tenant: Tenant, rates: dict[int, float]
) -> dict[str, Any]:
    return {
        "quotas": quota_notices(connection, [overview.tenant_row(connection, tenant.id)], rates),
        "incidents": overview.count_incidents(connection).get(tenant.id, 0),
        "failing": [
            one for one in views.failing_deliveries(connection) if one.tenant == tenant.name
        ],
    }


@routes.get("/{name}")
async def show(request: Request, management: Management, name: str) -> Response:
    tenant = await tenants.show(management, name)
    days = await tenants.daily_usage(management, name, 30)
    rates = request.app.state.trends.tenant_rates()
    trouble = await management.database.read(_read_warnings, tenant, rates)
    return site.page(request, "tenant.html", tenant=tenant, days=days, **trouble)


@routes.get("/{name}/specifications")
async def specification_branch(
    request: Request, management: Management, name: str, engine: AfterId = 0, after: AfterId = 0
) -> Response:
    page = await management.database.read(views.specifications, name, engine, after, BRANCH_ROWS)
    return site.page(request, "branch.html", kind="specification", page=page, engine=engine)


@routes.get("/{name}/specifications/{specification}")
async def case_branch(
    request: Request,
    management: Management,
    name: str,
    specification: Id,
    engine: AfterId = 0,
    after: AfterId = 0,
) -> Response:
    page = await management.database.read(
        views.cases, name, specification, engine, after, BRANCH_ROWS
    )
    return site.page(request, "branch.html", kind="case", page=page)


def _as_typed(tenant: Tenant) -> dict[str, Any]:
    """Returns a tenant's settings as the form shows them. A quota at its default is empty."""
    quotas = {
        name: "" if n == getattr(Quotas(), name) else str(n)
        for name, n in asdict(tenant.quotas).items()
    }
    return quotas | {
        "title": tenant.title,
        "colour": tenant.colour,
        "codelets": ", ".join(tenant.codelets),
        "pools": ", ".join(tenant.pools),
        "engines": list(map(str, tenant.engines)),
        "run_automated_tasks": tenant.run_automated_tasks,
    }


async def _settings_page(
    request: Request, management: ManagementContext, name: str, status: int = 200, **outcome: Any
) -> Response:
    tenant = await tenants.show(management, name)
    stored = _as_typed(tenant)
    values = {"shown": stored, "seen": stored, "errors": {}, "refusal": None} | outcome
    engines = await management.database.read(members.describe_engines)
    context = {"tenant": tenant, "engines": engines, "defaults": Quotas()}
    context["offered"] = await management.database.read(tenants.offered_by_nodes)
    return site.page(request, "settings.html", status, **context, **values)


@routes.get("/{name}/settings")
async def settings(request: Request, management: Management, name: str) -> Response:
    return await _settings_page(request, management, name)


def _whole(text: str) -> int | None:
    """Reads a whole number of digits only, since `1.000` is ambiguous."""
    if text and not re.fullmatch("[0-9]{1,18}", text):
        raise Refusal(Cause.INVALID, f'Write a whole number with digits only, not "{text[:40]}".')
    return int(text) if text else None


def _parse_changes(name: str, changes: dict[str, Any]) -> SettingChanges:
    body = changes | {"name": name}
    if typed := {one: body.pop(one) for one in QuotaChanges.__struct_fields__ if one in body}:
        body["quotas"] = {  # a size may have a unit
            one: (text or None) if one == "storage_bytes" else _whole(text)
            for one, text in typed.items()
        }
    for listed in body.keys() & {"codelets", "pools"}:
        body[listed] = body[listed].replace(",", " ").split()
    return convert(body, SettingChanges, True)


@routes.post("/{name}/settings")
async def configure(request: Request, management: Management, actor: Actor, name: str) -> Response:
    form, tenant = await posted(request), await tenants.show(management, name)
    before = _as_typed(tenant)
    typed = {field: text_of(form, field).strip() for field in before} | {
        "engines": form.getlist("engines"),
        "run_automated_tasks": "run_automated_tasks" in form,
    }
    merged = merge(seen_in(form), typed, before)
    typed = merged.values
    try:
        merged.check({field: field_label(field) for field in before})
        await tenants.configure(
            management, actor, name, _parse_changes(name, merged.changes), tenant
        )
    except PointedRefusal as invalid:
        refused = Refusal(Cause.INVALID, "Nothing was saved. Correct the marked fields.")
        outcome = {"errors": _errors(invalid), "refusal": refused}
        return await _settings_page(request, management, name, 422, shown=typed, **outcome)
    except Refusal as refusal:
        status = STATUSES[refusal.cause]
        return await _settings_page(request, management, name, status, shown=typed, refusal=refusal)
    return site.redirect(request, f"/tenants/{name}/settings", "The settings are saved.")


@routes.post("/{name}/retention")
async def set_retention(
    request: Request, management: Management, actor: Actor, name: str
) -> Response:
    form, path = await posted(request), f"/tenants/{name}/settings"
    tenant = await tenants.show(management, name)
    stored = {"days": str(tenant.keep_finished_days or "")}
    merged = merge(seen_in(form), {"days": text_of(form, "days").strip()}, stored)
    try:
        merged.check({"days": "Days to keep them"})
        body = _parse_changes(name, {"keep_finished_days": _whole(merged.values["days"])})
    except PointedRefusal as invalid:
        return await site.refuse(request, path, " ".join(_errors(invalid).values()))
    except Refusal as refusal:
        if not merged.conflicts:
            return await site.refuse(request, path, refusal.message)
        outcome = {"refusal": refusal, "typed_days": merged.values["days"]}
        return await _settings_page(request, management, name, 409, **outcome)
    action = tenants.configure(management, actor, name, body, tenant)
    return await site.attempt(request, action, path, "The retention is changed.")


@routes.post("/{name}/suspend")
async def suspend(request: Request, management: Management, actor: Actor, name: str) -> Response:
    action = tenants.set_suspended(management, actor, name, True)
    return await site.attempt(request, action, f"/tenants/{name}", f"{name} is suspended.")


@routes.post("/{name}/resume")
async def resume(request: Request, management: Management, actor: Actor, name: str) -> Response:
    action = tenants.set_suspended(management, actor, name, False)
    return await site.attempt(request, action, f"/tenants/{name}", f"{name} is active again.")


@routes.post("/{name}/release")
async def release(request: Request, management: Management, actor: Actor, name: str) -> Response:
    action = tenants.release(management, actor, name, bool(text_of(await posted(request), "yawl")))
    return await site.attempt(request, action, f"/tenants/{name}", f"{name} is released.")


@routes.post("/{name}/rotate")
async def rotate(request: Request, management: Management, actor: Actor, name: str) -> Response:
    form = await posted(request)
    typed = {"secrets": form.getlist("secrets"), "grace_seconds": text_of(form, "grace") or 0}
    try:
        body = convert(typed | {"name": name}, Rotation, True)
        fresh = await tenants.rotate(management, actor, name, body)
    except Refusal as refusal:
        error = (
            "Choose what to replace." if isinstance(refusal, PointedRefusal) else refusal.message
        )
        return await site.refuse(request, f"/tenants/{name}/settings", error)
    return site.page(request, "credentials.html", 201, credentials=fresh, new=False)


@routes.post("/{name}/remove")
async def remove(request: Request, management: Management, actor: Actor, name: str) -> Response:
    action = tenants.remove(
        management, actor, name, text_of(await posted(request), "confirm").strip()
    )
    return await site.attempt(request, action, "/tenants", f"{name} is removed.")


@routes.post("/{name}/export")
async def export(request: Request, management: Management, actor: Actor, name: str) -> Response:
    form = await posted(request)
    passphrase, recipient = (text_of(form, one).strip() for one in ("passphrase", "recipient"))
    try:
        if passphrase != text_of(form, "again").strip():
            raise Refusal(Cause.INVALID, "The two passphrases differ.")
        recipients = [recipient] if recipient else []
        return await archive_response(management, actor, name, recipients, passphrase)
    except Refusal as refusal:
        return await site.refuse(request, f"/tenants/{name}", refusal.message)
