"""The pages of nodes, engines and routers, with their actions."""

from typing import Any

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection

from marina.core.refusals import Refusal
from marina.schemas.management.fleet import EngineRequest, Member
from marina.web.pages import posted, text_of
from marina.web.validation import convert
from marina_management.dashboard.site import BRANCH_ROWS, RECENT_EVENTS, site
from marina_management.parameters import Actor, Id, Management, Words
from marina_management.services import attached, members, views

routes = APIRouter(prefix="/fleet")


def _read_fleet(connection: Connection) -> dict[str, Any]:
    nodes = {node.name: node for node in views.nodes(connection)}
    engines, routers = members.describe_engines(connection), members.describe_routers(connection)
    outside = [one for one in engines if one.yawl_url]
    engines = [one for one in engines if not one.yawl_url]
    places = sorted({*nodes, *(member.node for member in (*engines, *routers))})
    return {
        "places": places,
        "nodes": nodes,
        "engines": engines,
        "routers": routers,
        "attached": outside,
    }


async def _member_page(
    request: Request, management: Management, kind: str, member: Member
) -> Response:
    page = await management.database.read(
        views.fleet_events, f"{kind}/{member.id}", 0, RECENT_EVENTS
    )
    return site.page(request, "member.html", kind=kind, member=member, events=page.items)


@routes.get("")
async def fleet_tree(request: Request, management: Management) -> Response:
    return site.page(request, "fleet.html", **await management.database.read(_read_fleet))


@routes.post("/engines")
async def add_engine(request: Request, management: Management, actor: Actor) -> Response:
    action = members.add_engine(management, actor, text_of(await posted(request), "node"))
    return await site.attempt(request, action, "/fleet", "An engine is starting.")


@routes.post("/attached")
async def attach_engine(request: Request, management: Management, actor: Actor) -> Response:
    form = await posted(request)
    typed = {name: text_of(form, name) for name in ("yawl_url", "user", "tenant")}
    try:
        asked = convert(typed | {"password": form.get("password", "")}, EngineRequest, True)
        engine = await attached.attach(management, actor, asked)
    except Refusal as refusal:
        return await site.refuse(request, "/fleet", refusal.message)
    return site.page(request, "attached.html", engine=engine)


@routes.get("/engines/{engine}")
async def show_engine(request: Request, management: Management, engine: Id) -> Response:
    member = await management.database.read(members.describe_engine, engine)
    return await _member_page(request, management, "engine", member)


@routes.get("/engines/{engine}/tenants")
async def tenant_branch(
    request: Request, management: Management, engine: Id, after: Words = ""
) -> Response:
    page = await management.database.read(views.tenants_on, engine, after, BRANCH_ROWS)
    return site.page(request, "branch.html", kind="tenant", page=page, engine=engine)


@routes.post("/engines/{engine}/drain")
async def drain_engine(
    request: Request, management: Management, actor: Actor, engine: Id
) -> Response:
    notice = f"Engine {engine} is draining, and is removed when it is empty."
    return await site.attempt(
        request, members.drain_engine(management, actor, engine), "/fleet", notice
    )


@routes.post("/engines/{engine}/resume")
async def resume_engine(
    request: Request, management: Management, actor: Actor, engine: Id
) -> Response:
    action = members.resume_engine(management, actor, engine)
    return await site.attempt(request, action, "/fleet", f"Engine {engine} stays.")


@routes.get("/routers/{router}")
async def show_router(request: Request, management: Management, router: Id) -> Response:
    member = await management.database.read(members.describe_router, router)
    return await _member_page(request, management, "router", member)


@routes.post("/routers/{router}/enable")
async def enable_router(
    request: Request, management: Management, actor: Actor, router: Id
) -> Response:
    action = members.set_router_enabled(management, actor, router, True)
    return await site.attempt(request, action, "/fleet", f"Router {router} is enabled.")


@routes.post("/routers/{router}/disable")
async def disable_router(
    request: Request, management: Management, actor: Actor, router: Id
) -> Response:
    action = members.set_router_enabled(management, actor, router, False)
    return await site.attempt(request, action, "/fleet", f"Router {router} is disabled.")
