"""Business errors: a task ends with a named error, and the nearest task that catches it goes on."""

from msgspec.structs import replace

from marina.core import commands
from marina.core.automation.errors import catches, checked_error
from marina.core.documents import escape
from marina.core.events import ErrorThrown, ItemChanged
from marina.core.items import STARTABLE, Item, Status
from marina.core.kernel import values
from marina.core.kernel.assignments import fail_item
from marina.core.kernel.case import NetInstance, Work, above
from marina.core.kernel.firing import exit_task
from marina.core.kernel.four_eyes import check_unnamed
from marina.core.kernel.holders import check_holder, check_running, expect, find
from marina.core.kernel.obstacles import ObstacleGuard
from marina.core.kernel.settle import settle
from marina.core.kernel.step import Step
from marina.core.kernel.tables import TaskTable
from marina.core.kernel.teardown import clear_task
from marina.core.kernel.work import begin, check_startable, must_keep, postpone
from marina.core.views import Items


def throw_error(step: Step, command: commands.ThrowError) -> Items:
    if command.four_eyes:
        check_unnamed(step, command.item, command.four_eyes)
    thrown = checked_error(command.error, command.message)
    work = find(step, command.item)
    if must_keep(step, work, command.keep):
        reply = postpone(step, work, {})
        step.set(work, "thrown", thrown)
        return reply
    check_running(step)
    if command.start and work.item.status in STARTABLE:
        check_holder(step, work.item, "start")
        check_startable(step, work.item)
        with ObstacleGuard(work.item.id):
            work = begin(step, work)
    expect(work.item, "end", (Status.EXECUTING,))
    check_holder(step, work.item, "end")
    return Items([throw(step, work, *thrown)])


def throw(step: Step, work: Work, error: str, message: str) -> Item:
    """Ends an executing item with an error. If nothing catches it, the item gets an incident."""
    old = work.item
    if work.thrown:
        step.set(work, "thrown", None)
    catcher = _catcher(step, old, error)
    step.events.append(ErrorThrown(old, error, message, catcher[1].task.id if catcher else ""))
    if catcher is None:
        step.change(work, replace(old, draft=None))
        reason = f'Nothing catches the error "{error}" of {old.task}. {message}'.strip()
        fail_item(step, commands.FailItem(old.id, reason))
    else:
        item = replace(old, status=Status.FAILED, held_until=0, blocked=False, draft=None)
        step.events.append(ItemChanged(step.change(work, item), old.status, None, error))
        _catch(step, *catcher, error, message)
    settle(step)
    return work.item


def _catcher(step: Step, item: Item, error: str) -> tuple[NetInstance, TaskTable] | None:
    run, table = step.case.run_of(item), step.table(item)
    while not (table.decomposition and catches(table.decomposition, error)):
        if not run.path:
            return None
        task, run = run.task, step.case.runs[above(run.path)]
        table = step.tables[run.net].tasks[task]
    return run, table


def _catch(step: Step, run: NetInstance, table: TaskTable, error: str, message: str) -> None:
    """Ends the task with all its instances and subnets. Its output mappings do not run."""
    texts = {"errorVariable": error, "errorMessageVariable": message}
    slots = {slot.variable.name: slot for slot in table.error_slots.values()}
    given = {
        slot.variable.name: f"<{slot.variable.name}>{escape(texts[role])}</{slot.variable.name}>"
        for role, slot in table.error_slots.items()
    }
    what = f'{table.task.id} cannot catch the error "{error}"'
    step.assign(run, values.accept_all(step, slots, given, what))
    clear_task(step, run, run.busy[table.task.id], completed=True)
    exit_task(step, run, table)
