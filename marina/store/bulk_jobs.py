"""Jobs that do one thing to many cases, and each case's result.

A job's cases are fixed when it is made. A router runs it under a lease, a tenant's oldest job
first, and another router takes over when that lease runs out.
"""

from collections import Counter
from collections.abc import Mapping
from enum import StrEnum

from msgspec import Struct
from sqlalchemy import (
    ColumnElement,
    Connection,
    Index,
    and_,
    bindparam,
    delete,
    exists,
    func,
    insert,
    literal_column,
    or_,
    select,
    update,
)

from marina.store.child_cases import advisory_lock
from marina.store.schema import (
    DatabaseNow,
    fetch_all,
    key,
    number,
    partial_index,
    string,
    tenant_table,
)
from marina.store.tables import tenants
from marina.store.tenants import TenantState

LEASE_MS = 10_000
PROPOSAL_MS = 3_600_000  # after this, what a search has found is too old to act on
KEPT_MS = 30 * 86_400_000
_IS_ACTIVE = "state IN ('running', 'cancelling')"

bulk_jobs = _jobs = tenant_table(
    "bulk_jobs",
    key("id"),
    string("token"),  # the request id of its commands, and what a repeat of its creation finds
    string("action"),
    string("options"),  # as JSON. The search is not kept: it may hold a name that is then erased
    string("actor"),
    string("holder"),
    string("state"),
    number("total"),
    number("done"),
    number("skipped"),
    number("failed"),
    number("created_at"),
    number("ended_at"),
    string("runner"),
    number("leased_until"),
    Index("bulk_jobs_by_token", "tenant_id", "token"),
    Index("bulk_jobs_by_age", "created_at"),
    partial_index("bulk_jobs_active", "tenant_id", "id", where=_IS_ACTIVE),
)
bulk_results = _results = tenant_table(
    "bulk_results",
    key("number"),
    key("job"),
    string("outcome"),
    string("message"),
    Index("bulk_results_by_outcome", "tenant_id", "job", "outcome", "number"),
    info={"erased": {"message": ""}},
)


class JobState(StrEnum):
    PREPARING = "preparing"  # its cases are being stored, and nobody sees it yet
    PROPOSED = "proposed"
    RUNNING = "running"
    CANCELLING = "cancelling"  # until the cases that were under way have their results
    CANCELLED = "cancelled"
    FINISHED = "finished"


class Outcome(StrEnum):
    PENDING = "pending"
    DONE = "done"
    SKIPPED = "skipped"
    FAILED = "failed"


class JobRow(Struct, frozen=True):
    id: int
    token: str
    action: str
    options: str
    actor: str
    holder: str
    state: JobState
    total: int
    done: int
    skipped: int
    failed: int
    created_at: int
    ended_at: int


class CaseResult(Struct, frozen=True):
    number: int
    outcome: Outcome
    message: str = ""


_ACTIVE: ColumnElement[bool] = literal_column(_IS_ACTIVE)  # spelt as in the partial index
_UNLEASED = _jobs.c.leased_until < DatabaseNow()
_SHOWN = _jobs.c.state != JobState.PREPARING


def _this(tenant_id: int, job: int) -> ColumnElement[bool]:
    return and_(_jobs.c.tenant_id == tenant_id, _jobs.c.id == job)


def _first(connection: Connection, *where: ColumnElement[bool]) -> JobRow | None:
    query = select(_jobs).where(*where).order_by(_jobs.c.id).limit(1)
    return next(iter(fetch_all(connection, JobRow, query)), None)


def find_job(connection: Connection, tenant_id: int, job: int) -> JobRow | None:
    return _first(connection, _this(tenant_id, job), _SHOWN)


def job_with_token(connection: Connection, tenant_id: int, token: str) -> JobRow | None:
    return _first(connection, _jobs.c.tenant_id == tenant_id, _jobs.c.token == token, _SHOWN)


