"""Gives each command to its rule, and commits or undoes what the rule did."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from marina.core import commands
from marina.core.events import AnyEvent
from marina.core.items import Actor, Item
from marina.core.kernel import (
    adopt,
    alarm_index,
    assignments,
    automated_items,
    deadlines,
    errors,
    lifecycle,
    loop_limits,
    messages,
    migration,
    obstacle_incidents,
    reads,
    repair,
    reservations,
    wake,
    work,
)
from marina.core.kernel.case import Case
from marina.core.kernel.snapshot import save_head, save_part
from marina.core.kernel.step import Step
from marina.core.model import Specification
from marina.core.refusals import Cause, Refusal
from marina.core.step_context import StepContext
from marina.core.views import AnyReply, Done


class Outcome(Struct):
    reply: AnyReply
    events: list[AnyEvent]
    changed: bool  # there is something to commit
    items: list[tuple[Item | None, Item | None]]  # before and after; None where it is not live
    parts: dict[int, bytes | None]  # of the snapshot: to write, or with None to delete


def apply(
    spec: Specification, case: Case, command: commands.Command, actor: Actor, context: StepContext
) -> Outcome:
    """Applies a command to `case` in place. If anything is raised, the case is left unchanged.

    The case is half changed while `context.offload` or `context.pause` waits: keep others off it.
    """
    step = Step(spec, case, actor, context)
    mark = step.mark()
    try:
        reply = _dispatch(step, command)
        if step.tables.automated and (step.log or step.rescan_automated) and not context.chooser:
            automated_items.Progress(step).run()
        if case.deadlines:
            deadlines.follow_variables(step)
        if case.incidents and step.events:
            obstacle_incidents.resolve_cleared(step)
        if type(command) is commands.Launch and command.with_view:
            reply = reads.read_case(step, commands.ReadCase())
        if not step.log and not step.events:
            return Outcome(reply, [], False, [], {})
        outcome = Outcome(reply, step.events, True, _changed_items(step), _changed_parts(step))
    except BaseException:
        step.undo(mark)
        if step.alarm_heap_popped:
            alarm_index.rebuild(case)
        raise
    for part in step.dirty:
        case.size -= case.part_sizes.pop(part, 0)
        if stored := outcome.parts[part]:
            case.part_sizes[part] = len(stored)
            case.size += len(stored)
    if case.alarm_heap:
        alarm_index.update_due(case)
    else:
        case.due = 0
    return outcome


def _changed_items(step: Step) -> list[tuple[Item | None, Item | None]]:
    changes = []
    works = step.case.works
    for serial, (name, before) in step.before.items():
        live = works.get(name)
        after = live.item if live and live.serial == serial else None
        if after is not before:
            changes.append((before, after))
    return changes


def _changed_parts(step: Step) -> dict[int, bytes | None]:
    case = step.case
    parts: dict[int, bytes | None] = {0: save_head(case)}
    for part in step.dirty:
        step.tick()
        parts[part] = save_part(case, part) if part in case.records_by_part else None
    return parts


def _dispatch(step: Step, command: commands.Command) -> AnyReply:
    kind, case = type(command), step.case
    if kind in _BEGINNINGS:
        if case.serial:
            raise Refusal(Cause.CONFLICT, "The case has already been launched.")
    elif not case.runs and kind is not commands.Together:
        if not case.serial:
            raise Refusal(Cause.NOT_FOUND, "The case has not been launched.")
        if kind not in _AFTER_THE_END:
            cause = Cause.NOT_FOUND if hasattr(command, "item") else Cause.CONFLICT
            raise Refusal(cause, f"The case has been {case.state}.")
    if case.unattended and kind in loop_limits.OUTSIDE_INPUT:
        step.set_case(unattended=None)
    return _RULES[kind](step, command)


def _apply_together(step: Step, command: commands.Together) -> AnyReply:
    reply: AnyReply = Done()
    for each in command.commands:
        step.tick()
        reply = _dispatch(step, each)
    return reply


_BEGINNINGS = frozenset({commands.Launch, commands.Adopt})
_AFTER_THE_END = frozenset(
    {
        commands.Wake,
        commands.Report,
        commands.Automate,
        commands.EndReservation,
        commands.Reannounce,
        commands.ReadCase,
        commands.ReadItems,
    }
)
_RULES: dict[type[commands.Command], Callable[[Step, Any], AnyReply]] = {
    commands.Launch: lifecycle.launch,
    commands.Adopt: adopt.adopt,
    commands.CancelCase: lifecycle.cancel_case,
    commands.Migrate: migration.migrate,
    commands.Repair: repair.repair,
    commands.SuspendCase: lifecycle.suspend_case,
    commands.ResumeCase: lifecycle.resume_case,
    commands.UpdateCaseData: lifecycle.update_case_data,
    commands.Wake: wake.wake,
    commands.RaiseIncident: lifecycle.raise_incident,
    commands.RetryIncident: wake.retry_incident,
    commands.StartItem: work.start_item,
    commands.CompleteItem: work.complete_item,
    commands.ThrowError: errors.throw_error,
    commands.DeliverMessage: messages.deliver,
    commands.SkipItem: work.skip_item,
    commands.CancelItem: work.cancel_item,
    commands.AddInstance: work.add_instance,
    commands.CheckAddInstance: work.check_add_instance,
    commands.SuspendItem: assignments.suspend_item,
    commands.ResumeItem: assignments.resume_item,
    commands.ReleaseItem: assignments.release_item,
    commands.RestartItem: assignments.restart_item,
    commands.UpdateItemData: assignments.update_item_data,
    commands.ExtendLease: assignments.extend_lease,
    commands.FailItem: assignments.fail_item,
    commands.ReportObstacle: obstacle_incidents.report,
    commands.OfferItem: assignments.offer_item,
    commands.AssignItem: assignments.assign_item,
    commands.SaveDraft: assignments.save_draft,
    commands.Reserve: reservations.reserve,
    commands.EndReservation: reservations.end_reservation,
    commands.Report: automated_items.report,
    commands.Automate: automated_items.automate,
    commands.Together: _apply_together,
    commands.Reannounce: reads.reannounce,
    commands.ReadCase: reads.read_case,
    commands.ReadItems: reads.read_items,
    commands.ReadInput: reads.read_input,
    commands.ReadTitles: reads.read_titles,
}
