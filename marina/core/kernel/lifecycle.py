"""The commands on a case as a whole."""

from marina.core import commands
from marina.core.automation.messages import unique_among
from marina.core.documents import join_values, split_values
from marina.core.events import (
    CaseCancelled,
    CaseDataUpdated,
    CaseResumed,
    CaseScheduled,
    CaseStarted,
    CaseSuspended,
)
from marina.core.items import Status
from marina.core.kernel import corrections, deadlines, values
from marina.core.kernel.case import AlarmKind
from marina.core.kernel.firing import add_run, move_tokens
from marina.core.kernel.interventions import checked_reason
from marina.core.kernel.reads import find_run
from marina.core.kernel.settle import settle
from marina.core.kernel.step import Step
from marina.core.kernel.teardown import clear_net
from marina.core.model import Values
from marina.core.refusals import Cause, Refusal
from marina.core.times import LATEST
from marina.core.views import CaseState, Done

_MESSAGE_LENGTH = 2000


def launch(step: Step, command: commands.Launch) -> Done:
    # Only a specification that an earlier release has stored can have one.
    if gateways := [net.data_gateway for net in step.spec.nets.values() if net.data_gateway]:
        raise Refusal(
            Cause.INVALID,
            f'Cannot launch {step.spec.uri}: it takes its data from the gateway "{gateways[0]}",'
            " which is Java code that Marina cannot run. Upload a version without it.",
        )
    add_run(step, "", step.spec.root.id, "", _parameters(step, command.data))
    # Spaces do not count in a message's key, so they must not make a second case for that key.
    reference = command.reference.strip() if unique_among(step.spec) else command.reference
    step.set_case(reference=reference, observer=command.observer)
    if command.start_at > LATEST:
        raise Refusal(Cause.INVALID, "A delayed launch must come before the year 9999.")
    if command.start_at > step.context.now:
        step.set_case(started_at=command.start_at)
        step.arm(AlarmKind.LAUNCH, "", command.start_at)
        step.events.append(CaseScheduled(command.start_at, command.log))
    else:
        start_case(step, delayed=False, log=command.log)
    return Done()


def _parameters(step: Step, data: str | None) -> Values:
    """Checks a launch's data and returns the root net's input parameters.

    As in YAWL, a launch with no data at all leaves every parameter as it is declared.
    """
    if not data or data.isspace() or step.context.chooser:
        return {}
    net = step.spec.root
    given, what = values.read_values(data), f"Cannot launch {step.spec.uri}"
    values.refuse_unknown(given, net.inputs, what, f"an input parameter of {net.id}")
    slots = {
        name: slot
        for name, slot in step.tables[net.id].parameters.items()
        if name in given or slot.variable.initial_value is None
    }
    return values.accept_all(step, slots, given, what)


def start_case(step: Step, *, delayed: bool, log: str = "") -> None:
    run, now = step.case.runs[""], step.context.now
    step.set_case(state=CaseState.RUNNING, started_at=now)
    step.set(run, "started_at", now)
    data = join_values(run.net, run.values)
    step.events.append(CaseStarted(data, delayed, step.case.observer, log))
    if "" in step.tables[run.net].deadlines:
        deadlines.start_deadline(step, "", now)
    move_tokens(step, run, {step.spec.root.start: 1})
    settle(step)


def cancel_case(step: Step, command: commands.CancelCase) -> Done:
    run, reason = step.case.runs[""], checked_reason(command.reason)
    step.disarm("", AlarmKind.LAUNCH, AlarmKind.DEADLOCK)
    clear_net(step, run, Status.CANCELLED_BY_CASE)
    data = join_values(run.net, run.values)
    step.set_case(state=CaseState.CANCELLED, ended_at=step.context.now, data=data)
    step.events.append(CaseCancelled(step.case.observer, reason))
    return Done()


def raise_incident(step: Step, command: commands.RaiseIncident) -> Done:
    step.raise_incident(AlarmKind.OUTSIDE, command.subject, command.message[:_MESSAGE_LENGTH])
    return Done()


def suspend_case(step: Step, command: commands.SuspendCase) -> Done:
    if _change_state(step, "suspend", CaseState.RUNNING, CaseState.SUSPENDED):
        step.events.append(CaseSuspended())
        deadlines.follow_suspension(step)
    return Done()


def resume_case(step: Step, command: commands.ResumeCase) -> Done:
    if _change_state(step, "resume", CaseState.SUSPENDED, CaseState.RUNNING):
        step.events.append(CaseResumed())
        deadlines.follow_suspension(step)
    return Done()


def _change_state(step: Step, verb: str, old: CaseState, new: CaseState) -> bool:
    if step.case.state is new:
        return False
    if step.case.state is not old:
        raise Refusal(Cause.CONFLICT, f"Cannot {verb} a case that is {step.case.state}.")
    step.set_case(state=new)
    return True


def update_case_data(step: Step, command: commands.UpdateCaseData) -> Done:
    run = find_run(step, command.path)
    variables = step.tables[run.net].variables
    given, what = values.read_values(command.data), f"Cannot update the data of {run.net}"
    values.refuse_unknown(given, variables, what, "a variable of this net")
    # Any variable may be empty, so that data which was read from a case can be written back.
    slots = {name: variables[name] for name in given if not values.is_empty(given[name])}
    updated = {name: variables[name].empty for name in given}
    updated |= values.accept_all(step, slots, given, what)
    if updated:
        previous = join_values(run.net, {name: run.values[name] for name in updated})
        if command.expected and split_values(command.expected)[1] != split_values(previous)[1]:
            problem = "Someone else has just changed this data. Save again to see their change."
            raise Refusal(Cause.CONFLICT, problem)
        step.events.append(CaseDataUpdated(run.path, join_values(run.net, updated), previous))
        corrections.correct(step, run, updated)
    return Done()
