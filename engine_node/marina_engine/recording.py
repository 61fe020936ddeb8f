"""Commits a step, and only then lets anyone know of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from marina.core.commands import Migrate, Wake
from marina.core.events import CaseMigrated
from marina.core.history import HistoryEvent
from marina.core.kernel import Outcome, save_case
from marina.core.model import Specification
from marina.core.refusals import Cause, Refusal
from marina.core.step_context import StepContext
from marina.core.views import ENDED
from marina.protocol.messages import AnyMessage, Applied, Apply, KeyNotStored, NumberTaken, Refused
from marina.runtime.background import now_ms
from marina.runtime.memory import SMALL, Hold
from marina.store.cases import locate_case
from marina.store.commits import ADD_KEY, Write
from marina.store.database import DISK_FULL
from marina.store.idempotency import step_key_row
from marina.store.specifications import launch_refusal, move_refusal
from marina.store.steps import first_reply, step_rows
from marina.store.texts import TextWriter
from marina.store.unique_references import reference_refusal
from marina_engine.cache import CaseCache, LiveCase
from marina_engine.committer import PendingWrites
from marina_engine.context import EpochContext
from marina_engine.outbox import Outbox, Posting
from marina_engine.rows import case_row, migration_rows, outcome_rows, reference_rows
from marina_engine.subscriptions import Subscriptions

_TRY_AGAIN = Refused(Cause.UNAVAILABLE, "The engine is not sure of the case. Try again.")
_UNSTORABLE = Refused(
    Cause.INVALID, "The database cannot store this: a name or text is too long, or holds a NUL."
)
_DISK_FULL = Refused(Cause.UNAVAILABLE, DISK_FULL)
_FAILED_WAKE_MS = 60_000

# Called after the commit. The case itself may by then be further on.
Observer = Callable[[LiveCase, Specification, Outcome], None]


@dataclass(slots=True)
class QueuedCommand:
    call: Apply
    answer: Callable[[AnyMessage], None]


class Recorder:
    def __init__(self, context: EpochContext, cache: CaseCache, outbox: Outbox) -> None:
        self.context = context
        self.cache = cache
        self.outbox = outbox
        self.observers: list[Observer] = []
        self.alarm_set: Callable[[int], None] = lambda due: None
        self.index: Callable[[LiveCase, list[HistoryEvent], int], None] = lambda *step: None
        self.open_cases = 0

    def record(
        self,
        job: QueuedCommand,
        live: LiveCase,
        specification: Specification,
        subscriptions: Subscriptions,
        outcome: Outcome,
        step_context: StepContext,
        texts: TextWriter | None = None,
    ) -> None:
        call, now, version = job.call, step_context.now, live.specification_id
        new = bool(call.specification_id)
        answer = Applied(outcome.reply, version, live.local_id if new else 0, live.case.trace)
        if not outcome.changed:
            unchanged = KeyNotStored() if call.key else answer
            return self._answer_unchanged(job, live, unchanged, live.case.due)
        first, name, person = live.sequence + 1, call.actor.name, call.actor.person
        history_events = [
            HistoryEvent(n, now, name, one, person, version)
            for n, one in enumerate(outcome.events, first)
        ]
        models = {version: specification}
        moved: Sequence[Write] = ()
        if type(call.command) is Migrate and step_context.target:
            answer.specification_id = call.command.specification_id
            specification = models[answer.specification_id] = step_context.target
            moved = _change_version(live, answer.specification_id, history_events)
        live.sequence += len(history_events) or 1
        live.stored_due = _due_to_store(live, now)
        writes, growth = outcome_rows(live, specification, self.context.engine_id, outcome, new)
        key = (live.tenant_id, live.number, live.sequence)
        events, reply = outcome.events, outcome.reply
        history, size = step_rows(
            key, now, call.actor, call.request_id, events, reply, live.digests, texts
        )
        writes += history
        writes += moved
        if call.key:
            use = (call.key.digest, call.key.request_hash, call.key.request_id, live.number, now)
            writes.append((ADD_KEY, step_key_row(live.tenant_id, *use)))
        if live.case.reference and (new or moved or live.case.state in ENDED):
            writes += reference_rows(live, specification, bool(moved))
        postings = self.outbox.post(live, models, subscriptions, history_events, writes, new)
        step = _Step(self, job, live, answer, writes, specification, outcome, postings)
        step.growth, step.history = growth + size, history_events
        self._submit(step)

    def refuse(self, job: QueuedCommand, live: LiveCase, refusal: Refusal) -> None:
        self._answer_unchanged(job, live, Refused.of(refusal), now_ms() + _FAILED_WAKE_MS)

    def _answer_unchanged(
        self, job: QueuedCommand, live: LiveCase, answer: AnyMessage, due: int
    ) -> None:
        if type(job.call.command) is Wake and live.stored_due:
            live.stored_due = due
            row = case_row(live, self.context.engine_id, save_case(live.case)[0])
            self._submit(_Answer(self, job, live, answer, [row]))
        elif live.uncommitted:
            self._submit(_Answer(self, job, live, answer, ()))
        else:
            sure = self.context.holds_lease() and not live.stale
            job.answer(answer if sure else _TRY_AGAIN)

    def _submit(self, pending: "_Answer") -> None:
        pending.live.uncommitted += 1
        if not pending.live.stale:
            self.cache.keep(pending.live)
        self.context.committer.submit(pending)

    async def _reference_refusal(self, live: LiveCase) -> Refusal | None:
        context, reference = self.context, live.case.reference
        specification = await context.models.get(live.tenant_id, live.specification_id)
        case = (live.tenant_id, live.number)
        return await context.database.read(reference_refusal, *case, specification, reference)

    async def explain_rejected_move(
        self, job: QueuedCommand, live: LiveCase, target_id: int
    ) -> None:
        refusal: Refusal | None
        try:
            refusal = await self.context.database.read(move_refusal, job.call.tenant_id, target_id)
            refusal = refusal or await self._reference_refusal(live)
        except Refusal as outage:
            refusal = outage
        job.answer(Refused.of(refusal) if refusal else _TRY_AGAIN)

    async def explain_rejected_launch(self, job: QueuedCommand, live: LiveCase) -> None:
        call, read = job.call, self.context.database.read
        answer: AnyMessage
        try:
            if found := await read(first_reply, call.tenant_id, call.number, call.request_id):
                answer = Applied(*found)
            elif await read(locate_case, call.tenant_id, call.number):
                answer = NumberTaken()
            else:
                refusal = await read(launch_refusal, call.tenant_id, call.specification_id)
                refusal = refusal or await self._reference_refusal(live)
                # Otherwise there is room again by now.
                answer = Refused.of(refusal) if refusal else _TRY_AGAIN
        except Refusal as outage:
            answer = Refused.of(outage)
        job.answer(answer)


def _change_version(live: LiveCase, target_id: int, history: list[HistoryEvent]) -> list[Write]:
    """Gives the new version to the case, and to its events from the move on."""
    move = next(n for n, one in enumerate(history) if type(one.event) is CaseMigrated)
    history[move:] = [replace(one, specification_id=target_id) for one in history[move:]]
    previous_id, live.specification_id = live.specification_id, target_id
    return migration_rows(live, previous_id, history[move].sequence)


def _due_to_store(live: LiveCase, now: int) -> int:
    """Chooses the due time to store. It keeps an earlier one, which spares every index."""
    due, stored = live.case.due, live.stored_due
    if live.case.state in ENDED:
        return 0
    return stored if now < stored and (not due or stored <= due) else due


class _Answer(PendingWrites):
    """An answer that waits for the commit of the state that it saw."""

    __slots__ = ("answer", "job", "live", "recorder")

    def __init__(
        self,
        recorder: Recorder,
        job: QueuedCommand,
        live: LiveCase,
        answer: AnyMessage,
        writes: Sequence[Write],
    ) -> None:
        self.recorder, self.job, self.live = recorder, job, live
        self.answer, self.writes = answer, writes

    def by_tenant(self) -> dict[int, PendingWrites]:
        return {self.live.tenant_id: self}

    def is_void(self) -> bool:
        return self.live.stale

    def committed(self) -> None:
        live, recorder = self.live, self.recorder
        live.uncommitted -= 1
        if live.stored_due:
            recorder.alarm_set(live.stored_due)
        if not live.uncommitted and live.case.state in ENDED:
            recorder.cache.drop(live.local_id)
        # A commit that wrote has passed the fence itself.
        sure = self.writes or recorder.context.holds_lease()
        self.job.answer(self.answer if sure else _TRY_AGAIN)

    def found_disk_full(self) -> bool:
        self.rejected(False, _DISK_FULL if self.writes else _TRY_AGAIN)
        return False

    def rejected(self, conflict: bool, refusal: Refused = _UNSTORABLE) -> None:
        live, recorder = self.live, self.recorder
        if live.stale:
            return self.job.answer(_TRY_AGAIN)
        live.stale = True
        recorder.cache.drop(live.local_id)
        if conflict and self.job.call.key:
            self.job.answer(KeyNotStored())
        elif conflict and self.job.call.specification_id:
            recorder.context.background.start(recorder.explain_rejected_launch(self.job, live))
        elif conflict and type(command := self.job.call.command) is Migrate:
            explaining = recorder.explain_rejected_move(self.job, live, command.specification_id)
            recorder.context.background.start(explaining)
        else:
            self.job.answer(refusal)


class _Step(_Answer):
    __slots__ = (
        *("growth", "history", "hold", "opened", "outcome", "postings", "sequence"),
        "specification",
    )
    history: list[HistoryEvent]

    def __init__(
        self,
        recorder: Recorder,
        job: QueuedCommand,
        live: LiveCase,
        answer: AnyMessage,
        writes: Sequence[Write],
        specification: Specification,
        outcome: Outcome,
        postings: list[Posting],
    ) -> None:
        super().__init__(recorder, job, live, answer, writes)
        self.specification, self.outcome, self.postings = specification, outcome, postings
        self.opened = bool(job.call.specification_id) - (live.case.state in ENDED)
        self.growth = 0  # of what its tenant stores
        self.sequence = live.sequence
        self.hold = None
        if (size := sum(map(len, filter(None, outcome.parts.values())))) > SMALL:
            self.hold = Hold(recorder.context.shares.writes[live.tenant_id])
            self.hold.add(size)
            if self.hold.share.is_full():
                recorder.context.committer.isolate(live.tenant_id)

    def committed(self) -> None:
        if self.hold:
            self.hold.close()
        super().committed()
        self.recorder.open_cases += self.opened
        self.recorder.context.storage.count(self.live.tenant_id, self.growth)
        for queue, history_events in self.postings:
            queue.mailbox.committed(queue, history_events)
        for observer in self.recorder.observers:
            observer(self.live, self.specification, self.outcome)
        self.recorder.index(self.live, self.history, self.sequence)

    def rejected(self, conflict: bool, refusal: Refused = _UNSTORABLE) -> None:
        if self.hold:
            self.hold.close()
        super().rejected(conflict, refusal)
        for queue, _ in self.postings:
            queue.mailbox.rejected(queue)
