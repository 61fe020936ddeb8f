"""Nodes, engines and routers, and the software view: node, engine, tenant, specification, case."""

from fastapi import APIRouter

from management import records
from management.operations import members, views
from management.parameters import Actor, AfterId, Id, Limit, TheOffice, Words
from management.records import Engine, Member, Page

routes = APIRouter(tags=["Fleet"])


@routes.get("/nodes")
async def list_nodes(office: TheOffice) -> Page[records.Node]:
    return Page(items=await office.database.read(views.nodes))


@routes.get("/engines")
async def list_engines(office: TheOffice, node: Words = "") -> Page[Engine]:
    engines = await office.database.read(members.describe_engines)
    return Page(items=[one for one in engines if node in ("", one.node)])


@routes.post("/engines", status_code=201)
async def add_engine(
    office: TheOffice, actor: Actor, wish: records.EngineWish | None = None
) -> Engine:
    """It is `starting` until the controller has started it."""
    return await members.add_engine(office, actor, wish.node if wish else "")


@routes.get("/engines/{engine}")
async def show_engine(office: TheOffice, engine: Id) -> Engine:
    return await office.database.read(members.describe_engine, engine)


@routes.delete("/engines/{engine}", status_code=202)
async def drain_engine(office: TheOffice, actor: Actor, engine: Id) -> Engine:
    """It is `draining` while its cases move to other engines, and then it is gone."""
    return await members.drain_engine(office, actor, engine)


@routes.post("/engines/{engine}/resume")
async def resume_engine(office: TheOffice, actor: Actor, engine: Id) -> Engine:
    """Calls off a drain."""
    return await members.resume_engine(office, actor, engine)


@routes.get("/engines/{engine}/tenants")
async def list_tenants_on_engine(
    office: TheOffice, engine: Id, after: Words = "", limit: Limit = 100
) -> Page[records.TenantShare]:
    return await office.database.read(views.tenants_on, engine, after, limit)


@routes.get("/engines/{engine}/tenants/{name}/specifications")
async def list_specifications_on_engine(
    office: TheOffice, engine: Id, name: str, after: AfterId = 0, limit: Limit = 100
) -> Page[records.Specification]:
    return await office.database.read(views.specifications, name, engine, after, limit)


@routes.get("/engines/{engine}/tenants/{name}/specifications/{specification}/cases")
async def list_cases_on_engine(
    office: TheOffice,
    engine: Id,
    name: str,
    specification: Id,
    after: AfterId = 0,
    limit: Limit = 100,
) -> Page[records.Case]:
    """Open cases, the newest first."""
    return await office.database.read(views.cases, name, specification, engine, after, limit)


@routes.get("/routers")
async def list_routers(office: TheOffice) -> Page[Member]:
    return Page(items=await office.database.read(members.describe_routers))


@routes.get("/routers/{router}")
async def show_router(office: TheOffice, router: Id) -> Member:
    return await office.database.read(members.describe_router, router)


@routes.post("/routers/{router}/enable")
async def enable_router(office: TheOffice, actor: Actor, router: Id) -> Member:
    return await members.set_router_enabled(office, actor, router, True)


@routes.post("/routers/{router}/disable")
async def disable_router(office: TheOffice, actor: Actor, router: Id) -> Member:
    """The balancer gives it no more callers."""
    return await members.set_router_enabled(office, actor, router, False)
