"""The first page, and those of incidents, failing deliveries, events and the audit log."""

from typing import Any

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection

from marina.core.times import DAY
from marina.store import overview
from marina.store.fleet_events import count_failures
from marina.store.jobs import list_jobs
from marina_management.dashboard.quotas import quota_notices
from marina_management.dashboard.site import RECENT_EVENTS, ROWS, site
from marina_management.parameters import Actor, AfterId, AfterIncident, Management, Words
from marina_management.services import members, views
from marina_management.services.incidents import list_incidents
from marina_management.trends import WHOLE, Trends

_BUSIEST = 8

routes = APIRouter()


def _read_overview(connection: Connection, rates: dict[int, float]) -> dict[str, Any]:
    tenants = overview.tenant_rows(connection, "", "", None)
    return {
        "tenants": tenants,
        # A quota of 0 that nothing uses was meant so, and stands only on its tenant's page.
        "quotas": [one for one in quota_notices(connection, tenants, rates) if one.used],
        "events": views.fleet_events(connection, "", 0, RECENT_EVENTS).items,
        "failures": count_failures(connection, DAY),
        "engines": members.describe_engines(connection),
        "routers": members.describe_routers(connection),
        "nodes": views.nodes(connection),
        "incidents": sum(overview.count_incidents(connection).values()),
        "failing": views.failing_deliveries(connection),
        "jobs": list_jobs(connection),
    }


@routes.get("/")
async def first_page(request: Request, management: Management) -> Response:
    trends: Trends = request.app.state.trends
    seen = await management.database.read(_read_overview, trends.tenant_rates())
    by_load = sorted(
        seen["tenants"],
        key=lambda one: (-trends.latest(("tenant", one.id)).throughput, -one.open_cases),
    )
    busiest = sorted(by_load[:_BUSIEST], key=lambda one: one.name)  # so that rows keep their place
    return site.page(request, "overview.html", whole=WHOLE, busiest=busiest, **seen)


@routes.get("/incidents")
async def incidents(
    request: Request,
    management: Management,
    actor: Actor,
    tenant: Words = "",
    after: AfterIncident = "",
) -> Response:
    page = await list_incidents(management, actor, tenant, after, ROWS)
    return site.page(request, "incidents.html", page=page, tenant=tenant)


@routes.get("/deliveries")
async def deliveries(request: Request, management: Management) -> Response:
    failing = await management.database.read(views.failing_deliveries)
    engines = await management.database.read(members.describe_engines)
    return site.page(request, "deliveries.html", failing=failing, engines=engines)


@routes.get("/fleet/events")
async def events(
    request: Request, management: Management, subject: Words = "", after: AfterId = 0
) -> Response:
    page = await management.database.read(views.fleet_events, subject, after, ROWS)
    return site.page(request, "events.html", page=page, subject=subject)


@routes.get("/audit")
async def audit(
    request: Request, management: Management, subject: Words = "", after: AfterId = 0
) -> Response:
    page = await management.database.read(views.audit, subject, after, ROWS)
    return site.page(request, "audit.html", page=page, subject=subject)
