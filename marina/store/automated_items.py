"""Finds, in the index of items, the cases of an engine that have automated work."""

from typing import Any

from sqlalchemy import Connection, Select, select, text

from marina.store.cases import IS_OPEN, IS_SET_ASIDE, Address, of_case
from marina.store.tables import admissions, cases, items, specifications, tenants

# Spelt as in the partial indexes, or SQLite would not use them.
_FREE, _TAKEN = text("free"), text("NOT free")


def _cases_on(engine_id: int) -> Select[*tuple[Any, ...]]:
    chosen = select(cases.c.tenant_id, cases.c.number, cases.c.local_id, cases.c.specification_id)
    here = chosen.select_from(items.join(cases, of_case(items)))
    return here.where(cases.c.engine_id == engine_id, IS_OPEN, ~IS_SET_ASIDE).distinct()


def _addresses(
    connection: Connection, query: Select[*tuple[Any, ...]]
) -> list[tuple[Address, int]]:
    return [(Address(*row[:3]), row[3]) for row in connection.execute(query)]


def held_by(connection: Connection, engine_id: int, holder: str) -> list[tuple[Address, int]]:
    """Lists the engine's cases in which `holder` has an item, each with its specification."""
    of_any_tenant = items.c.tenant_id.in_(select(tenants.c.id))
    query = _cases_on(engine_id).where(of_any_tenant, _TAKEN, items.c.holder == holder)
    return _addresses(connection, query)


def specifications_in_use(connection: Connection, tenant_ids: list[int] | None) -> dict[int, int]:
    """Maps the specifications that have open cases to their tenants."""
    in_use = select(admissions.c.specification_id).where(admissions.c.open_cases > 0)
    files = select(*specifications.c["id", "tenant_id"]).where(specifications.c.id.in_(in_use))
    if tenant_ids is not None:
        files = files.where(specifications.c.tenant_id.in_(tenant_ids))
    return dict(connection.execute(files).all())


def idle_tasks(
    connection: Connection, engine_id: int, tenant_id: int, specification_id: int
) -> list[tuple[str, str]]:
    """Lists the net and task of a specification's free items."""
    query = _idle(engine_id, tenant_id, specification_id)
    tasks = connection.execute(query.with_only_columns(items.c.net, items.c.task))
    return [(net, task) for net, task in tasks]


def with_idle_task(
    connection: Connection, engine_id: int, tenant_id: int, specification_id: int, task: str
) -> list[tuple[Address, int]]:
    query = _idle(engine_id, tenant_id, specification_id).where(items.c.task == task)
    return _addresses(connection, query)


def _idle(engine_id: int, tenant_id: int, specification_id: int) -> Select[*tuple[Any, ...]]:
    theirs = (cases.c.tenant_id == tenant_id, cases.c.specification_id == specification_id)
    return _cases_on(engine_id).where(*theirs, _FREE)
