"""Gives each command to its rule, and commits or undoes what the rule did."""

import inspect
from collections.abc import Callable
from types import ModuleType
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

Rule = Callable[[Step, Any], AnyReply]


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


def _rules_in(*modules: ModuleType) -> dict[type, Rule]:
    """Finds each command's rule: the public function whose `command` parameter has its type."""
    return {
        function.__annotations__["command"]: function
        for module in modules
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if "command" in function.__annotations__ and not name.startswith("_")
    }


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
_RULES: dict[type, Rule] = _rules_in(
    *(adopt, assignments, automated_items, errors, lifecycle, messages, migration),
    *(obstacle_incidents, reads, repair, reservations, wake, work),
) | {commands.Together: _apply_together}
