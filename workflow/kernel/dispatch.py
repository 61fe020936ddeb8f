"""Gives each command to its rule, and commits or undoes what the rule did."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from workflow import commands
from workflow.events import AnyEvent
from workflow.items import Actor, Item
from workflow.kernel import (
    adopt,
    agenda,
    automating,
    handling,
    lifecycle,
    obstacle_incidents,
    reads,
    reservations,
    runaway,
    wake,
    work,
)
from workflow.kernel.case import Case
from workflow.kernel.snapshot import save_head, save_part
from workflow.kernel.step import Step
from workflow.model import Specification
from workflow.refusals import Cause, Refusal
from workflow.views import AnyReply, Done
from workflow.world import World


class Outcome(Struct):
    reply: AnyReply
    events: list[AnyEvent]
    changed: bool  # there is something to commit
    items: list[tuple[Item | None, Item | None]]  # before and after; None where it is not live
    parts: dict[int, bytes | None]  # of the snapshot: to write, or with None to delete


def apply(
    spec: Specification, case: Case, command: commands.Command, actor: Actor, world: World
) -> Outcome:
    """Change `case` in place. If anything at all is raised, it is as it was.

    The case is half changed while `world.offload` or `world.pause` waits: keep others off it.
    """
    step = Step(spec, case, actor, world)
    mark = step.mark()
    try:
        reply = _obey(step, command)
        if step.tables.automated and (step.log or step.look_everywhere) and not world.chooser:
            automating.Progress(step).run()
        if case.incidents and step.events:
            obstacle_incidents.resolve_cured(step)
        if not step.log and not step.events:
            return Outcome(reply, [], False, [], {})
        outcome = Outcome(reply, step.events, True, _changed_items(step), _changed_parts(step))
    except BaseException:
        step.undo(mark)
        if step.woken:
            agenda.rebuild(case)
        raise
    for part in step.dirty:
        case.size -= case.part_sizes.pop(part, 0)
        if stored := outcome.parts[part]:
            case.part_sizes[part] = len(stored)
            case.size += len(stored)
    if case.agenda:
        agenda.update_due(case)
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
        parts[part] = save_part(case, part) if part in case.shelves else None
    return parts


def _obey(step: Step, command: commands.Command) -> AnyReply:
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
    if case.unattended and kind in runaway.OUTSIDE_INPUT:
        step.set_case(unattended=None)
    return _RULES[kind](step, command)


def _together(step: Step, command: commands.Together) -> AnyReply:
    reply: AnyReply = Done()
    for each in command.commands:
        step.tick()
        reply = _obey(step, each)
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
    commands.SuspendCase: lifecycle.suspend_case,
    commands.ResumeCase: lifecycle.resume_case,
    commands.UpdateCaseData: lifecycle.update_case_data,
    commands.Wake: wake.wake,
    commands.RaiseIncident: lifecycle.raise_incident,
    commands.RetryIncident: wake.retry_incident,
    commands.StartItem: work.start_item,
    commands.CompleteItem: work.complete_item,
    commands.SkipItem: work.skip_item,
    commands.CancelItem: work.cancel_item,
    commands.AddInstance: work.add_instance,
    commands.CheckAddInstance: work.check_add_instance,
    commands.SuspendItem: handling.suspend_item,
    commands.ResumeItem: handling.resume_item,
    commands.ReleaseItem: handling.release_item,
    commands.RestartItem: handling.restart_item,
    commands.UpdateItemData: handling.update_item_data,
    commands.ExtendLease: handling.extend_lease,
    commands.FailItem: handling.fail_item,
    commands.ReportObstacle: obstacle_incidents.report,
    commands.OfferItem: handling.offer_item,
    commands.AssignItem: handling.assign_item,
    commands.SaveDraft: handling.save_draft,
    commands.Reserve: reservations.reserve,
    commands.EndReservation: reservations.end_reservation,
    commands.Report: automating.report,
    commands.Automate: automating.automate,
    commands.Together: _together,
    commands.Reannounce: reads.reannounce,
    commands.ReadCase: reads.read_case,
    commands.ReadItems: reads.read_items,
    commands.ReadInput: reads.read_input,
}
