"""Handlers for incidents, failing deliveries, the fleet's events and the audit log."""

from marina.schemas.fields import NoArguments
from marina.schemas.management import monitoring as schemas
from marina.schemas.management.fields import Page
from marina.schemas.management.monitoring import Monitoring
from marina_management.api.routing import Call, Routes
from marina_management.records import only_page
from marina_management.services import incidents, views

api = Routes("Monitoring")


@api.serves(Monitoring.incidents)
async def list_incidents(call: Call, asked: schemas.IncidentSearch) -> Page[schemas.Incident]:
    return await incidents.list_incidents(call.management, call.actor, asked.tenant, *call.paging)


@api.serves(Monitoring.deliveries)
async def list_failing_deliveries(call: Call, _: NoArguments) -> Page[schemas.FailingDelivery]:
    return only_page(await call.management.database.read(views.failing_deliveries))


@api.serves(Monitoring.events)
async def list_fleet_events(call: Call, asked: schemas.EventSearch) -> Page[schemas.FleetEvent]:
    return await call.management.database.read(views.fleet_events, asked.subject, *call.paging)


@api.serves(Monitoring.audit)
async def read_audit_log(call: Call, asked: schemas.AuditSearch) -> Page[schemas.AuditEntry]:
    return await call.management.database.read(views.audit, asked.subject, *call.paging)
