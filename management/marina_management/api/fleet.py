"""Nodes, engines and routers, and the software view: node, engine, tenant, specification, case."""

from fastapi import APIRouter

from marina_management import records
from marina_management.parameters import Actor, AfterId, Id, Limit, TheOffice, Words
from marina_management.records import Engine, Member, Page
from marina_management.services import members, views

routes = APIRouter(tags=["Fleet"])


@routes.get("/nodes")
async def list_nodes(management: TheOffice) -> Page[records.Node]:
    return Page(items=await management.database.read(views.nodes))


@routes.get("/engines")
async def list_engines(management: TheOffice, node: Words = "") -> Page[Engine]:
    engines = await management.database.read(members.describe_engines)
    return Page(items=[one for one in engines if node in ("", one.node)])


@routes.post("/engines", status_code=201)
async def add_engine(
    management: TheOffice, actor: Actor, body: records.EngineRequest | None = None
) -> Engine:
    """It is `starting` until the controller has started it."""
    return await members.add_engine(management, actor, body.node if body else "")


@routes.get("/engines/{engine}")
async def show_engine(management: TheOffice, engine: Id) -> Engine:
    return await management.database.read(members.describe_engine, engine)


@routes.delete("/engines/{engine}", status_code=202)
async def drain_engine(management: TheOffice, actor: Actor, engine: Id) -> Engine:
    """It is `draining` while its cases move to other engines, and then it is gone."""
    return await members.drain_engine(management, actor, engine)


@routes.post("/engines/{engine}/resume")
async def resume_engine(management: TheOffice, actor: Actor, engine: Id) -> Engine:
    """Calls off a drain."""
    return await members.resume_engine(management, actor, engine)


@routes.get("/engines/{engine}/tenants")
async def list_tenants_on_engine(
    management: TheOffice, engine: Id, after: Words = "", limit: Limit = 100
) -> Page[records.TenantShare]:
    return await management.database.read(views.tenants_on, engine, after, limit)


@routes.get("/engines/{engine}/tenants/{name}/specifications")
async def list_specifications_on_engine(
    management: TheOffice, engine: Id, name: str, after: AfterId = 0, limit: Limit = 100
) -> Page[records.Specification]:
    return await management.database.read(views.specifications, name, engine, after, limit)


@routes.get("/engines/{engine}/tenants/{name}/specifications/{specification}/cases")
async def list_cases_on_engine(
    management: TheOffice,
    engine: Id,
    name: str,
    specification: Id,
    after: AfterId = 0,
    limit: Limit = 100,
) -> Page[records.Case]:
    """Open cases, the newest first."""
    return await management.database.read(views.cases, name, specification, engine, after, limit)


@routes.get("/routers")
async def list_routers(management: TheOffice) -> Page[Member]:
    return Page(items=await management.database.read(members.describe_routers))


@routes.get("/routers/{router}")
async def show_router(management: TheOffice, router: Id) -> Member:
    return await management.database.read(members.describe_router, router)


@routes.post("/routers/{router}/enable")
async def enable_router(management: TheOffice, actor: Actor, router: Id) -> Member:
    return await members.set_router_enabled(management, actor, router, True)


@routes.post("/routers/{router}/disable")
async def disable_router(management: TheOffice, actor: Actor, router: Id) -> Member:
    """The balancer gives it no more callers."""
    return await members.set_router_enabled(management, actor, router, False)
