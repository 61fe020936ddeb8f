"""Finds automated items that have no job: after a crash, a move, or a change to their tenant."""

import asyncio
import contextlib
from collections.abc import Callable

from marina.core.automation.codelets import CODELET
from marina.core.commands import Automate, ReadItems, Together
from marina.core.items import Item
from marina.core.model import Specification
from marina.core.refusals import Cause, Refusal
from marina.core.views import Items
from marina.protocol.messages import AnyMessage, Applied, Apply, Refused
from marina.store.automated_items import held_by, idle_tasks, specifications_in_use, with_idle_task
from marina.store.cases import Address
from marina.store.tenants import changes_since
from marina_engine.automation.jobs import CodeletAttempt
from marina_engine.epoch import Epoch

_POLL_SECONDS = 1.0
_AT_ONCE = 100

StartJob = Callable[[Address, int, Specification, Item, str], None]


class Resumer:
    def __init__(
        self, epoch: Epoch, jobs: dict[tuple[int, int], CodeletAttempt], start_job: StartJob
    ) -> None:
        self._epoch, self._context = epoch, epoch.context
        self._jobs, self._start_job = jobs, start_job
        self._resumed: set[int] = set()
        self._copies: set[int] = set()  # restored tenants, whose running items wait for a release
        self._moved = asyncio.Event()
        self._moved.set()
        epoch.arrival_hooks.append(self._moved.set)

    async def run(self) -> None:
        seen = 0
        while True:
            seen, changed = await self._context.database.read(changes_since, seen)
            if self._moved.is_set() or changed.keys() & self._copies:
                await self._context.tenants.refresh()
                self._moved.clear()
                await self._resume_held()
                await self._start_idle(None)
            elif changed:
                # Even a tenant that looks as before: it may have been held and released meanwhile.
                for tenant_id, revision in changed.items():
                    await self._context.tenants.get(tenant_id, revision)
                await self._start_idle(list(changed))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self._moved.wait()

    async def _resume_held(self) -> None:
        context, earlier = self._context, dict(self._jobs)
        here = await context.database.read(held_by, context.engine_id, CODELET.holder)
        tenants = [await context.tenants.get(one) for one in {case[0].tenant_id for case in here}]
        self._copies = {one.tenant.id for one in tenants if one.tenant.settings.restored}
        here = [case for case in here if case[0].tenant_id not in self._copies]
        staying = {address.local_id for address, _ in here}
        for key, job in earlier.items():
            if key[0] not in staying and self._jobs.get(key) is job:
                self._jobs.pop(key).drop()
        fresh = [case for case in here if case[0].local_id not in self._resumed]
        self._resumed = staying
        await self._resume_all(fresh)

    async def _start_idle(self, tenants: list[int] | None) -> None:
        owners = await self._context.database.read(specifications_in_use, tenants)
        for model_id in await self._context.models.mentioning("automated", owners):
            await self._start_idle_of(owners[model_id], model_id)

    async def _start_idle_of(self, tenant_id: int, model_id: int) -> None:
        context, read = self._context, self._context.database.read
        for net, task in await read(idle_tasks, context.engine_id, tenant_id, model_id):
            known = await context.tenants.get(tenant_id)
            if spec := await self._model(tenant_id, model_id):
                gateway = spec.gateways.get(spec.task(net, task).decomposition)
                if gateway and known.recipients.automates(gateway):
                    found = await read(with_idle_task, context.engine_id, tenant_id, model_id, task)
                    await self._resume_all(found)

    async def _model(self, tenant_id: int, model_id: int) -> Specification | None:
        """Loads a model, or returns None if it cannot be read, so that the others still resume."""
        try:
            return await self._context.models.get(tenant_id, model_id)
        except Refusal as refusal:
            if refusal.cause is Cause.UNAVAILABLE:
                raise
            return None

    async def _resume_all(self, cases: list[tuple[Address, int]]) -> None:
        for start in range(0, len(cases), _AT_ONCE):
            await asyncio.gather(*(self._resume(*case) for case in cases[start : start + _AT_ONCE]))

    async def _resume(self, address: Address, model_id: int) -> None:
        spec = await self._model(address.tenant_id, model_id)
        while spec and not await self._read_items(address, model_id, spec):
            await asyncio.sleep(_POLL_SECONDS)

    def _read_items(
        self, address: Address, model: int, spec: Specification
    ) -> asyncio.Future[bool]:
        settled: asyncio.Future[bool] = asyncio.get_running_loop().create_future()

        # Not after an await: by then a later step may have ended the items.
        def answered(answer: AnyMessage) -> None:
            if isinstance(answer, Applied) and isinstance(answer.reply, Items):
                for item in answer.reply.items:
                    self._start_job(address, model, spec, item, answer.trace)
            if not settled.done():
                again = isinstance(answer, Refused) and answer.cause is Cause.UNAVAILABLE
                settled.set_result(not again)

        command = Together([Automate(), ReadItems()])
        call = Apply(address.tenant_id, 0, address.number, address.local_id, CODELET, command)
        self._epoch.cases.submit(call, answered)
        return settled
