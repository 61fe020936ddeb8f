"""Tenants, and the functional view: tenant, specification, case."""

from typing import Annotated

from fastapi import APIRouter, Query

from management import records
from management.operations import tenants, views
from management.parameters import Actor, AfterId, Id, Limit, TheOffice, Words
from management.records import Credentials, Page, Tenant

routes = APIRouter(tags=["Tenants"])


@routes.get("/tenants")
async def list_tenants(
    office: TheOffice, containing: Words = "", after: Words = "", limit: Limit = 100
) -> Page[Tenant]:
    """By name, each with its settings and usage."""
    return await tenants.list_tenants(office, containing, after, limit)


@routes.post("/tenants", status_code=201)
async def add_tenant(office: TheOffice, actor: Actor, wish: records.TenantWish) -> Credentials:
    return await tenants.add(office, actor, wish)


@routes.get("/tenants/{name}")
async def show_tenant(office: TheOffice, name: str) -> Tenant:
    return await tenants.show(office, name)


@routes.patch("/tenants/{name}")
async def configure_tenant(
    office: TheOffice, actor: Actor, name: str, wish: records.SettingChanges
) -> Tenant:
    """Quotas, pinned engines, retention and appearance. They hold on every router on return."""
    return await tenants.configure(office, actor, name, wish)


@routes.post("/tenants/{name}/suspend")
async def suspend_tenant(office: TheOffice, actor: Actor, name: str) -> Tenant:
    """Its calls are refused. Its timers, deliveries and automated tasks wait."""
    return await tenants.set_suspended(office, actor, name, True)


@routes.post("/tenants/{name}/resume")
async def resume_tenant(office: TheOffice, actor: Actor, name: str) -> Tenant:
    return await tenants.set_suspended(office, actor, name, False)


@routes.post("/tenants/{name}/rotate", response_model_exclude_none=True)
async def rotate_secrets(
    office: TheOffice, actor: Actor, name: str, wish: records.Rotation | None = None
) -> Credentials:
    """Replaces all its API keys with one new key, and the password of its YAWL user `admin`."""
    return await tenants.rotate(office, actor, name, wish or records.Rotation())


@routes.delete("/tenants/{name}", status_code=202)
async def remove_tenant(
    office: TheOffice,
    actor: Actor,
    name: str,
    confirm: Annotated[str, Query(description="The tenant's name again.")] = "",
) -> records.Job:
    """The tenant is gone at once. `/jobs` shows the deletion of its data."""
    return await tenants.remove(office, actor, name, confirm)


@routes.get("/jobs")
async def list_jobs(office: TheOffice) -> Page[records.Job]:
    """Imports and removals under way."""
    return Page(items=await tenants.jobs(office))


@routes.get("/tenants/{name}/usage")
async def daily_usage(office: TheOffice, name: str, days: Limit = 30) -> Page[records.DailyUsage]:
    return Page(items=await tenants.daily_usage(office, name, days))


@routes.get("/tenants/{name}/specifications")
async def list_specifications(
    office: TheOffice, name: str, after: AfterId = 0, limit: Limit = 100
) -> Page[records.Specification]:
    return await office.database.read(views.specifications, name, 0, after, limit)


@routes.get("/tenants/{name}/specifications/{specification}/cases")
async def list_cases(
    office: TheOffice, name: str, specification: Id, after: AfterId = 0, limit: Limit = 100
) -> Page[records.Case]:
    """The newest first, finished ones too."""
    return await office.database.read(views.cases, name, specification, 0, after, limit)
