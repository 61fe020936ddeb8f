"""Work on a whole tenant that takes many transactions, and must go on after a crash."""

from enum import StrEnum

from msgspec import Struct
from sqlalchemy import Connection, delete, insert, select, update

from marina.store.schema import DatabaseNow, define_table, fetch_all, key, number, string
from marina.store.tables import tenants

# `tenant`, not `tenant_id`: a job is not its tenant's data.
jobs = define_table(
    "jobs",
    key("tenant"),
    string("stage"),
    number("done"),
    number("total"),
    number("touched_at"),
)


class Stage(StrEnum):
    LOADING = "loading"  # an import that is undone if it stops
    PLACING = "placing"  # a complete import, whose cases are being given to engines
    REMOVING = "removing"


class TenantJob(Struct, frozen=True):
    tenant: int
    name: str
    stage: Stage
    done: int
    total: int
    silent_ms: int


def begin_job(connection: Connection, tenant_id: int, stage: Stage, total: int) -> None:
    connection.execute(delete(jobs).where(jobs.c.tenant == tenant_id))
    connection.execute(
        insert(jobs).values(tenant=tenant_id, stage=stage, total=total, touched_at=DatabaseNow())
    )


def advance_job(connection: Connection, tenant_id: int, stage: Stage, count: int) -> bool:
    """Adds progress and locks the job. Returns whether it is still at that stage."""
    this = update(jobs).where(jobs.c.tenant == tenant_id, jobs.c.stage == stage)
    advanced = this.values(done=jobs.c.done + count, touched_at=DatabaseNow())
    return connection.execute(advanced).rowcount > 0


def end_job(connection: Connection, tenant_id: int, stage: Stage) -> bool:
    this = delete(jobs).where(jobs.c.tenant == tenant_id, jobs.c.stage == stage)
    return connection.execute(this).rowcount > 0


def list_jobs(connection: Connection) -> list[TenantJob]:
    silence = (DatabaseNow() - jobs.c.touched_at).label("silent_ms")
    query = select(jobs, tenants.c.name, silence).join(tenants, tenants.c.id == jobs.c.tenant)
    return fetch_all(connection, TenantJob, query.order_by(jobs.c.tenant))


def stage_of(connection: Connection, tenant_id: int) -> Stage | None:
    stage = connection.scalar(select(jobs.c.stage).where(jobs.c.tenant == tenant_id))
    return Stage(stage) if stage else None
