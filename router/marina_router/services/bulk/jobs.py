"""Makes, confirms, cancels and shows bulk jobs."""

import secrets
from collections.abc import Iterable
from decimal import Decimal

import msgspec
from msgspec.structs import replace

from marina.core.items import Actor
from marina.core.kernel.version_matching import check_names
from marina.core.refusals import Cause, Refusal, invalid_input
from marina.core.times import as_datetime, as_datetime_or_none
from marina.runtime.retry import with_retries
from marina.schemas.bulk import DESTRUCTIVE, OPTIONS_OF, BulkJob, BulkOptions
from marina.store import bulk_jobs
from marina.store.bulk_jobs import CaseResult, JobRow, JobState, Outcome
from marina.store.search import CaseFilter, CaseRow
from marina.web.json_encoding import encode
from marina_router.routing.router import Tenant
from marina_router.services import audit
from marina_router.services.bulk.actions import person_called
from marina_router.services.bulk.runner import options_of, wake_runner
from marina_router.services.cases import HIGHEST_NUMBER
from marina_router.services.search import PAGE_SIZE, Page, find_cases, page_of, position_of
from marina_router.services.specifications import loaded, record_of

MOST_CASES = 100_000
_MOST_WAITING = 10 * MOST_CASES
_MOST_OPTION_BYTES = 1024 * 1024
_ROWS_AT_ONCE = 1000


async def all_found(tenant: Tenant, wanted: CaseFilter) -> list[CaseRow]:
    """Gives all the cases that a search finds, if one job can take them."""
    found: list[CaseRow] = []
    cursor = ""
    async with tenant.traffic.lists:
        while True:
            page = await find_cases(tenant, wanted, cursor, _ROWS_AT_ONCE)
            found += page.rows
            if len(found) > MOST_CASES:
                message = f"A job takes {MOST_CASES:,} cases at most. Narrow the search."
                raise Refusal(Cause.LIMIT, message)
            if not (cursor := page.cursor):
                return found


async def _checked(
    tenant: Tenant, action: str, options: BulkOptions, specifications: set[int]
) -> BulkOptions:
    """Refuses options that would fail for every case. Fixes the version to move to."""
    for name in BulkOptions.__struct_fields__:
        if getattr(options, name) and name not in OPTIONS_OF[action]:
            raise invalid_input(f"A job to {action} cases takes no {name}.", name)
    if action == "repair" and not (options.cancel or options.enable or options.back_to):
        raise Refusal(Cause.INVALID, "Name a task to cancel, to enable or to go back to.")
    if action == "reassign":
        if not options.from_person:
            raise invalid_input("Name the person whose work is to be reassigned.", "from_person")
        for name in filter(None, (options.from_person, options.to_person)):
            await person_called(tenant, name)
    if action == "migrate" and specifications:
        keys = {(await record_of(tenant, one)).key for one in specifications}
        if len(keys) > 1:
            message = f"The search finds cases of {len(keys)} specifications. Limit it to one."
            raise Refusal(Cause.INVALID, message)
        target = loaded(tenant, keys.pop(), options.version)
        await _check_mapping(tenant, specifications - {target.id}, target.id, options)
        return replace(options, version=target.version)
    return options


async def _check_mapping(
    tenant: Tenant, sources: set[int], target_id: int, options: BulkOptions
) -> None:
    """Refuses a mapping that fits none of the versions that the cases are on."""
    target, refusals = await tenant.model(target_id), []
    for source in sorted(sources):
        model = await tenant.model(source)
        try:
            return check_names(model, target, options.tasks, options.variables)
        except Refusal as refusal:
            refusals.append(refusal)
    if refusals:
        raise refusals[-1]


