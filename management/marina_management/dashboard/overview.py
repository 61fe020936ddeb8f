"""The first page, and those of incidents, failing deliveries and the audit log."""

from typing import Any

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection

from marina.store import overview
from marina.store.jobs import list_jobs
from marina.store.tenants import Quotas
from marina_management.dashboard.quotas import QuotaNotice, quota_notices
from marina_management.dashboard.site import ROWS, site
from marina_management.parameters import Actor, AfterId, AfterIncident, Management, Words
from marina_management.services import members, views
from marina_management.services.incidents import list_incidents
from marina_management.trends import WHOLE, Trends

_BUSIEST = 8

routes = APIRouter()


def _read_overview(connection: Connection) -> dict[str, Any]:
    return {
        "tenants": overview.tenant_rows(connection, "", "", None),
        "engines": members.describe_engines(connection),
        "routers": members.describe_routers(connection),
        "nodes": views.nodes(connection),
        "incidents": sum(overview.count_incidents(connection).values()),
        "failing": views.failing_deliveries(connection),
        "jobs": list_jobs(connection),
    }


def _short_of_room(tenants: overview.Rows) -> list[QuotaNotice]:
    """Lists the tenants' quotas that need attention, those that are reached first."""
    notices = []
    for row in tenants:
        quotas = Quotas(**row.settings.get("quotas", {}))
        notices += quota_notices(
            row.name,
            storage=(row.storage_bytes, quotas.storage_bytes),
            open_cases=(row.open_cases, quotas.open_cases),
        )
    return sorted(notices, key=lambda one: not one.is_reached)


@routes.get("/")
async def first_page(request: Request, management: Management) -> Response:
    seen = await management.database.read(_read_overview)
    trends: Trends = request.app.state.trends
    by_load = sorted(
        seen["tenants"],
        key=lambda one: (-trends.latest(("tenant", one.id)).throughput, -one.open_cases),
    )
    busiest = sorted(by_load[:_BUSIEST], key=lambda one: one.name)  # so that rows keep their place
    quotas = _short_of_room(seen["tenants"])
    return site.page(request, "overview.html", whole=WHOLE, busiest=busiest, quotas=quotas, **seen)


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
    return site.page(request, "deliveries.html", failing=failing)


@routes.get("/audit")
async def audit(
    request: Request, management: Management, subject: Words = "", after: AfterId = 0
) -> Response:
    page = await management.database.read(views.audit, subject, after, ROWS)
    return site.page(request, "audit.html", page=page, subject=subject)
