"""Background jobs: erasure, imports, usage and retention. All are safe to run twice at once."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from sqlalchemy import Connection

from marina.core.refusals import Refusal
from marina.core.views import ENDED
from marina.runtime.background import now_ms, wait_for_event
from marina.store import erasure, overview
from marina.store.audit import AuditEntry, record_audit_entry
from marina.store.cases import DAMAGED
from marina.store.destinations import count_dropped_cases
from marina.store.fleet import ENGINE_LEASE_MS
from marina.store.jobs import Stage, end_job, list_jobs
from marina.store.tenants import revise
from marina.store.usage import add_up_usage
from marina_management.context import ManagementContext
from marina_management.services import transfers, views

ABANDONED_MS = 60_000  # an import that has been silent for this long has lost its process
DELIVERY_DAYS = 7  # for which a failing destination can keep a finished case from being deleted
_CASES_AT_ONCE = 100
_ROWS_AT_ONCE = 2000
_DAY_MS = 86_400_000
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
        repeat(300, lambda: apply_retention(management)),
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


async def apply_retention(management: ManagementContext) -> None:
    database = management.database
    failures = await database.read(lambda connection: list(views.reported_failures(connection)))
    for tenant_id, days in (await database.read(erasure.list_retentions)).items():
        # At least a day, for which a repeated call must still find its first reply.
        before = max(0, now_ms() - max(1, days) * _DAY_MS)
        # Marina's own destinations, such as a parent case, have ids below 0 and are never given up.
        failing = {
            one.destination_id
            for one in failures
            if one.tenant_id == tenant_id and one.destination_id > 0
        }
        limits = (before, _CASES_AT_ONCE, failing, now_ms() - DELIVERY_DAYS * _DAY_MS)
        for state in (*ENDED, DAMAGED):
            found: list[erasure.Key] = [()]
            while found := await database.read(
                erasure.expired_cases, tenant_id, state, found[-1], *limits
            ):
                await database.write(_delete_expired, tenant_id, [one[1] for one in found])


def _delete_expired(connection: Connection, tenant_id: int, numbers: list[int]) -> None:
    """Deletes cases, and tells the tenant and the operator of any events left undelivered."""
    if owing := erasure.count_undelivered(connection, tenant_id, numbers):
        revise(connection, tenant_id)
        tenant = overview.tenant_names(connection).get(tenant_id)
        for destination in overview.destination_rows(connection, set(owing)):
            name, count = destination.name, owing[destination.id]
            count_dropped_cases(connection, destination.id, count)
            log.warning("%s of %s never got the events of %s expired cases", name, tenant, count)
            details = {destination.kind: name, "cases": count}
            record_audit_entry(
                connection, AuditEntry("Marina", "events.drop", f"tenant/{tenant}", details)
            )
    erasure.delete_cases(connection, tenant_id, numbers)