async def create_job(
    tenant: Tenant,
    actor: Actor,
    action: str,
    found: Iterable[CaseRow],
    options: BulkOptions,
    *,
    propose: bool = False,
    token: str = "",
) -> JobRow:
    """Makes a job, once for each `token`. A destructive one waits for `confirm_job`."""
    if token and (earlier := await tenant.read(bulk_jobs.job_with_token, token)):
        return earlier
    cases = {row.number: row.specification_id for row in found}
    options = await _checked(tenant, action, options, set(cases.values()))
    if len(encoded := encode(options)) > _MOST_OPTION_BYTES:
        raise Refusal(Cause.LIMIT, f"A job's options may be {_MOST_OPTION_BYTES >> 20} MB at most.")
    if await tenant.read(bulk_jobs.count_waiting_cases) + len(cases) > _MOST_WAITING:
        message = f"Unfinished jobs may have {_MOST_WAITING:,} cases in all. Wait, or cancel one."
        raise Refusal(Cause.QUOTA, message)
    write, token, numbers = tenant.router.database.write, token or secrets.token_hex(12), [*cases]
    job = await write(
        bulk_jobs.prepare_job,
        tenant.id,
        token=token,
        action=action,
        options=encoded.decode(),
        actor=actor.name,
        holder=actor.holder,
        total=len(numbers),
    )
    for start in range(0, len(numbers), _ROWS_AT_ONCE):
        await write(bulk_jobs.add_cases, tenant.id, job, numbers[start : start + _ROWS_AT_ONCE])
    asks_first = propose or (action in DESTRUCTIVE and not options.dry_run)
    state = JobState.PROPOSED if asks_first else JobState.RUNNING
    published = (tenant.id, job, token, state if numbers else JobState.FINISHED)
    about = {"does": action, "cases": len(numbers), "dry_run": options.dry_run}
    async with audit.recording(
        tenant, audit.Kind.CORRECTION, "job.create", f"job/{job}", 0, **about
    ):
        row = await with_retries(lambda: write(bulk_jobs.publish_job, *published))
    wake_runner(tenant.router)
    return row


def job_number(job_id: str) -> int:
    if job_id.isascii() and job_id.isdigit() and len(job_id) <= len(str(HIGHEST_NUMBER)):
        return int(job_id)
    raise Refusal(Cause.NOT_FOUND, f"There is no job {job_id}.")


async def find_job(tenant: Tenant, job_id: str) -> JobRow:
    if row := await tenant.read(bulk_jobs.find_job, job_number(job_id)):
        return row
    raise Refusal(Cause.NOT_FOUND, f"There is no job {job_id}.")


async def confirm_job(tenant: Tenant, job_id: str, actor: Actor) -> JobRow:
    confirmation = (tenant.id, job_number(job_id), actor.name, actor.holder)
    async with audit.recording(tenant, audit.Kind.CORRECTION, "job.confirm", f"job/{job_id}"):
        await with_retries(
            lambda: tenant.router.database.write(bulk_jobs.confirm_job, *confirmation)
        )
        wake_runner(tenant.router)
        row = await find_job(tenant, job_id)
        if row.state not in (JobState.RUNNING, JobState.FINISHED):
            message = f"Job {job_id} was cancelled, or not confirmed within an hour. Make it again."
            raise Refusal(Cause.CONFLICT, message)
    return row


async def cancel_job(tenant: Tenant, job_id: str) -> JobRow:
    """Stops a job. What it has done stays done."""
    job = job_number(job_id)
    async with audit.recording(tenant, audit.Kind.CORRECTION, "job.cancel", f"job/{job}"):
        await with_retries(
            lambda: tenant.router.database.write(bulk_jobs.cancel_job, tenant.id, job)
        )
        return await find_job(tenant, job_id)


async def list_jobs(tenant: Tenant, cursor: str = "", limit: int = PAGE_SIZE) -> Page[JobRow]:
    before, _ = position_of(cursor) or (0, 0)
    rows = await tenant.read(bulk_jobs.list_jobs, before, limit + 1)
    return page_of(rows, limit, lambda row: (row.id, 0))


async def list_results(
    tenant: Tenant, job: JobRow, outcome: str = "", cursor: str = "", limit: int = PAGE_SIZE
) -> Page[CaseResult]:
    after, _ = position_of(cursor) or (0, 0)
    outcomes = [one for one in Outcome if outcome in ("", one)]
    rows = await tenant.read(bulk_jobs.list_results, job.id, outcomes, after, limit + 1)
    return page_of(rows, limit, lambda row: (row.number, 0))


def show_job(row: JobRow) -> BulkJob:
    return BulkJob(
        id=str(row.id),
        action=row.action,
        options=msgspec.to_builtins(options_of(row), builtin_types=(Decimal,)),
        state=row.state.value,
        total=row.total,
        done=row.done,
        skipped=row.skipped,
        failed=row.failed,
        actor=row.actor,
        created_at=as_datetime(row.created_at),
        ended_at=as_datetime_or_none(row.ended_at),
    )