def list_jobs(connection: Connection, tenant_id: int, before: int, limit: int) -> list[JobRow]:
    """Lists a page of jobs, the newest first."""
    query = select(_jobs).where(_jobs.c.tenant_id == tenant_id, _SHOWN)
    if before:
        query = query.where(_jobs.c.id < before)
    return fetch_all(connection, JobRow, query.order_by(_jobs.c.id.desc()).limit(limit))


def count_waiting_cases(connection: Connection, tenant_id: int) -> int:
    """Counts the cases in the tenant's jobs that have not ended."""
    unfinished = (_jobs.c.tenant_id == tenant_id, _jobs.c.ended_at == 0)
    return int(connection.scalar(select(func.sum(_jobs.c.total)).where(*unfinished)) or 0)


def prepare_job(connection: Connection, tenant_id: int, /, **values: str | int) -> int:
    advisory_lock(connection, tenant_id, "bulk jobs")
    last = connection.scalar(select(func.max(_jobs.c.id)).where(_jobs.c.tenant_id == tenant_id))
    job: int = (last or 0) + 1
    row = {"tenant_id": tenant_id, "id": job, "state": JobState.PREPARING, **values}
    connection.execute(insert(_jobs).values(created_at=DatabaseNow(), **row))
    return job


def add_cases(connection: Connection, tenant_id: int, job: int, numbers: list[int]) -> None:
    row = {"tenant_id": tenant_id, "job": job, "outcome": Outcome.PENDING.value}
    connection.execute(insert(_results), [row | {"number": case} for case in numbers])


def publish_job(
    connection: Connection, tenant_id: int, job: int, token: str, state: JobState
) -> JobRow:
    """Makes a prepared job visible, or returns the one that a repeat has published first."""
    advisory_lock(connection, tenant_id, "bulk jobs")
    if not job_with_token(connection, tenant_id, token):
        ended_at = DatabaseNow() if state is JobState.FINISHED else 0
        this = update(_jobs).where(_this(tenant_id, job))
        connection.execute(this.values(state=state, ended_at=ended_at))
    published = job_with_token(connection, tenant_id, token)
    assert published
    return published


def confirm_job(connection: Connection, tenant_id: int, job: int, actor: str, holder: str) -> None:
    """Starts a proposed job, in the name of whoever confirms it."""
    proposed = (_jobs.c.state == JobState.PROPOSED, ~_is_older(PROPOSAL_MS))
    this = update(_jobs).where(_this(tenant_id, job), *proposed)
    connection.execute(this.values(state=JobState.RUNNING, actor=actor, holder=holder))


def cancel_job(connection: Connection, tenant_id: int, job: int) -> None:
    this = update(_jobs).where(_this(tenant_id, job))
    unstarted = this.where(_jobs.c.state.in_((JobState.PROPOSED, JobState.RUNNING)))
    unstarted = unstarted.where(_jobs.c.runner == "")
    connection.execute(unstarted.values(state=JobState.CANCELLED, ended_at=DatabaseNow()))
    running = this.where(_jobs.c.state == JobState.RUNNING)
    connection.execute(running.values(state=JobState.CANCELLING))


def jobs_to_run(connection: Connection) -> list[tuple[int, int]]:
    """Lists the tenant and id of each tenant's oldest active job, if no router runs any."""
    paused = tenants.c.state.in_((TenantState.SUSPENDED, TenantState.REMOVED))
    query = select(_jobs.c.tenant_id, func.min(_jobs.c.id)).where(_ACTIVE)
    query = query.where(_jobs.c.tenant_id.not_in(select(tenants.c.id).where(paused)))
    query = query.group_by(_jobs.c.tenant_id).having(func.max(_jobs.c.leased_until) < DatabaseNow())
    return [(tenant_id, job) for tenant_id, job in connection.execute(query)]


