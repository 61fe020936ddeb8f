"""The commands on a case that is set aside because it kills its engine. None of them loads it."""

from msgspec.structs import replace

from marina.core import commands
from marina.core.events import AnyEvent, CaseCancelled, IncidentResolved, ItemCancelled
from marina.core.items import Status
from marina.core.kernel import Outcome
from marina.core.kernel.interventions import checked_reason
from marina.core.kernel.snapshot import load_as_cancelled, parts_of_root, save_head
from marina.core.refusals import Cause, Refusal
from marina.core.step_context import StepContext
from marina.core.views import CaseState, Done
from marina.protocol.messages import Applied
from marina.runtime.background import now_ms
from marina.store import set_aside
from marina.store.cases import DAMAGED, SET_ASIDE, StoredCase
from marina.store.steps import undelivered_by_case
from marina_engine.cache import LiveCase
from marina_engine.context import EpochContext
from marina_engine.recording import QueuedCommand, Recorder


async def handle_command(
    context: EpochContext, recorder: Recorder, job: QueuedCommand, stored: StoredCase
) -> bool:
    """Answers a command on a set-aside case, or takes the case back and returns True."""
    call, write = job.call, context.database.write
    case = (call.tenant_id, call.number)
    match call.command:
        case commands.CancelCase(reason):
            await _cancel(context, recorder, job, stored, checked_reason(reason))
            return False
        case commands.SuspendCase():
            await write(set_aside.set_state, *case, CaseState.SUSPENDED.value)
        case commands.ResumeCase():
            await write(set_aside.set_state, *case, DAMAGED)
        # A repeat is that of the very retry that has killed the engine again.
        case commands.RetryIncident(serial) if serial == SET_ASIDE and not (
            call.repeated and case in context.marks.culprits
        ):
            if stored.state != DAMAGED:
                raise Refusal(Cause.CONFLICT, "The case is suspended. Resume it first.")
            context.marks.suspect(case)
            await write(set_aside.take_back, context.engine_id, *case)
            return True
        case _:
            raise Refusal(Cause.CONFLICT, f"Case {call.number} cannot be used. {set_aside.REASON}")
    job.answer(Applied(Done(), stored.place.specification_id))
    return False


async def _cancel(
    context: EpochContext, recorder: Recorder, job: QueuedCommand, stored: StoredCase, reason: str
) -> None:
    """Cancels in an ordinary step, made from the root net and indexes, so listeners are told."""
    call, read, now = job.call, context.tenant_database.read, now_ms()
    key, head, place = (call.tenant_id, call.number), stored.parts[0], stored.place
    known = await context.tenants.get(call.tenant_id, call.revision)
    specification = await context.models.get(call.tenant_id, place.specification_id)
    root = await read(set_aside.read_parts, *key, parts_of_root(head))
    case = load_as_cancelled({0: head} | root, now)
    sizes, items, incidents = await read(set_aside.read_indexes, *key)
    events: list[AnyEvent] = [
        *(ItemCancelled(replace(item, status=Status.CANCELLED_BY_CASE)) for item in items),
        *map(IncidentResolved, incidents),
        CaseCancelled(case.observer, reason),
    ]
    parts: dict[int, bytes | None] = {0: save_head(case), **dict.fromkeys(sizes)}
    outcome = Outcome(Done(), events, True, [(item, None) for item in items], parts)
    ids = (*key, call.local_id, place.specification_id)
    live = LiveCase(*ids, case, stored.sequence, 0, sizes | {0: len(head)})
    recorder.outbox.recall(live, await read(undelivered_by_case, *key))
    recorder.record(job, live, specification, known, outcome, StepContext(now))
