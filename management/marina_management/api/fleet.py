"""Handlers for nodes, engines and routers, and for what runs on an engine."""

from marina.schemas.fields import NoArguments
from marina.schemas.management.fields import Page
from marina.schemas.management.fleet import (
    Detachment,
    Engine,
    EngineRequest,
    EngineSearch,
    Fleet,
    Keeping,
    KeptSpecifications,
    Member,
    Node,
    OfEngine,
    OfRouter,
    SpecificationOnEngine,
    TenantOnEngine,
    TenantShare,
)
from marina.schemas.management.tenants import Case, OfTenant, Specification
from marina_management.api.routing import Call, Routes
from marina_management.records import only_page
from marina_management.services import attached, members, views

api = Routes("Fleet")


@api.serves(Fleet.nodes)
async def list_nodes(call: Call, _: NoArguments) -> Page[Node]:
    return only_page(await call.management.database.read(views.nodes))


@api.serves(Fleet.engines)
async def list_engines(call: Call, asked: EngineSearch) -> Page[Engine]:
    engines = await call.management.database.read(members.describe_engines)
    return only_page([one for one in engines if asked.node in ("", one.node)])


@api.serves(Fleet.add_engine)
async def add_engine(call: Call, asked: EngineRequest) -> Engine:
    if asked.yawl_url or asked.tenant or asked.password:
        return await attached.attach(call.management, call.actor, asked)
    return await members.add_engine(call.management, call.actor, asked.node)


@api.serves(Fleet.engine)
async def show_engine(call: Call, asked: OfEngine) -> Engine:
    return await call.management.database.read(members.describe_engine, asked.engine)


@api.serves(Fleet.drain_engine)
async def drain_engine(call: Call, asked: OfEngine) -> Engine:
    return await members.drain_engine(call.management, call.actor, asked.engine)


@api.serves(Fleet.resume_engine)
async def resume_engine(call: Call, asked: OfEngine) -> Engine:
    return await members.resume_engine(call.management, call.actor, asked.engine)


@api.serves(Fleet.detach_engine)
async def detach_engine(call: Call, asked: Detachment) -> None:
    await attached.detach(call.management, call.actor, asked)


@api.serves(Fleet.kept)
async def list_kept_specifications(call: Call, asked: OfTenant) -> KeptSpecifications:
    return await call.management.database.read(attached.kept_specifications, asked.name)


@api.serves(Fleet.keep)
async def keep_specifications(call: Call, asked: Keeping) -> KeptSpecifications:
    return await attached.keep(call.management, call.actor, asked.name, asked.specifications)


@api.serves(Fleet.tenants_on)
async def list_tenants_on_engine(call: Call, asked: OfEngine) -> Page[TenantShare]:
    return await call.management.database.read(views.tenants_on, asked.engine, *call.paging)


@api.serves(Fleet.specifications_on)
async def list_specifications_on_engine(call: Call, asked: TenantOnEngine) -> Page[Specification]:
    where = (asked.name, asked.engine)
    return await call.management.database.read(views.specifications, *where, *call.paging)


@api.serves(Fleet.cases_on)
async def list_cases_on_engine(call: Call, asked: SpecificationOnEngine) -> Page[Case]:
    where = (asked.name, asked.specification, asked.engine)
    return await call.management.database.read(views.cases, *where, *call.paging)


@api.serves(Fleet.routers)
async def list_routers(call: Call, _: NoArguments) -> Page[Member]:
    return only_page(await call.management.database.read(members.describe_routers))


@api.serves(Fleet.router)
async def show_router(call: Call, asked: OfRouter) -> Member:
    return await call.management.database.read(members.describe_router, asked.router)


@api.serves(Fleet.enable_router)
async def enable_router(call: Call, asked: OfRouter) -> Member:
    return await members.set_router_enabled(call.management, call.actor, asked.router, True)


@api.serves(Fleet.disable_router)
async def disable_router(call: Call, asked: OfRouter) -> Member:
    return await members.set_router_enabled(call.management, call.actor, asked.router, False)
