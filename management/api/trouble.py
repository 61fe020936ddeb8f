"""Incidents, failing deliveries and the audit log."""

from fastapi import APIRouter

from management import records
from management.operations import views
from management.parameters import AfterId, AfterIncident, Limit, TheOffice, Words
from management.records import Page

routes = APIRouter(tags=["Watching"])


@routes.get("/incidents")
async def list_incidents(
    office: TheOffice, tenant: Words = "", after: AfterIncident = "", limit: Limit = 100
) -> Page[records.Incident]:
    return await office.database.read(views.incidents, tenant, after, limit)


@routes.get("/deliveries")
async def list_failing_deliveries(office: TheOffice) -> Page[records.FailingDelivery]:
    return Page(items=await office.database.read(views.failing_deliveries))


@routes.get("/audit")
async def read_audit_log(
    office: TheOffice, subject: Words = "", after: AfterId = 0, limit: Limit = 100
) -> Page[records.AuditEntry]:
    """The newest first. A subject is like `tenant/ede` or `engine/3`."""
    return await office.database.read(views.audit, subject, after, limit)
