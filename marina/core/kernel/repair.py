"""Cancels and enables tasks by hand, or sends a case back to an earlier task."""

from collections.abc import Callable, Collection, Iterable
from functools import partial

from marina.core import commands
from marina.core.events import CaseRepaired
from marina.core.kernel.case import AlarmKind, NetInstance, by_serial
from marina.core.kernel.firing import move_tokens, queue_for_settling
from marina.core.kernel.interventions import checked_reason, intervene, settle_after_change
from marina.core.kernel.step import Step
from marina.core.kernel.teardown import clear_task, withdraw
from marina.core.kernel.tokens import consume, is_enabled, join_options
from marina.core.kernel.version_matching import lacks
from marina.core.model import Gate, Net, Task
from marina.core.net_paths import back_arcs, downstream
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseChange, CaseState

Target = tuple[NetInstance, Task]


def repair(step: Step, command: commands.Repair) -> CaseChange:
    reason = checked_reason(command.reason)
    names = [*command.cancel, *command.enable, *filter(None, [command.back_to])]
    if not names:
        raise Refusal(Cause.INVALID, "Name a task to cancel, to enable or to go back to.")
    if not reason and not command.dry_run:
        raise Refusal(Cause.INVALID, "A repair needs a reason, which goes into the case's history.")
    for name in names:
        if step.spec.find_task(task := name.rpartition(":")[2]) is None:
            raise lacks(step.spec, "task", task)
    return intervene(
        step,
        partial(_repair, step, command, reason),
        what="repair the case",
        dry_run=command.dry_run,
        force=command.force,
        may_stay_stuck=False,
    )


def _repair(step: Step, command: commands.Repair, reason: str) -> list[str]:
    if step.case.state is CaseState.SCHEDULED:
        raise Refusal(Cause.CONFLICT, "it has not started yet.")
    cancel = [_find(step, name, _is_live) for name in dict.fromkeys(command.cancel)]
    enable = [_find(step, name) for name in dict.fromkeys(command.enable)]
    back = [_find(step, command.back_to)] if command.back_to else []
    for run, task in cancel:
        if not _is_live(run, task):
            raise Refusal(Cause.CONFLICT, f"{task.id} is not enabled, busy or waiting.")
    step.events.append(CaseRepaired(reason, _names(cancel), _names(enable), "".join(_names(back))))
    for run, task in cancel:
        if step.case.runs.get(run.path) is run:  # unless it has gone with its composite task
            _cancel(step, run, task)
    for action, targets in ((_go_back, back), (_enable, enable)):
        for run, task in targets:
            if step.case.runs.get(run.path) is not run:
                raise Refusal(Cause.CONFLICT, f"{task.id} is in a subnet that would be cancelled.")
            action(step, run, task)
    for run, _ in cancel:
        if step.case.runs.get(run.path) is run and not (run.tokens or run.busy):
            raise Refusal(
                Cause.CONFLICT,
                f"nothing would be left to do in {run.net}, so it could never finish."
                " Enable a task as well, or cancel the case.",
            )
    settle_after_change(step)
    return []


def _names(targets: Iterable[Target]) -> tuple[str, ...]:
    return tuple(f"{run.path}:{task.id}" for run, task in targets)


def _is_live(run: NetInstance, task: Task) -> bool:
    return task.id in run.busy or not run.tokens.keys().isdisjoint(task.inputs)


def _find(
    step: Step, name: str, preferred: Callable[[NetInstance, Task], bool] | None = None
) -> Target:
    """Finds the running net and the task that a name stands for.

    `Check` is that task in whichever running net has it, and `.1:Check` names the net.
    """
    path, qualified, task = name.rpartition(":")
    found = [
        (run, step.spec.task(run.net, task))
        for run in sorted(step.case.runs.values(), key=by_serial)
        if task in step.spec.nets[run.net].tasks and (not qualified or run.path == path)
    ]
    if not found and (work := step.case.works.get(name)):  # the id of a started item
        return step.case.run_of(work.item), step.table(work.item).task
    if not found:
        raise Refusal(
            Cause.CONFLICT,
            f"no such running net has the task {task}. To start a subnet, enable its composite"
            " task.",
        )
    if preferred:
        found = [one for one in found if preferred(*one)] or found[:1]
    if len(found) > 1:
        raise Refusal(
            Cause.CONFLICT,
            f"{len(found)} running nets have the task {task}. Put the id of one in front, as in"
            " the id of a work item.",
        )
    return found[0]


