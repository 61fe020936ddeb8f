"""Starts one job for each executing automated item, and reports its result.

The kernel starts the items and orders their results. Nothing here needs to survive: after a crash
or a move, `resuming` finds the items again.
"""

import asyncio
import contextlib
import logging
from collections import defaultdict
from collections.abc import Coroutine, Mapping
from typing import Any

from marina.analysis.planning.priority import urgency
from marina.core.automation.codelets import (
    CODELET,
    COOPERATING,
    LONGEST_SECONDS,
    MEET,
    NATIVE,
    ON_ROUTERS,
    Settings,
    has_result,
    is_running,
)
from marina.core.commands import CodeletResult, ReadItems, Report
from marina.core.items import Item
from marina.core.kernel import Outcome
from marina.core.kernel.tables import tables_of
from marina.core.model import Gateway, Specification
from marina.core.refusals import Cause, Refusal
from marina.core.views import Items
from marina.protocol.messages import Applied, Refused
from marina.runtime import tracing
from marina.runtime.background import now_ms
from marina.store.cases import Address
from marina.store.tenants import TenantState
from marina_engine.automation.calls import CallResult, Workers
from marina_engine.automation.fair_share import FairShare
from marina_engine.automation.jobs import CodeletAttempt, measured_in, setup_of
from marina_engine.automation.library import BUILT_IN
from marina_engine.automation.on_routers import RouterCodelets
from marina_engine.automation.resuming import Resumer
from marina_engine.automation.waits import WAITS, wait_of
from marina_engine.cache import LiveCase
from marina_engine.epoch import Epoch, Extension
from marina_engine.pools import EVERY_NODE
from marina_engine.subscriptions import Subscriptions

_POOLS_SECONDS = 2.0
_RETRY_SECONDS = 0.25
_SHIPPED = WAITS | NATIVE | COOPERATING | ON_ROUTERS | BUILT_IN.keys()
log = logging.getLogger(__name__)


def automation(workers: Workers) -> Extension:
    async def extension(epoch: Epoch) -> None:
        await Dispatcher(epoch, workers).run()

    return extension


class _ForTenant:
    """Implements the kernel's `Automation` for one tenant."""

    def __init__(self, known: Subscriptions, workers: Workers) -> None:
        self.known, self._workers = known, workers

    def runs(self, gateway: Gateway) -> bool:
        is_held = self.known.tenant.settings.unsuspended_state is TenantState.HELD
        return not is_held and self.known.recipients.automates(gateway)

    @property
    def cores(self) -> int:
        return sum(self._workers.pools().get(EVERY_NODE, ())) or 1

    def seconds(self, spec: Specification, net: str) -> Mapping[str, float]:
        return measured_in(spec, net)


