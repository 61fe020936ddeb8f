"""Incidents, failing deliveries and the audit log."""

from fastapi import APIRouter

from marina_management import records
from marina_management.parameters import AfterId, AfterIncident, Limit, TheOffice, Words
from marina_management.records import Page
from marina_management.services import views

routes = APIRouter(tags=["Watching"])


@routes.get("/incidents")
async def list_incidents(
    management: TheOffice, tenant: Words = "", after: AfterIncident = "", limit: Limit = 100
) -> Page[records.Incident]:
    return await management.database.read(views.incidents, tenant, after, limit)


@routes.get("/deliveries")
async def list_failing_deliveries(management: TheOffice) -> Page[records.FailingDelivery]:
    return Page(items=await management.database.read(views.failing_deliveries))


@routes.get("/audit")
async def read_audit_log(
    management: TheOffice, subject: Words = "", after: AfterId = 0, limit: Limit = 100
) -> Page[records.AuditEntry]:
    """The newest first. A subject is like `tenant/ede` or `engine/3`."""
    return await management.database.read(views.audit, subject, after, limit)