def _cancel(step: Step, run: NetInstance, task: Task) -> None:
    """Cancels a task.

    One that has not started loses its input tokens, which also withdraws the tasks that compete for
    them.
    """
    if task.id in run.busy:
        _stop(step, run, task.id)
        move_tokens(step, run, {})  # an OR-join may have been waiting for it
        return
    if task.id in run.enabled:
        withdraw(step, run, run.enabled[task.id])
    if marked := [condition for condition in task.inputs if condition in run.tokens]:
        taken = join_options(task, run.tokens)[0] if task.join is Gate.XOR else marked
        move_tokens(step, run, consume(run.tokens, taken))
        queue_for_settling(step, run, step.tables[run.net].tasks[task.id])


def _stop(step: Step, run: NetInstance, task: str) -> None:
    clear_task(step, run, run.busy[task], completed=False)
    queue_for_settling(step, run, step.tables[run.net].tasks[task])


def _enable(step: Step, run: NetInstance, task: Task) -> None:
    """Enables a task, by adding the tokens that its join lacks."""
    net = step.spec.nets[run.net]

    def enabled() -> bool:
        return is_enabled(step.spec, task, run.tokens, run.busy, step.context)

    if task.id in run.busy or (task.id in run.enabled and enabled()):
        raise Refusal(
            Cause.CONFLICT, f"{task.id} is already open. To begin it anew, cancel it as well."
        )
    # A task that has stopped at its choice gives way to the branch that is chosen for it.
    chosen = [
        (condition, before)
        for condition in task.inputs
        for before in net.conditions[condition].producers
        if (AlarmKind.SPLIT, f"{run.path}:{before}") in step.case.alarms
    ]
    for _, before in chosen:
        if before in run.busy:
            _stop(step, run, before)
    if task.join is not Gate.AND and run.tokens.keys().isdisjoint(task.inputs):
        ways_in = [condition for condition, _ in chosen] or task.inputs
        move_tokens(step, run, {min(ways_in, key=lambda c: len(net.conditions[c].consumers)): 1})
    if not enabled():
        move_tokens(step, run, {one: 1 for one in task.inputs if one not in run.tokens})
    queue_for_settling(step, run, step.tables[run.net].tasks[task.id])


def _go_back(step: Step, run: NetInstance, task: Task) -> None:
    """Cancels all that comes after the task, and leaves parallel branches as they are."""
    net = step.spec.nets[run.net]
    live = run.tokens.keys() | run.busy.keys()
    loops = back_arcs(net)
    after = downstream(net, [task.id], loops)
    # Only if nothing is open before the end of a loop may the case have gone round it.
    while after.isdisjoint(live) and (closing := {arc for arc in loops if arc[0] in after}):
        loops = loops - closing
        after = downstream(net, [task.id], loops)
    cancelled = after & live
    if not cancelled or task.id in run.enabled:
        raise Refusal(Cause.CONFLICT, f"it has not got past {task.id}.")
    for name in sorted(cancelled & run.busy.keys()):
        _stop(step, run, name)
    for name in sorted(after & run.enabled.keys()):
        if not cancelled.isdisjoint(net.tasks[name].inputs):
            withdraw(step, run, run.enabled[name])
            queue_for_settling(step, run, step.tables[run.net].tasks[name])
    move_tokens(step, run, dict.fromkeys(sorted(cancelled & run.tokens.keys()), 0))
    to_come = downstream(net, live - cancelled, loops) | after
    finished = _passed_join_inputs(net, after - {task.id}, cancelled, loops) - to_come
    move_tokens(step, run, dict.fromkeys(sorted(finished), 1))
    _enable(step, run, task)


def _passed_join_inputs(
    net: Net, among: set[str], cancelled: set[str], loops: Collection[tuple[str, str]]
) -> set[str]:
    """The inputs of passed AND-joins whose tokens must be put back when the case goes back."""
    joins = (net.tasks[name] for name in among & net.tasks.keys())
    return {
        condition
        for join in joins
        if join.join is Gate.AND and len(join.inputs) > 1
        if not cancelled.isdisjoint(downstream(net, [join.id], loops))
        for condition in join.inputs
    }