class Dispatcher:
    def __init__(self, epoch: Epoch, workers: Workers) -> None:
        self._epoch, self._context, self._workers = epoch, epoch.context, workers
        self._jobs: dict[tuple[int, int], CodeletAttempt] = {}  # by local id and serial
        self._tenants: dict[int, _ForTenant] = {}
        self._shares = FairShare(workers, epoch.context.background, self._ended, self._read_item)
        self._routers = RouterCodelets(epoch.context, self._read_item)
        self._knows_pools = asyncio.Event()

    async def run(self) -> None:
        self._epoch.cases.automation_for = self._automation_for
        self._epoch.recorder.observers.append(self._committed)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(Resumer(self._epoch, self._jobs, self._start_job).run())
                tasks.create_task(self._follow_pools())
        finally:
            self._shares.close()

    async def _follow_pools(self) -> None:
        while True:
            with contextlib.suppress(Exception):  # engines go on while Ray's head is away
                await self._workers.refresh()
                self._knows_pools.set()
                self._shares.schedule()
            await asyncio.sleep(_POOLS_SECONDS)

    def _automation_for(self, known: Subscriptions) -> _ForTenant:
        found = self._tenants.get(known.tenant.id)
        if found is None or found.known is not known:
            found = self._tenants[known.tenant.id] = _ForTenant(known, self._workers)
        return found

    def _committed(self, live: LiveCase, spec: Specification, outcome: Outcome) -> None:
        if not tables_of(spec).automated:
            return
        address = Address(live.tenant_id, live.number, live.local_id)
        for before, after in outcome.items:
            attempt = after.started_at if after and _needs_job(after) else 0
            job = before and self._jobs.get((live.local_id, before.serial))
            if job and job.item.started_at != attempt:
                self._forget(job)
            if after and attempt:
                self._start_job(address, live.specification_id, spec, after, live.case.trace)

    def _forget(self, job: CodeletAttempt) -> None:
        key = (job.address.local_id, job.item.serial)
        if self._jobs.get(key) is job:
            del self._jobs[key]
        job.drop()

    def _start_job(
        self, address: Address, model_id: int, spec: Specification, item: Item, trace: str
    ) -> None:
        known = self._context.tenants.cached(address.tenant_id)
        if known is None or not _needs_job(item) or (address.local_id, item.serial) in self._jobs:
            return
        if known.tenant.settings.restored:  # it was running when the original was copied
            return
        try:
            job = CodeletAttempt(address, model_id, item, setup_of(spec, item), known.tenant.name)
            job.zone, job.trace = known.tenant.settings.calendar.zone, trace
            self._jobs[address.local_id, item.serial] = job
            self._begin(job, spec, known)
            job.forget_large_data()
        except Exception as error:  # one item must not stop the engine
            if not isinstance(error, Refusal):
                case, of_trace = (address.tenant_id, address.number), tracing.log_fields(trace)
                log.exception("a codelet of case %s/%s failed", *case, extra=of_trace)
            failed = CodeletResult(item.id, item.started_at, failure=str(error) or repr(error))
            self._context.background.start(self._report(address, [failed]))

    def _begin(self, job: CodeletAttempt, spec: Specification, known: Subscriptions) -> None:
        codelet = job.setup.codelet
        if codelet not in _SHIPPED and codelet not in known.tenant.settings.codelets:
            raise Refusal(
                Cause.NOT_FOUND,
                f'There is no codelet "{codelet}" for this tenant. The operator can install and'
                f" allow it. Built in are {', '.join(sorted(_SHIPPED - {''}))}.",
            )
        if codelet in WAITS:
            self._watch(job, self._wait(job, *wait_of(job)))
        elif codelet in ON_ROUTERS:
            self._watch(job, self._on_router(job))
        elif codelet in COOPERATING:  # the outbox takes it from here
            settings = Settings(job.setup.gateway, job.item.data)
            if seconds := settings.number("timeout", 0, 0, LONGEST_SECONDS):
                self._watch(job, self._time_out(job, seconds))
        else:
            pool = job.setup.options.pool
            if pool != EVERY_NODE and pool not in known.tenant.settings.pools:
                raise Refusal(
                    Cause.NOT_FOUND,
                    f'There is no pool "{pool}" for this tenant. The operator can allow it.',
                )
            job.rank = urgency(spec, job.item.net, job.item.task)
            if self._knows_pools.is_set():
                self._shares.add(job)
            else:
                self._context.background.start(self._add_later(job))

    async def _read_item(self, job: CodeletAttempt) -> Item | None:
        while job.forgotten:
            answer = await self._epoch.cases.run(job.address, CODELET, ReadItems(job.item.id))
            if isinstance(answer, Applied) and isinstance(answer.reply, Items):
                return next(iter(answer.reply.items), None)
            if not isinstance(answer, Refused) or answer.cause is not Cause.UNAVAILABLE:
                return None
            await asyncio.sleep(_RETRY_SECONDS)
        return job.item

    async def _add_later(self, job: CodeletAttempt) -> None:
        await self._knows_pools.wait()
        self._shares.add(job)

    def _watch(self, job: CodeletAttempt, work: Coroutine[Any, Any, None]) -> None:
        async def watched() -> None:
            if job.dropped:
                return work.close()
            job.running = asyncio.current_task()
            await work

        self._context.background.start(watched())

    async def _wait(self, job: CodeletAttempt, milliseconds: int, output: str) -> None:
        await _until(job.item.started_at + milliseconds)
        self._ended([(job, CallResult(output, seconds=milliseconds / 1000))])

    async def _on_router(self, job: CodeletAttempt) -> None:
        if failure := await self._routers.run(job):
            self._ended([(job, CallResult(failure=failure))])

    async def _time_out(self, job: CodeletAttempt, seconds: float) -> None:
        await _until(job.item.started_at + round(seconds * 1000))
        if job.setup.codelet != MEET:
            return self._ended([(job, CallResult(failure=f"It did not end within {seconds:g} s."))])
        while await self._routers.run(job):  # only the database knows whether it has met
            await asyncio.sleep(_RETRY_SECONDS)

    def _ended(self, call_results: list[tuple[CodeletAttempt, CallResult]]) -> None:
        by_case = defaultdict(list)
        for job, call_result in call_results:
            item, setup, options = job.item, job.setup, job.setup.options
            result = CodeletResult(
                item.id, item.started_at, call_result.data, error=call_result.error
            )
            if call_result.failure:
                result.failure = f"The codelet {setup.codelet} failed. {call_result.failure}"
                result.retries = 0 if call_result.final else options.retries
                result.backoff = options.backoff
            else:
                setup.note(item.task, call_result.seconds)
                result.took = round(call_result.seconds * 1000)
            if not job.dropped:
                by_case[job.address].append(result)
        for address, results in by_case.items():
            self._context.background.start(self._report(address, results))

    def _is_suspended(self, tenant_id: int) -> bool:
        known = self._context.tenants.cached(tenant_id)
        return known is not None and known.tenant.state is TenantState.SUSPENDED

    async def _report(self, address: Address, results: list[CodeletResult]) -> None:
        while self._is_suspended(address.tenant_id):  # so its cases start no further codelets
            await asyncio.sleep(_RETRY_SECONDS)
        while True:
            answer = await self._epoch.cases.run(address, CODELET, Report(results))
            if not isinstance(answer, Refused):
                return
            if answer.cause is Cause.UNAVAILABLE:
                await asyncio.sleep(_RETRY_SECONDS)
            elif answer.cause is Cause.NOT_FOUND or results[0].failure == answer.message:
                return
            else:
                results = [CodeletResult(r.item, r.started_at, "", answer.message) for r in results]


def _needs_job(item: Item) -> bool:
    return is_running(item) and not has_result(item)


async def _until(moment: int) -> None:
    while (left := moment - now_ms()) > 0:
        await asyncio.sleep(min(left / 1000, 3600))
