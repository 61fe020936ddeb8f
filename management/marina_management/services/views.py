"""Lists nodes, specifications, cases, incidents, failing deliveries, events and the audit log."""

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection

from marina.core.refusals import Cause, Refusal
from marina.core.times import as_datetime
from marina.runtime.metrics import Metrics
from marina.schemas.management.fields import Page
from marina.schemas.management.fleet import Node, TenantShare
from marina.schemas.management.monitoring import AuditEntry, FailingDelivery, FleetEvent, Incident
from marina.schemas.management.tenants import Case, Specification
from marina.store import overview
from marina.store.audit import list_audit_entries
from marina.store.fleet import Member, list_engines, list_routers, reported_failures
from marina.store.fleet_events import list_fleet_events
from marina.store.nodes import list_nodes
from marina.store.specifications import SpecificationRecord, find_specification
from marina_management.context import tenant_named
from marina_management.records import page_of, record_of
from marina_management.services.members import describe_engine


def metrics_of(member: Member) -> Metrics | None:
    return msgspec.convert(member.metrics, Metrics | None, str_keys=True)


def nodes(connection: Connection) -> list[Node]:
    engines, routers = list_engines(connection), list_routers(connection)
    return [
        record_of(
            Node,
            node,
            engines=[one.id for one in engines if one.node == node.name],
            routers=[one.id for one in routers if one.node == node.name],
        )
        for node in list_nodes(connection)
    ]


def tenants_on(connection: Connection, engine_id: int, after: str, limit: int) -> Page[TenantShare]:
    describe_engine(connection, engine_id)
    counts = overview.open_cases_by_tenant(connection, engine_id)
    shares = [
        TenantShare(name=name, open_cases=counts[tenant_id])
        for tenant_id, name in overview.tenant_names(connection).items()
        if tenant_id in counts and name > after
    ]
    shares.sort(key=lambda one: one.name)
    return page_of(shares, limit, lambda one: one.name)


def specifications(
    connection: Connection, name: str, engine_id: int, after: int, limit: int
) -> Page[Specification]:
    """Lists a tenant's specifications; with an engine, those that have open cases there."""
    tenant_id, counts = tenant_named(connection, name).id, None
    if engine_id:
        describe_engine(connection, engine_id)
        counts = overview.open_cases_by_specification(connection, engine_id, tenant_id)
    rows = overview.specification_rows(connection, tenant_id, counts, after, limit + 1)
    found = [record_of(Specification, row) for row in rows]
    if counts:
        found = [replace(one, open_cases=counts[one.id]) for one in found]
    return page_of(found, limit, lambda one: one.id)


def specification(
    connection: Connection, name: str, specification_id: int
) -> tuple[int, SpecificationRecord]:
    tenant_id = tenant_named(connection, name).id
    if found := find_specification(connection, tenant_id, specification_id):
        return tenant_id, found
    raise Refusal(Cause.NOT_FOUND, f'"{name}" has no specification {specification_id}.')


def cases(
    connection: Connection, name: str, specification_id: int, engine_id: int, after: int, limit: int
) -> Page[Case]:
    tenant_id, _ = specification(connection, name, specification_id)
    if engine_id:
        describe_engine(connection, engine_id)
    rows = overview.case_rows(connection, tenant_id, specification_id, engine_id, after, limit + 1)
    found = [record_of(Case, row) for row in rows]
    return page_of(found, limit, lambda one: one.number)


def incidents(connection: Connection, name: str, after: str, limit: int) -> Page[Incident]:
    tenant_id = tenant_named(connection, name).id if name else 0
    position = tuple(int(part) for part in after.split(".") if part)
    rows = overview.incident_rows(connection, tenant_id, position, limit + 1)
    return page_of(
        [record_of(Incident, row) for row in rows],
        limit,
        lambda one: f"{one.tenant_id}.{one.number}.{one.serial}",
    )


def failing_deliveries(connection: Connection) -> list[FailingDelivery]:
    """Lists each failing destination, with the oldest failure that an engine reports."""
    newest_first = reversed(reported_failures(connection))
    failures = {(one.tenant_id, one.destination_id): one for one in newest_first}
    names = overview.tenant_names(connection)
    rows = overview.destination_rows(connection, {destination for _, destination in failures})
    known = {row.id: {"kind": row.kind, "name": row.name, "url": row.url} for row in rows}
    tenant_ids = {tenant_id for tenant_id, _ in failures} & names.keys()
    owing = {one: overview.count_undelivered_cases(connection, one) for one in tenant_ids}
    return [
        FailingDelivery(
            tenant=names[tenant_id],
            error=failure.error,
            since=as_datetime(failure.since),
            waiting_cases=owing[tenant_id].get(destination_id, 0),
            **known.get(destination_id, {"kind": "built-in", "name": "Marina", "url": ""}),
        )
        for (tenant_id, destination_id), failure in sorted(failures.items())
        if tenant_id in names and (destination_id < 0 or destination_id in known)
    ]


def fleet_events(connection: Connection, subject: str, after: int, limit: int) -> Page[FleetEvent]:
    found = list_fleet_events(connection, subject, after, limit + 1)
    events = [record_of(FleetEvent, one) for one in found]
    return page_of(events, limit, lambda one: one.id)


def audit(connection: Connection, subject: str, after: int, limit: int) -> Page[AuditEntry]:
    audit_entries = list_audit_entries(connection, subject, after, limit + 1)
    entries = [record_of(AuditEntry, audit_entry) for audit_entry in audit_entries]
    return page_of(entries, limit, lambda one: one.id)
