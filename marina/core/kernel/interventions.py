"""What a migration and a repair share: the check that the case can finish, and the dry run."""

from collections.abc import Callable

from msgspec.structs import replace

from marina.core.completion import CERTAIN, CaseMarking, Completion, NetMarking, Subnets
from marina.core.events import ItemCancelled, ItemEnabled
from marina.core.items import Status
from marina.core.kernel import deadlines, mappings
from marina.core.kernel.case import AlarmKind, Firing, NetInstance, by_serial
from marina.core.kernel.reads import case_view
from marina.core.kernel.settle import settle
from marina.core.kernel.step import Step
from marina.core.model import Specification
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseChange, CaseState

_REASON_LENGTH = 2000
_LISTED = 100  # items in a reply, which is stored with its step
_FORCE = "To go ahead all the same, use force."


def checked_reason(reason: str) -> str:
    if len(reason) > _REASON_LENGTH:
        raise Refusal(Cause.INVALID, f"A reason is at most {_REASON_LENGTH:,} characters.")
    return reason.strip()


def intervene(
    step: Step,
    change: Callable[[], list[str]],
    *,
    what: str,
    dry_run: bool,
    force: bool,
    may_stay_stuck: bool,
) -> CaseChange:
    """Make a change, which gives its warnings, and keep it only if the case can still finish.

    A dry run undoes it, and replies with a refusal's reason where a real one would raise it.
    """
    mark, spec, tables = step.mark(), step.spec, step.tables
    reply = CaseChange(step.case.state)
    try:
        if step.case.holds:
            raise Refusal(
                Cause.CONFLICT,
                "part of it is checked out for offline work. Wait until that is back, or end the"
                " check-out.",
            )
        before = marking_of(step)
        warnings = change()
        reply = _summary(step, mark[1], with_nets=dry_run)
        marking = marking_of(step)
        after = _completion(step, step.spec, marking)
        reply.can_finish, reply.can_get_stuck = after.can_finish, after.can_get_stuck
        if after[:2] != CERTAIN[:2]:
            if after.can_finish is False and not may_stay_stuck:
                raise _unable_to_finish(after)
            unchanged = marking == before and _control_flow(spec) == _control_flow(step.spec)
            warnings.append(_compare(_completion(step, spec, before), after, force or unchanged))
        if after.leaves_work:
            warnings.append("The case can reach its end while other work is open, which ends too.")
        reply.warnings = warnings
    except Refusal as refusal:
        if refusal.cause is Cause.UNAVAILABLE:
            raise
        reply.refusal = f"Cannot {what}: {refusal.message}"
        reply.needs_values = [fault.field for fault in refusal.faults if fault.field]
        if not dry_run:
            raise Refusal(refusal.cause, reply.refusal, refusal.faults) from None
    if dry_run:
        step.undo(mark)
        step.spec, step.tables, step.rescan_automated = spec, tables, False
    return reply


def settle_after_change(step: Step) -> None:
    """Settle the case after its tokens have changed. A suspended one stays suspended."""
    state = step.case.state
    if state is CaseState.SCHEDULED:
        return
    step.disarm("", AlarmKind.DEADLOCK)
    step.set_case(state=CaseState.RUNNING, unattended=None)
    step.rescan_automated = True
    settle(step)
    if state is CaseState.SUSPENDED and step.case.state is CaseState.RUNNING:
        step.set_case(state=state)
    deadlines.follow_suspension(step)


def _summary(step: Step, first_event: int, with_nets: bool) -> CaseChange:
    reply = CaseChange(step.case.state)
    for event in step.events[first_event:]:
        if type(event) is ItemEnabled and not event.again:
            reply.enabled.append(event.item.id)
        elif type(event) is ItemCancelled and event.item.status is not Status.PARENT:
            reply.cancelled.append(event.item.id)
    del reply.enabled[_LISTED:], reply.cancelled[_LISTED:]
    if with_nets:
        view = case_view(step, detail=True)
        reply.nets = [replace(net, data="", results={}) for net in view.nets]
        reply.items = [replace(item, data=None, draft=None) for item in view.items]
    return reply


def _completion(step: Step, spec: Specification, marking: CaseMarking) -> Completion:
    if not marking:  # it has ended
        return CERTAIN
    check = step.context.check_completion
    if check is None:
        raise Refusal(Cause.CONFLICT, "only a server can check that it could still finish.")
    return check(spec, marking)


def _control_flow(spec: Specification) -> dict[tuple[str, str], object]:
    """The part of a specification that the completion check depends on.

    If that is the same in two versions, moving between them cannot make a case stuck.
    """
    return {
        (net.id, task.id): (
            (task.join, task.inputs, task.split, [flow.condition for flow in task.flows]),
            (task.cancels_tasks, task.cancels_conditions),
            task.decomposition not in spec.gateways and (task.decomposition, bool(task.timer)),
        )
        for net in spec.nets.values()
        for task in net.tasks.values()
    }


def _at(completion: Completion) -> str:
    return f" at {completion.stuck_at}" if completion.stuck_at else ""


def _unable_to_finish(after: Completion) -> Refusal:
    return Refusal(Cause.CONFLICT, f"it could never finish. It would get stuck{_at(after)}.")


def _compare(before: Completion, after: Completion, force: bool) -> str:
    """Refuses a change that makes the case less able to finish, or returns a warning for it."""
    hopeless = before.can_finish is False
    if after.can_finish is False:
        if not hopeless:
            raise _unable_to_finish(after)
        return f"The case could not finish before, and still cannot. It gets stuck{_at(after)}."
    if after.can_finish is None:
        doubt = "undecided whether it could finish: there are too many states to search."
        if not (force or hopeless):
            raise Refusal(Cause.CONFLICT, f"it is {doubt} {_FORCE}")
        return f"It is {doubt}"
    if after.can_get_stuck is None:
        return "The case can finish. It is undecided whether some choices would get it stuck."
    if not (force or before.can_get_stuck):
        raise Refusal(Cause.CONFLICT, f"some choices would then get it stuck{_at(after)}. {_FORCE}")
    return f"The case can finish, but some choices would get it stuck{_at(after)}."


def marking_of(step: Step) -> CaseMarking:
    """The marking of the whole case, without its data and history, for the completion check."""
    markings: dict[NetMarking, int] = {}
    positions: dict[int, int] = {}  # by the net instance's serial
    for run in sorted(step.case.runs.values(), key=by_serial, reverse=True):
        step.tick()
        beside = step.tables[run.net].side_branches  # nothing depends on them
        busy = {task: firing for task, firing in run.busy.items() if task not in beside}
        tokens = {name: count for name, count in run.tokens.items() if name not in beside}
        subnets = []
        for task, firing in sorted(busy.items()):
            if instances := sorted(positions[one] for one in firing.members if one in positions):
                needed = min(len(instances), _needed(step, run, firing))
                subnets.append(Subnets(task, needed, tuple(instances)))
        # A delayed launch, or an iteration that waits for its turn, has yet to get its token.
        if not (run.tokens or run.busy):
            tokens = {step.spec.nets[run.net].start: 1}
        marking = NetMarking(run.net, frozenset(tokens.items()), frozenset(busy), tuple(subnets))
        positions[run.serial] = markings.setdefault(marking, len(markings))
    return tuple(markings)


def _needed(step: Step, run: NetInstance, firing: Firing) -> int:
    task = step.spec.task(run.net, firing.task)
    try:
        return max(1, mappings.threshold(step, run, task, firing) - firing.finished)
    except Refusal as refusal:
        if refusal.cause is not Cause.INVALID:
            raise
        return firing.instances
