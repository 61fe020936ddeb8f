"""Tenants, and the functional view: tenant, specification, case."""

from typing import Annotated

from fastapi import APIRouter, Query

from marina_management import records
from marina_management.parameters import Actor, AfterId, Id, Limit, TheOffice, Words
from marina_management.records import Credentials, Page, Tenant
from marina_management.services import tenants, views

routes = APIRouter(tags=["Tenants"])


@routes.get("/tenants")
async def list_tenants(
    management: TheOffice, containing: Words = "", after: Words = "", limit: Limit = 100
) -> Page[Tenant]:
    """By name, each with its settings and usage."""
    return await tenants.list_tenants(management, containing, after, limit)


@routes.post("/tenants", status_code=201)
async def add_tenant(
    management: TheOffice, actor: Actor, body: records.TenantRequest
) -> Credentials:
    return await tenants.add(management, actor, body)


@routes.get("/tenants/{name}")
async def show_tenant(management: TheOffice, name: str) -> Tenant:
    return await tenants.show(management, name)


@routes.patch("/tenants/{name}")
async def configure_tenant(
    management: TheOffice, actor: Actor, name: str, body: records.SettingChanges
) -> Tenant:
    """Quotas, pinned engines, retention and appearance. They hold on every router on return."""
    return await tenants.configure(management, actor, name, body)


@routes.post("/tenants/{name}/suspend")
async def suspend_tenant(management: TheOffice, actor: Actor, name: str) -> Tenant:
    """Its calls are refused. Its timers, deliveries and automated tasks wait."""
    return await tenants.set_suspended(management, actor, name, True)


@routes.post("/tenants/{name}/resume")
async def resume_tenant(management: TheOffice, actor: Actor, name: str) -> Tenant:
    return await tenants.set_suspended(management, actor, name, False)


@routes.post("/tenants/{name}/rotate", response_model_exclude_none=True)
async def rotate_secrets(
    management: TheOffice, actor: Actor, name: str, body: records.Rotation | None = None
) -> Credentials:
    """Replaces all its API keys with one new key, and the password of its YAWL user `admin`."""
    return await tenants.rotate(management, actor, name, body or records.Rotation())


@routes.delete("/tenants/{name}", status_code=202)
async def remove_tenant(
    management: TheOffice,
    actor: Actor,
    name: str,
    confirm: Annotated[str, Query(description="The tenant's name again.")] = "",
) -> records.JobProgress:
    """The tenant is gone at once. `/jobs` shows the deletion of its data."""
    return await tenants.remove(management, actor, name, confirm)


@routes.get("/jobs")
async def list_jobs(management: TheOffice) -> Page[records.JobProgress]:
    """Imports and removals under way."""
    return Page(items=await tenants.jobs(management))


@routes.get("/tenants/{name}/usage")
async def daily_usage(
    management: TheOffice, name: str, days: Limit = 30
) -> Page[records.DailyUsage]:
    return Page(items=await tenants.daily_usage(management, name, days))


@routes.get("/tenants/{name}/specifications")
async def list_specifications(
    management: TheOffice, name: str, after: AfterId = 0, limit: Limit = 100
) -> Page[records.Specification]:
    return await management.database.read(views.specifications, name, 0, after, limit)


@routes.get("/tenants/{name}/specifications/{specification}/cases")
async def list_cases(
    management: TheOffice, name: str, specification: Id, after: AfterId = 0, limit: Limit = 100
) -> Page[records.Case]:
    """The newest first, finished ones too."""
    return await management.database.read(views.cases, name, specification, 0, after, limit)