def lease_job(
    connection: Connection, tenant_id: int, job: int, runner: str, milliseconds: int = LEASE_MS
) -> JobRow | None:
    """Takes or renews the lease. Returns None if the job has ended, or has another runner."""
    free = or_(_UNLEASED, _jobs.c.runner == runner)
    this = update(_jobs).where(_this(tenant_id, job), _ACTIVE, free)
    leased = this.values(runner=runner, leased_until=DatabaseNow() + milliseconds)
    return next(iter(fetch_all(connection, JobRow, leased.returning(_jobs))), None)


def list_results(
    connection: Connection,
    tenant_id: int,
    job: int,
    outcomes: list[Outcome],
    after: int,
    limit: int,
) -> list[CaseResult]:
    """Lists a page of results by case number."""
    query = select(_results).where(_results.c.tenant_id == tenant_id, _results.c.job == job)
    query = query.where(_results.c.number > after).order_by(_results.c.number).limit(limit)
    found = [
        result
        for outcome in outcomes  # each is one range of the index
        for result in fetch_all(connection, CaseResult, query.where(_results.c.outcome == outcome))
    ]
    # One that has got its result between two of those reads is listed once.
    by_case = {one.number: one for one in found}
    return [by_case[case] for case in sorted(by_case)[:limit]]


def record_results(
    connection: Connection,
    tenant_id: int,
    job: int,
    runner: str,
    results: Mapping[int, CaseResult],
    is_complete: bool,
) -> JobRow | None:
    """Stores results and renews the lease. Returns None if the runner is to stop.

    `is_complete` says that no case is left of which it is unknown whether the job has changed it.
    """
    if not (row := lease_job(connection, tenant_id, job, runner)):
        return None
    if results:
        theirs = (_results.c.tenant_id == tenant_id, _results.c.job == job)
        connection.execute(
            update(_results).where(*theirs, _results.c.number == bindparam("case")),
            [
                {"case": case, "outcome": one.outcome.value, "message": one.message}
                for case, one in results.items()
            ],
        )
    counts = Counter(one.outcome.value for one in results.values())
    totals = {name: getattr(row, name) + counts[name] for name in ("done", "skipped", "failed")}
    this = update(_jobs).where(_this(tenant_id, job)).values(totals)
    if sum(totals.values()) == row.total:
        this = this.values(state=JobState.FINISHED, ended_at=DatabaseNow())
    elif row.state is JobState.CANCELLING and is_complete:
        this = this.values(state=JobState.CANCELLED, ended_at=DatabaseNow())
    (row,) = fetch_all(connection, JobRow, this.returning(_jobs))
    return None if row.ended_at else row


def _is_older(milliseconds: int) -> ColumnElement[bool]:
    return _jobs.c.created_at < select(DatabaseNow() - milliseconds).scalar_subquery()


def expire_jobs(connection: Connection, limit: int) -> bool:
    """Cancels old proposals, and deletes part of an old job. Returns whether there may be more."""
    stale = update(_jobs).where(_is_older(PROPOSAL_MS), _jobs.c.ended_at == 0, ~_ACTIVE)
    connection.execute(stale.where(_SHOWN).values(state=JobState.CANCELLED, ended_at=DatabaseNow()))
    connection.execute(stale.values(ended_at=DatabaseNow()))
    later = _jobs.alias()
    # A tenant's last job stays, so that its id is not given out again.
    has_later = exists().where(later.c.tenant_id == _jobs.c.tenant_id, later.c.id > _jobs.c.id)
    old = (_is_older(KEPT_MS), _jobs.c.ended_at.between(1, DatabaseNow() - KEPT_MS), has_later)
    if not (found := connection.execute(select(*_jobs.primary_key).where(*old).limit(1)).first()):
        return False
    theirs = (_results.c.tenant_id == found.tenant_id, _results.c.job == found.id)
    some = list(connection.scalars(select(_results.c.number).where(*theirs).limit(limit)))
    connection.execute(delete(_results).where(*theirs, _results.c.number.in_(some)))
    if not some:
        connection.execute(delete(_jobs).where(_this(found.tenant_id, found.id)))
    return True
