"""Handlers for tenants, and for their specifications and cases."""

from marina.schemas.fields import NoArguments
from marina.schemas.management import tenants as schemas
from marina.schemas.management.fields import Page
from marina.schemas.management.tenants import Credentials, OfTenant, Tenant, Tenants
from marina_management.api.routing import Call, Routes
from marina_management.records import only_page
from marina_management.services import tenants, views

api = Routes("Tenants")


@api.serves(Tenants.list)
async def list_tenants(call: Call, asked: schemas.TenantSearch) -> Page[Tenant]:
    return await tenants.list_tenants(call.management, asked.containing, *call.paging)


@api.serves(Tenants.add)
async def add_tenant(call: Call, asked: schemas.SettingChanges) -> Credentials:
    return await tenants.add(call.management, call.actor, asked)


@api.serves(Tenants.get)
async def show_tenant(call: Call, asked: OfTenant) -> Tenant:
    return await tenants.show(call.management, asked.name)


@api.serves(Tenants.configure)
async def configure_tenant(call: Call, asked: schemas.SettingChanges) -> Tenant:
    return await tenants.configure(call.management, call.actor, asked.name, asked)


@api.serves(Tenants.suspend)
async def suspend_tenant(call: Call, asked: OfTenant) -> Tenant:
    return await tenants.set_suspended(call.management, call.actor, asked.name, True)


@api.serves(Tenants.resume)
async def resume_tenant(call: Call, asked: OfTenant) -> Tenant:
    return await tenants.set_suspended(call.management, call.actor, asked.name, False)


@api.serves(Tenants.release)
async def release_tenant(call: Call, asked: OfTenant) -> Tenant:
    return await tenants.release(call.management, call.actor, asked.name)


@api.serves(Tenants.rotate)
async def rotate_secrets(call: Call, asked: schemas.Rotation) -> Credentials:
    return await tenants.rotate(call.management, call.actor, asked.name, asked)


@api.serves(Tenants.remove)
async def remove_tenant(call: Call, asked: schemas.Removal) -> schemas.JobProgress:
    return await tenants.remove(call.management, call.actor, asked.name, asked.confirm)


@api.serves(Tenants.jobs)
async def list_jobs(call: Call, _: NoArguments) -> Page[schemas.JobProgress]:
    return only_page(await tenants.jobs(call.management))


@api.serves(Tenants.usage)
async def daily_usage(call: Call, asked: schemas.UsageSearch) -> Page[schemas.DailyUsage]:
    return only_page(await tenants.daily_usage(call.management, asked.name, asked.days))


@api.serves(Tenants.specifications)
async def list_specifications(call: Call, asked: OfTenant) -> Page[schemas.Specification]:
    return await call.management.database.read(views.specifications, asked.name, 0, *call.paging)


@api.serves(Tenants.cases)
async def list_cases(call: Call, asked: schemas.OfSpecification) -> Page[schemas.Case]:
    where = (asked.name, asked.specification, 0)
    return await call.management.database.read(views.cases, *where, *call.paging)
