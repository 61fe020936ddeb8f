"""Handlers for jobs on many cases."""

import asyncio
from time import monotonic

from marina.core.refusals import Cause, Refusal
from marina.schemas.bulk import (
    Bulk,
    BulkJob,
    BulkOptions,
    CaseResult,
    JobRead,
    NewJob,
    OfJob,
    ResultSearch,
)
from marina.schemas.fields import NoArguments, Page
from marina_router.rest.calls import Call
from marina_router.rest.cases import case_filter
from marina_router.rest.routing import Routes
from marina_router.services.bulk import jobs
from marina_router.services.search import specification_ids

api = Routes("Bulk jobs")

_POLL_SECONDS = 0.1


@api.serves(Bulk.create)
async def create_bulk_job(call: Call, asked: NewJob) -> BulkJob:
    name, version = asked.search.specification, asked.search.version
    if name and not await specification_ids(call.tenant, name, version):
        # The job would report success, having done nothing.
        which = f"{name} version {version}" if version else name
        raise Refusal(Cause.INVALID, f"No specification {which} has been uploaded.")
    found = await jobs.all_found(call.tenant, await case_filter(call, asked.search))
    options = BulkOptions(**{name: getattr(asked, name) for name in BulkOptions.__struct_fields__})
    token = call.claim.request_id(0) if call.claim else ""
    row = await jobs.create_job(
        call.tenant, call.actor, asked.action, found, options, propose=asked.propose, token=token
    )
    return jobs.show_job(row)


@api.serves(Bulk.list)
async def list_bulk_jobs(call: Call, asked: NoArguments) -> Page[BulkJob]:
    page = await jobs.list_jobs(call.tenant, call.paging.cursor, call.paging.limit)
    return Page([jobs.show_job(row) for row in page.rows], page.cursor or None)


@api.serves(Bulk.get)
async def get_bulk_job(call: Call, asked: JobRead) -> BulkJob:
    until, stopping = monotonic() + asked.wait_seconds, call.tenant.router.stopping
    job = jobs.show_job(await jobs.find_job(call.tenant, asked.job))
    while job.is_active and monotonic() < until and not stopping.is_set():
        with call.waiting():
            await asyncio.sleep(_POLL_SECONDS)
        job = jobs.show_job(await jobs.find_job(call.tenant, asked.job))
    return job


@api.serves(Bulk.confirm)
async def confirm_bulk_job(call: Call, asked: OfJob) -> BulkJob:
    return jobs.show_job(await jobs.confirm_job(call.tenant, asked.job, call.actor))


@api.serves(Bulk.cancel)
async def cancel_bulk_job(call: Call, asked: OfJob) -> BulkJob:
    return jobs.show_job(await jobs.cancel_job(call.tenant, asked.job))


@api.serves(Bulk.results)
async def list_bulk_results(call: Call, asked: ResultSearch) -> Page[CaseResult]:
    job, paging = await jobs.find_job(call.tenant, asked.job), call.paging
    page = await jobs.list_results(call.tenant, job, asked.outcome, paging.cursor, paging.limit)
    shown = [CaseResult(str(one.number), one.outcome.value, one.message) for one in page.rows]
    return Page(shown, page.cursor or None)
