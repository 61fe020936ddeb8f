"""Runs bulk jobs in the background of a router, a batch of cases at a time.

Every command of a job has the job's token as its request id. A router that takes a job over may
find its next batch partly done, so it sends that one as a repeat, which engines answer with their
first replies.
"""

import asyncio
import contextlib
import logging
import secrets
from decimal import Decimal
from time import monotonic

import msgspec

from marina.core.caching import cached
from marina.core.items import Actor
from marina.core.refusals import Cause, Refusal
from marina.runtime.background import wait_for_event
from marina.schemas.bulk import BulkOptions
from marina.store import bulk_jobs
from marina.store.bulk_jobs import LEASE_MS, CaseResult, JobRow, JobState, Outcome
from marina.store.search import CaseRow, cases_with_places
from marina.store.steps import first_reply
from marina_router.routing.memory import Holds
from marina_router.routing.router import Router, Tenant
from marina_router.services import erasures
from marina_router.services.bulk.actions import ACTIONS, Target
from marina_router.services.cases import IdempotentRequest

BATCH = 100
_AT_ONCE = 16  # half of what a tenant may have under way among others, so its own calls pass
_POLL_SECONDS = 1.0
_EXPIRY_SECONDS = 300
_MESSAGE_LENGTH = 2000
_TRANSIENT = (Cause.UNAVAILABLE, Cause.RATE)
_decode_options = msgspec.json.Decoder(BulkOptions, float_hook=Decimal).decode
log = logging.getLogger(__name__)


def options_of(job: JobRow) -> BulkOptions:
    return _decode_options(job.options)


@cached
def _wake_event(router: Router) -> asyncio.Event:
    return asyncio.Event()


def wake_runner(router: Router) -> None:
    _wake_event(router).set()


async def run_jobs(router: Router) -> None:
    """Takes the jobs that no router runs, and deletes old ones."""
    wake, expired_at = _wake_event(router), monotonic()
    while True:
        await wait_for_event(wake, _POLL_SECONDS)
        wake.clear()
        with contextlib.suppress(Refusal):  # the database is away
            for tenant_id, job in await router.database.read(bulk_jobs.jobs_to_run):
                runner = JobRunner(router, tenant_id, job)
                if row := await runner.lease():
                    router.background.start(runner.run(row))
            if monotonic() - expired_at > _EXPIRY_SECONDS:
                more = await router.database.write(bulk_jobs.expire_jobs, 2000)
                expired_at = expired_at if more else monotonic()


class JobRunner:
    """One lease on one job."""

    def __init__(self, router: Router, tenant_id: int, job: int) -> None:
        self._router = router
        self._lease = (tenant_id, job, secrets.token_hex(8))
        self._leased_until = 0.0

    async def lease(self, milliseconds: int = LEASE_MS) -> JobRow | None:
        started, write = monotonic(), self._router.database.write_statement
        row = await write(bulk_jobs.lease_job, *self._lease, milliseconds)
        self._leased_until = started + milliseconds / 1000 if row else 0
        return row

    async def run(self, job: JobRow) -> None:
        renewing = asyncio.create_task(self._renew())
        try:
            await self._run_batches(job)
            wake_runner(self._router)  # for the tenant's next job
        except Refusal as refusal:  # it goes on when the lease has run out
            log.warning("bulk job %s/%s waits: %s", *self._lease[:2], refusal)
        except asyncio.CancelledError:
            renewing.cancel()
            with contextlib.suppress(Refusal):
                await self.lease(0)  # so that another router goes on at once
            raise
        finally:
            renewing.cancel()

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(LEASE_MS / 4000)
            with contextlib.suppress(Refusal):
                await self.lease()

    async def _run_batches(self, first: JobRow) -> None:
        job: JobRow | None = first
        repeated = True
        while job:
            tenant = await self._router.tenant(self._lease[0])
            pending = await tenant.read(bulk_jobs.list_results, job.id, [Outcome.PENDING], 0, BATCH)
            numbers = [one.number for one in pending]
            if job.state is JobState.CANCELLING and not repeated:
                numbers = []
            run_batch = self._erase if job.action == "erase" else self._change
            results = await run_batch(tenant, job, numbers, repeated)
            # A case without a result met an outage, and its command may have taken effect.
            repeated = len(results) < len(numbers)
            settled = {case: one for case, one in results.items() if one.outcome != Outcome.PENDING}
            # Not retried, since it adds to the counts. The next lease repeats the batch instead.
            job = await self._router.database.write(
                bulk_jobs.record_results, *self._lease, settled, not repeated
            )
            if repeated:
                await asyncio.sleep(_POLL_SECONDS)

    async def _erase(
        self, tenant: Tenant, job: JobRow, numbers: list[int], repeated: bool
    ) -> dict[int, CaseResult]:
        results, cancelling = {}, job.state is JobState.CANCELLING
        started = monotonic()
        erased = {} if cancelling else await erasures.erase_ended(tenant, numbers, job.actor)
        # Erasing holds SQLite's only writer, so other work gets as much time again.
        await asyncio.sleep(min(monotonic() - started, _POLL_SECONDS))
        for number in numbers:
            if number in erased or await erasures.erasure_of(tenant, number):
                results[number] = CaseResult(number, Outcome.DONE)
            elif cancelling:
                results[number] = CaseResult(number, Outcome.PENDING)
            else:
                results[number] = _failure(number, await erasures.why_not_erased(tenant, number))
        return results

    async def _change(
        self, tenant: Tenant, job: JobRow, numbers: list[int], repeated: bool
    ) -> dict[int, CaseResult]:
        rows: dict[int, CaseRow] = {}
        for row, place in await tenant.read(cases_with_places, numbers):
            rows[row.number], tenant.router.places[tenant.id, row.number] = row, place
        options, actor = options_of(job), Actor(job.actor, job.holder, overrides=True)
        once, waiting = IdempotentRequest(job.token, repeated), iter(numbers)
        results: dict[int, CaseResult] = {}

        async def change(number: int) -> CaseResult:
            if repeated and await tenant.read(first_reply, number, job.token) is not None:
                return CaseResult(number, Outcome.DONE)
            if job.state is JobState.CANCELLING:
                return CaseResult(number, Outcome.PENDING)
            if not (row := rows.get(number)):
                return CaseResult(number, Outcome.SKIPPED, "It has been erased.")
            if row.ended_at:
                return CaseResult(number, Outcome.SKIPPED, f"It is {row.state}.")
            return await ACTIONS[job.action](Target(tenant, row, options, actor, once))

        async def work() -> None:
            # After a freeze, the cases that are left belong to the router that has taken over.
            while monotonic() < self._leased_until and (number := next(waiting, 0)):
                try:
                    with contextlib.closing(Holds()):
                        results[number] = await change(number)
                except Refusal as refusal:
                    if refusal.cause not in _TRANSIENT:
                        results[number] = _failure(number, refusal)
                except Exception:
                    log.exception("bulk job %s/%s failed on case %s", tenant.id, job.id, number)
                    message = "Marina has failed. The operator's log has the cause."
                    results[number] = CaseResult(number, Outcome.FAILED, message)

        await asyncio.gather(*(work() for _ in range(_AT_ONCE)))
        return results


def _failure(number: int, refusal: Refusal) -> CaseResult:
    return CaseResult(number, Outcome.FAILED, refusal.message[:_MESSAGE_LENGTH].replace("\0", ""))
