"""What the operator sees across tenants. No query here reads more than an index of open cases."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Connection, Float, Row, and_, cast, func, select, tuple_, update

from marina.store.cases import IS_OPEN
from marina.store.jobs import jobs
from marina.store.tables import (
    admissions,
    cases,
    destinations,
    incidents,
    outbox,
    specifications,
    storage,
    tenants,
)
from marina.store.tenants import ALL_VERSIONS_FROM, WHOLE_TENANT, TenantState, all_versions

Rows = Sequence[Row[*tuple[Any, ...]]]

_PRESENT = tenants.c.state != TenantState.REMOVED
_WHOLE = and_(admissions.c.tenant_id == tenants.c.id, admissions.c.specification_id == WHOLE_TENANT)
_LOADED = select(func.count()).where(
    specifications.c.tenant_id == tenants.c.id, specifications.c.unloaded_at == 0
)
_TENANTS = (
    select(tenants, admissions.c.open_cases, admissions.c.launched, jobs.c.stage)
    .add_columns(_LOADED.scalar_subquery().label("specifications"))
    .add_columns(func.coalesce(storage.c.bytes, 0).label("storage_bytes"))
    .join_from(tenants, admissions, _WHOLE)
    .outerjoin(storage, storage.c.tenant_id == tenants.c.id)
    .outerjoin(jobs, jobs.c.tenant == tenants.c.id)
    .where(_PRESENT)
    .order_by(tenants.c.name)
)


def tenant_rows(connection: Connection, containing: str, after: str, limit: int | None) -> Rows:
    wanted = tenants.c.name.contains(containing.lower(), autoescape=True)
    return connection.execute(_TENANTS.where(wanted, tenants.c.name > after).limit(limit)).all()


def tenant_row(connection: Connection, tenant_id: int) -> Row[*tuple[Any, ...]]:
    return connection.execute(_TENANTS.where(tenants.c.id == tenant_id)).one()


def tenant_names(connection: Connection) -> dict[int, str]:
    rows = connection.execute(select(tenants.c.id, tenants.c.name).where(_PRESENT))
    return {row.id: row.name for row in rows}


def set_tenant_state(connection: Connection, tenant_id: int, state: TenantState) -> None:
    connection.execute(update(tenants).where(tenants.c.id == tenant_id).values(state=state))


def specification_rows(
    connection: Connection, tenant_id: int, among: Collection[int] | None, after: int, limit: int
) -> Rows:
    shown = ("id", "identifier", "uri", "version", "name", "uploaded_at", "unloaded_at")
    counted = and_(
        admissions.c.tenant_id == tenant_id, admissions.c.specification_id == specifications.c.id
    )
    query = (
        select(*specifications.c[shown], admissions.c.open_cases, admissions.c.launched)
        .join(admissions, counted)
        .where(specifications.c.tenant_id == tenant_id, specifications.c.id > after)
    )
    if among is not None:
        query = query.where(specifications.c.id.in_(among))
    return connection.execute(query.order_by(specifications.c.id).limit(limit)).all()


def nearly_full_specifications(
    connection: Connection, share: float, tenant_id: int = 0
) -> list[tuple[int, str, int, int]]:
    """Lists tenant, URI, open cases and quota where all versions together use `share` of that."""
    used = admissions.c.open_cases
    query = select(admissions).where(
        admissions.c.specification_id >= ALL_VERSIONS_FROM,
        used > 0,
        used >= cast(admissions.c.ceiling, Float) * share,
    )
    rows = connection.execute(query.filter_by(tenant_id=tenant_id) if tenant_id else query).all()
    theirs = specifications.c.tenant_id.in_({row.tenant_id for row in rows})
    loaded = select(*specifications.c["tenant_id", "key", "uri"]).filter_by(unloaded_at=0)
    uris = {
        (one.tenant_id, all_versions(one.key)): one.uri
        for one in connection.execute(loaded.where(theirs).order_by(specifications.c.id))
    }
    return [
        (row.tenant_id, uri, row.open_cases, row.ceiling)
        for row in rows
        if (uri := uris.get((row.tenant_id, row.specification_id)))
    ]


def case_rows(
    connection: Connection,
    tenant_id: int,
    specification_id: int,
    engine_id: int,
    before: int,
    limit: int,
) -> Rows:
    """Lists a page of cases, the newest first. With an engine, only those open on it."""
    shown = ("number", "state", "engine_id", "local_id", "started_at", "ended_at")
    page = select(cases.c.number).where(cases.c.tenant_id == tenant_id)
    if engine_id:
        # The sum keeps the planner off the index that also holds every finished case.
        page = page.where(cases.c.specification_id + 0 == specification_id)
        page = page.where(cases.c.engine_id == engine_id, IS_OPEN)
    else:
        page = page.where(cases.c.specification_id == specification_id)
    if before:
        page = page.where(cases.c.number < before)
    # Numbers first: SQLite prefers the right index only if that holds all that is asked for.
    numbers = connection.scalars(page.order_by(cases.c.number.desc()).limit(limit)).all()
    chosen = (cases.c.tenant_id == tenant_id, cases.c.number.in_(numbers))
    query = select(*cases.c[shown]).where(*chosen).order_by(cases.c.number.desc())
    return connection.execute(query).all()


def open_cases_by_tenant(connection: Connection, engine_id: int) -> dict[int, int]:
    query = select(cases.c.tenant_id, func.count()).where(cases.c.engine_id == engine_id, IS_OPEN)
    return dict(connection.execute(query.group_by(cases.c.tenant_id)).all())


def open_cases_by_specification(
    connection: Connection, engine_id: int, tenant_id: int
) -> dict[int, int]:
    specification = cases.c.specification_id + 0  # as above
    here = select(specification.label("id")).where(
        cases.c.engine_id == engine_id, cases.c.tenant_id == tenant_id, IS_OPEN
    )
    ids = here.subquery().c.id
    return dict(connection.execute(select(ids, func.count()).group_by(ids)).all())


def incident_rows(
    connection: Connection, tenant_id: int, after: tuple[int, ...], limit: int
) -> Rows:
    query = select(incidents, tenants.c.name.label("tenant"))
    query = query.join(tenants, tenants.c.id == incidents.c.tenant_id).where(_PRESENT)
    if tenant_id:
        query = query.where(incidents.c.tenant_id == tenant_id)
    if after:
        query = query.where(tuple_(*incidents.primary_key) > after)
    return connection.execute(query.order_by(*incidents.primary_key).limit(limit)).all()


def count_incidents(connection: Connection) -> dict[int, int]:
    query = select(incidents.c.tenant_id, func.count()).group_by(incidents.c.tenant_id)
    return dict(connection.execute(query).all())


def destination_rows(connection: Connection, ids: Collection[int]) -> Rows:
    shown = ("id", "kind", "name", "url")
    query = select(*destinations.c[shown]).where(destinations.c.id.in_(ids))
    return connection.execute(query).all()


def count_undelivered_cases(connection: Connection, tenant_id: int) -> dict[int, int]:
    """Counts a tenant's cases with undelivered events, per destination."""
    query = select(outbox.c.destination_id, func.count()).where(outbox.c.tenant_id == tenant_id)
    return dict(connection.execute(query.group_by(outbox.c.destination_id)).all())
