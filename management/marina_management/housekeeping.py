"""Background jobs: erasure, imports, usage and retention. All are safe to run twice at once."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from marina.core.refusals import Refusal
from marina.runtime.background import wait_for_event
from marina.store import erasure
from marina.store.fleet import ENGINE_LEASE_MS
from marina.store.fleet_events import delete_old_fleet_events
from marina.store.jobs import Stage, end_job, list_jobs
from marina.store.usage import add_up_usage
from marina_management.audit_retention import trim_audit_logs
from marina_management.context import ManagementContext
from marina_management.retention import apply_retention
from marina_management.services import transfers

ABANDONED_MS = 60_000  # an import that has been silent for this long has lost its process
_CASES_AT_ONCE = 100
_ROWS_AT_ONCE = 2000
log = logging.getLogger(__name__)


async def repeat(
    seconds: float, job: Callable[[], Awaitable[object]], sooner: asyncio.Event | None = None
) -> None:
    sooner = sooner or asyncio.Event()
    while True:
        sooner.clear()
        try:
            await job()
        except Refusal as refusal:
            log.warning("housekeeping waits: %s", refusal)
        except Exception:
            log.exception("housekeeping failed")
        await wait_for_event(sooner, seconds)


async def run_housekeeping(management: ManagementContext) -> None:
    await asyncio.gather(
        repeat(10, lambda: resume_jobs(management), management.job_added),
        repeat(10, lambda: management.database.write(add_up_usage)),
        repeat(300, lambda: management.database.write(delete_old_fleet_events)),
        repeat(300, lambda: apply_retention(management)),
        repeat(600, lambda: trim_audit_logs(management.database)),
    )


async def resume_jobs(management: ManagementContext) -> None:
    await management.database.write(erasure.resume_late_writes)
    for job in await management.database.read(list_jobs):
        if job.stage is Stage.REMOVING:
            await _erase(management, job.tenant)
        elif job.silent_ms > ABANDONED_MS:
            finish = transfers.place if job.stage is Stage.PLACING else transfers.abandon
            await finish(management, job.tenant)


async def _erase(management: ManagementContext, tenant_id: int) -> None:
    write = management.database.write
    # Within a lease, every router and engine has heard of the removal or has stopped serving.
    await asyncio.sleep(ENGINE_LEASE_MS / 1000)
    number = 0
    while number := await write(erasure.erase_cases, tenant_id, number, _CASES_AT_ONCE):
        pass
    for table in erasure.erasable_tables():
        key: erasure.Key = ()
        while key := await write(erasure.erase_rows, table, tenant_id, key, _ROWS_AT_ONCE):
            pass
    await write(erasure.recount_engines)
    await write(end_job, tenant_id, Stage.REMOVING)
