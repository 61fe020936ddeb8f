"""Runs commands on an engine's cases, one at a time per case.

Most commands find their case in memory and are done on the spot. One that has to wait, for the
database, the sandbox, its own length or room in its tenant's share, holds its case meanwhile
while other cases go on.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from time import monotonic
from typing import NoReturn

from cachetools import TTLCache

from marina.core.commands import AnyCommand, Migrate, Repair, StartItem
from marina.core.items import Actor
from marina.core.kernel import Case, Obstacle, Outcome, apply
from marina.core.model import Specification
from marina.core.refusals import Cause, Refusal, no_such_case
from marina.core.report_facts import Tally
from marina.core.step_context import Arguments, Automation, Result, StepContext
from marina.protocol.messages import AnyMessage, Applied, Apply, Refused
from marina.runtime import tracing
from marina.runtime.background import now_ms
from marina.runtime.memory import SMALL, Hold, initial_bytes, size_of
from marina.store.cases import LARGE_CASE_BYTES, Address
from marina.store.fair_share import current_tenant
from marina.store.steps import first_reply
from marina.store.tenants import TenantState
from marina.store.texts import TextWriter
from marina_engine.cache import CaseCache, LiveCase
from marina_engine.completion_checks import CompletionChecks, KnownCompletions, NeedsSearch
from marina_engine.context import EpochContext
from marina_engine.fair_queue import FairQueue
from marina_engine.loading import load
from marina_engine.memory import WRITE_BYTES
from marina_engine.recording import QueuedCommand, Recorder
from marina_engine.subscriptions import Subscriptions

_INLINE_SECONDS = 0.003
_LARGE_CASE_PAUSE_SECONDS = 0.002
_FATAL_LAUNCH = Refused(
    Cause.LIMIT, "An engine has ended twice while working on this case. Tell the operator."
)
_CHECKED = (Migrate, Repair)  # the kernel asks whether the case could then finish
log = logging.getLogger(__name__)


class _MustWait(BaseException):
    """Abandons a step, which is then done again where it can wait."""


def _must_wait(function: Callable[[*Arguments], Result], *args: *Arguments) -> NoReturn:
    raise _MustWait


class Cases:
    def __init__(self, context: EpochContext, cache: CaseCache, recorder: Recorder) -> None:
        self._context = context
        self._cache = cache
        self._recorder = recorder
        self._local_ids = iter(context.claim.local_ids)
        self._held: dict[int, deque[QueuedCommand]] = {}
        # An original that was delayed on a dying link can arrive after its repeat.
        self._repeated: TTLCache[str, bool] = TTLCache(100_000, ttl=300)
        self._any_repeated = False
        self._step_until = 0.0
        self._completion_checks = CompletionChecks(context.sandbox)
        self.commands = FairQueue(self._take)
        self.automation_for: Callable[[Subscriptions], Automation | None] = lambda known: None

    def submit(self, call: Apply, answer: Callable[[AnyMessage], None]) -> None:
        if call.specification_id:
            if call.repeated and (call.tenant_id, call.number) in self._context.marks.culprits:
                return answer(_FATAL_LAUNCH)
            call.local_id = next(self._local_ids)
        self.commands.add(call.tenant_id, QueuedCommand(call, answer))

    async def run(self, address: Address, actor: Actor, command: AnyCommand) -> AnyMessage:
        """Runs one of the engine's own commands. Returns `Applied`, `Refused` or `CaseNotHere`."""
        answered: asyncio.Future[AnyMessage] = asyncio.get_running_loop().create_future()
        call = Apply(address.tenant_id, 0, address.number, address.local_id, actor, command)
        self.submit(call, lambda answer: None if answered.done() else answered.set_result(answer))
        return await answered

    @contextmanager
    def holding(self, addresses: list[Address]) -> Iterator[list[Address]]:
        """Locks those of these cases that no command is using, and yields them."""
        free = [address for address in addresses if address.local_id not in self._held]
        self._held.update((address.local_id, deque()) for address in free)
        try:
            yield free
        finally:
            for address in free:
                self.commands.add_first(address.tenant_id, self._held.pop(address.local_id))

    def _take(self, job: QueuedCommand) -> None:
        call = job.call
        if (queue := self._held.get(call.local_id)) is not None:
            queue.append(job)
            return
        if self._any_repeated and call.request_id in self._repeated:
            call.repeated = True
        marks = self._context.marks
        is_suspect = marks.suspects and marks.is_suspect((call.tenant_id, call.number))
        if call.repeated or is_suspect or not self._run_inline(job):
            self._held[call.local_id] = deque()
            self._context.background.start(self._run_waiting(job))

    def _run_inline(self, job: QueuedCommand) -> bool:
        call, context = job.call, self._context
        live = self._in_memory(call)
        known = context.tenants.cached(call.tenant_id, call.revision)
        if live is None or known is None or known.tenant.state is TenantState.REMOVED:
            return False
        specification = context.models.unpacked(call.tenant_id, live.specification_id)
        if specification is None:
            return False
        if context.shares.writes[call.tenant_id].is_full():
            return False
        if context.storage.may_stop(known.tenant, call):
            return False
        self._step_until = monotonic() + _INLINE_SECONDS
        step_context = StepContext(
            now_ms(), _must_wait, self._pause, None, self.automation_for(known)
        )
        step_context.calendar = known.tenant.settings.calendar
        step_context.is_offered = known.recipients.is_offered
        if type(call.command) is Migrate:
            step_context.target = context.models.cached(
                call.tenant_id, call.command.specification_id
            )
            if step_context.target is None:
                return False
        if type(call.command) in _CHECKED:
            step_context.check_completion = KnownCompletions()
        context.marks.running(call.tenant_id, call.number)
        try:
            outcome = apply(specification, live.case, call.command, call.actor, step_context)
        except (_MustWait, NeedsSearch):
            return False
        except Exception as error:
            self._refuse(job, live, error)
        else:
            self._recorder.record(job, live, specification, known, outcome, step_context)
        finally:
            context.marks.idle()
        return True

    def _refuse(self, job: QueuedCommand, live: LiveCase, error: Exception) -> None:
        """Answers with a refusal. An `Obstacle` is first recorded as an incident."""
        call = job.call
        # A router fails the item that it could not lease, which keeps other workers off it too.
        leasing = type(call.command) is StartItem and call.command.until
        if not isinstance(error, Obstacle) or leasing:
            return self._recorder.refuse(job, live, _as_refusal(error, call, live.case.trace))
        refused = Refused.of(error)

        def answer(reported: AnyMessage) -> None:
            job.answer(refused if type(reported) is Applied else reported)

        place = (call.tenant_id, call.revision, call.number, call.local_id)
        report = QueuedCommand(Apply(*place, call.actor, error.report), answer)
        if call.local_id in self._held:
            self._held[call.local_id].appendleft(report)
        else:
            self._take(report)

    def _pause(self) -> None:
        if monotonic() > self._step_until:
            raise _MustWait

    def _in_memory(self, call: Apply) -> LiveCase | None:
        if call.specification_id:
            ids = (call.tenant_id, call.number, call.local_id, call.specification_id)
            case = Case()
            case.trace = call.trace
            return LiveCase(*ids, case, tally=Tally(call.number))
        live = self._cache.get(call.local_id)
        asked_for = live and live.tenant_id == call.tenant_id and live.number == call.number
        return live if asked_for else None

    async def _run_waiting(self, job: QueuedCommand) -> None:
        marks = self._context.marks
        is_suspect = marks.is_suspect((job.call.tenant_id, job.call.number))
        async with marks.suspects_lock if is_suspect else nullcontext():
            await self._run_until_committed(job, is_suspect)

    async def _run_until_committed(self, job: QueuedCommand, is_suspect: bool) -> None:
        call, marks, changed = job.call, self._context.marks, False
        case = (call.tenant_id, call.number)
        current_tenant.set(call.tenant_id)
        hold = Hold(self._context.shares.steps[call.tenant_id])
        try:
            changed = await self._step_waiting(job, hold)
        except Exception as error:
            job.answer(Refused.of(_as_refusal(error, call)))
        finally:
            self.commands.add_first(call.tenant_id, self._held.pop(call.local_id))
        if hold.size > SMALL:  # its rows are in memory until then
            with marks.large(case) if changed and hold.size > LARGE_CASE_BYTES else nullcontext():
                await self._context.committer.barrier(call.tenant_id)
        hold.close()
        if is_suspect and changed:
            marks.clear(case)

    async def _step_waiting(self, job: QueuedCommand, hold: Hold) -> bool:
        """Loads the case and runs the step. Returns whether the step has changed the case."""
        call, context = job.call, self._context
        if call.specification_id:  # both take round trips for a tenant's first case here
            context.models.prefetch(call.tenant_id, call.specification_id)
        known = await context.tenants.get(call.tenant_id, call.revision)
        if known.tenant.state is TenantState.REMOVED:
            raise no_such_case(call.number)
        if call.repeated and (answer := await self._first_answer(call)):
            job.answer(answer)
            return False
        live = self._in_memory(call) or await load(context, self._cache, self._recorder, job, hold)
        if live is None:
            return False
        specification = await context.models.get(call.tenant_id, live.specification_id)
        await hold.take(_step_bytes(call, live, specification) - hold.size)
        if hold.size > WRITE_BYTES:  # loading it has taken long, and so may the step
            await asyncio.sleep(_LARGE_CASE_PAUSE_SECONDS)
        room = partial(self._room_to_write, call.tenant_id)
        await room()  # even a small step may write much
        if context.storage.may_stop(known.tenant, call):
            await context.storage.refresh(call.tenant_id)
        try:
            no_loops = context.storage.check(known.tenant, call)
        except Refusal as refusal:
            self._refuse(job, live, refusal)
            return False
        target, completions = None, KnownCompletions()
        if type(call.command) is Migrate:
            target = await context.models.get(call.tenant_id, call.command.specification_id)

        def step(step_context: StepContext) -> tuple[Outcome, StepContext, TextWriter | None]:
            step_context.target, step_context.check_completion = target, completions
            step_context.calendar = known.tenant.settings.calendar
            step_context.is_offered = known.recipients.is_offered
            step_context.automation = self.automation_for(known)
            step_context.no_loops = no_loops
            with context.marks.running_in(step_context, call.tenant_id, call.number):
                outcome = apply(specification, live.case, call.command, call.actor, step_context)
                return outcome, step_context, _texts_if_large(live, outcome, step_context)

        while True:  # the case is held, so it cannot change between a search and its use
            try:
                done = await context.sandbox.step(step, now_ms(), call.tenant_id, room)
                break
            except NeedsSearch as needed:
                await self._completion_checks.search(call.tenant_id, needed, completions)
            except Exception as error:
                self._refuse(job, live, error)
                return False
        context.marks.running(call.tenant_id, call.number)
        try:
            self._recorder.record(job, live, specification, known, *done)
        finally:
            context.marks.idle()
        return done[0].changed

    async def _room_to_write(self, tenant_id: int) -> None:
        while self._context.shares.writes[tenant_id].is_full():
            await self._context.committer.barrier(tenant_id)

    async def _first_answer(self, call: Apply) -> Applied | None:
        if not call.request_id:
            return None
        self._repeated[call.request_id] = self._any_repeated = True
        await self._context.committer.barrier(call.tenant_id)
        found = await self._context.tenant_database.read(
            first_reply, call.tenant_id, call.number, call.request_id
        )
        return Applied(*found) if found else None


def _step_bytes(call: Apply, live: LiveCase, specification: Specification) -> int:
    """Estimates the bytes that a step works on. Its results are counted when they are known."""
    return size_of(call.command) + sum(live.part_sizes.values()) + initial_bytes(specification)


def _texts_if_large(
    live: LiveCase, outcome: Outcome, step_context: StepContext
) -> TextWriter | None:
    """Hashes a large step's texts while it can still pause, which recording it cannot."""
    if sum(map(len, filter(None, outcome.parts.values()))) <= WRITE_BYTES:
        return None
    texts = TextWriter(live.digests)
    for event in outcome.events:
        step_context.pause()
        texts.prepare(event)
    return texts


def _as_refusal(error: Exception, call: Apply, trace: str = "") -> Refusal:
    if isinstance(error, Refusal):
        return error
    command = type(call.command).__name__
    case, of_trace = (call.tenant_id, call.number), tracing.log_fields(trace)
    log.error("%s failed on case %s/%s", command, *case, exc_info=error, extra=of_trace)
    return Refusal(
        Cause.CONFLICT,
        f"Marina could not run {command} on case {call.number}, which is unchanged."
        " The operator's log has the cause.",
    )
