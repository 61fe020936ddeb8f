"""The commands that move a work item, and with it the case, forward."""

from msgspec.structs import replace

from marina.core import commands
from marina.core.documents import join_values, parse, serialize
from marina.core.events import ItemChanged, ItemFired
from marina.core.items import (
    ACTIVE,
    FINISHED,
    SKIPPED,
    STARTABLE,
    STARTED,
    UNFINISHED,
    Item,
    Status,
)
from marina.core.kernel import corrections, mappings, values
from marina.core.kernel.case import AlarmKind, Firing, NetInstance, Work, above
from marina.core.kernel.firing import (
    ALL_KNOWN,
    finish_instance,
    next_child,
    remove_cancelled_instance,
    start_subnet,
    start_task,
)
from marina.core.kernel.four_eyes import check_performer, check_unnamed, check_unnamed_start
from marina.core.kernel.holders import (
    check_holder,
    check_not_reserved,
    check_running,
    expect,
    find,
    find_for_actor,
    reserved_holder,
)
from marina.core.kernel.obstacles import ObstacleGuard
from marina.core.kernel.settle import settle
from marina.core.kernel.step import Step
from marina.core.kernel.tables import TaskTable
from marina.core.kernel.teardown import abort_item
from marina.core.kernel.timers import start_timer
from marina.core.model import Instances, Values
from marina.core.refusals import Cause, Refusal
from marina.core.times import LATEST
from marina.core.views import CaseState, Done, Items

AT_ONCE = 1  # as the time of an alarm, which then rings before all others
_EXECUTING = (Status.EXECUTING,)


def start_item(step: Step, command: commands.StartItem) -> Items:
    check_running(step)
    work = find_for_actor(step, command.item, "start", STARTABLE)
    check_startable(step, work.item)
    if command.four_eyes is commands.FourEyes.REFUSE:
        check_unnamed_start(step, work.item)
    if command.until:
        check_future(step, command.until)
    with ObstacleGuard(work.item.id):
        work = begin(step, work, command.until)
        settle(step)
    for event in step.events if command.log else ():
        if type(event) is ItemChanged and event.item is work.item:
            event.log = command.log
    if 0 < command.most_bytes < len(work.item.data or ""):
        raise Refusal(Cause.RATE, f"The reply has no room for the data of {work.item.task}.")
    return Items([work.item])


def check_startable(step: Step, item: Item) -> None:
    case = step.case
    if case.holds:
        check_not_reserved(step, case.run_of(item), item.task, step.actor.holder)
    if item.blocked and (AlarmKind.RETRY, item.id) in case.alarms and not step.actor.overrides:
        raise Refusal(Cause.CONFLICT, f"Cannot start {item.task}: it has failed, and must wait.")


def check_future(step: Step, until: int) -> None:
    if not step.context.now < until <= LATEST:
        raise Refusal(Cause.INVALID, "A lease or reservation must end in the future.")


def begin(step: Step, work: Work, until: int = 0, note: str = "") -> Work:
    """Starts an enabled or fired item, and returns the executing item.

    With a `note` nobody works on it: it is started only to be ended in the same step.
    """
    item = work.item
    run, table = step.case.run_of(item), step.table(item)
    if item.parent is not None:
        _execute(step, run, table, work, until, note)
        return work
    step.remove(run.enabled, item.task)
    firing, inputs = start_task(step, run, table)
    parent = replace(item, status=Status.PARENT, holder="", held_until=0, blocked=False, draft=None)
    step.events.append(ItemChanged(step.change(work, parent), item.status))
    if step.case.alarms:
        step.disarm(item.id, AlarmKind.RETRY, AlarmKind.OBSTACLE)
    first = _add_child(step, run, firing, item, mappings.item_data(table, inputs[0]))
    if item.draft:
        step.change(first, replace(first.item, draft=item.draft))
    _execute(step, run, table, first, until, note)
    for given in inputs[1:]:
        child = _add_child(step, run, firing, parent, mappings.item_data(table, given))
        step.events.append(ItemFired(child.item))
    return first


def _add_child(
    step: Step, run: NetInstance, firing: Firing, parent: Item, data: str, *, hide: bool = False
) -> Work:
    holder, until = reserved_holder(step, run, parent.task)
    item = Item(
        next_child(step, run),
        parent.task,
        parent.net,
        step.next_serial(),
        Status.FIRED,
        parent.enabled_at,
        fired_at=step.context.now,
        data=None if hide else data,
        parent=parent.serial,
        holder=holder,
        held_until=until,
        timer_expiry=parent.timer_expiry,
        failures=parent.failures,
        offered=parent.offered,
        due_at=parent.due_at,
        escalated_to=parent.escalated_to,
    )
    work = step.add_work(item, data if hide else None)
    step.put(firing.members, work.serial, work)
    return work


def _execute(
    step: Step, run: NetInstance, table: TaskTable, work: Work, until: int, note: str
) -> None:
    old = work.item
    reserved_until = reserved_holder(step, run, old.task)[1]
    item = replace(
        old,
        status=Status.EXECUTING,
        started_at=step.context.now,
        started_by=step.actor.name,
        data=work.hidden or old.data,
        holder=step.actor.holder,
        held_until=reserved_until or until,
        blocked=False,
    )
    step.change(work, item)
    if work.hidden:
        step.set(work, "hidden", None)
    if work.outdated and not old.draft and not reserved_until:  # it begins from the present input
        step.set(work, "outdated", ())
    if old.blocked:
        step.disarm(item.id, AlarmKind.RETRY)
    if until and not reserved_until:
        step.arm(AlarmKind.LEASE, item.id, until)
    # To give an item up and take it again does not put off its deadline.
    if table.task.timer and not item.timer_expiry:
        start_timer(step, run, table, work)
    step.events.append(ItemChanged(work.item, old.status, None, note))


def complete_item(step: Step, command: commands.CompleteItem) -> Items:
    if command.four_eyes:
        check_unnamed(step, command.item, command.four_eyes)
    if command.keep and must_keep(step, work := find(step, command.item), command.keep):
        output = values.merged(step, step.table(work.item), command.data, work.item.data)
        return postpone(step, work, output)
    check_running(step)
    work = find(step, command.item)
    name = work.item.id
    if step.case.performers and not command.force:
        check_performer(step, work.item)
    if command.start and work.item.status in STARTABLE:
        check_holder(step, work.item, "start")
        check_startable(step, work.item)
        with ObstacleGuard(name):
            work = begin(step, work)
    else:
        forcible = command.force and work.item.started_at
        expect(work.item, "complete", STARTED if forcible else _EXECUTING)
        check_holder(step, work.item, "complete")
    table, status, unknown = step.table(work.item), Status.COMPLETE, ALL_KNOWN
    if command.based_on is not None:
        corrections.rebase(step, work, command.based_on)
    if command.force:
        status = Status.FORCED_COMPLETE
        output, unknown = values.forced(step, table, command.data, work.item.data)
    elif step.context.chooser:
        output = {}
    elif command.merge:
        output = values.merged(step, table, command.data, work.item.data)
    else:
        output = values.checked_in(step, table, command.data, command.strip)
    with ObstacleGuard(name, output, unknown):
        item = finish(step, work, status, output, unknown, command.note)
        settle(step)
    return Items([item])


def must_keep(step: Step, work: Work, keep: commands.Keep) -> bool:
    """Whether a worker's result must wait for a suspension to end. That needs a lease."""
    item = work.item
    suspended = step.case.state is CaseState.SUSPENDED or item.status is Status.SUSPENDED
    if not (keep is commands.Keep.ALWAYS or (keep and suspended)):
        return False
    check_holder(step, item, "complete")
    if (AlarmKind.LEASE, item.id) not in step.case.alarms or work.kept is not None:
        raise Refusal(Cause.CONFLICT, f"There is no lease on {item.task}.")
    return True


def postpone(step: Step, work: Work, output: Values) -> Items:
    """Keeps a worker's output. The lease's alarm completes the item once nothing is suspended."""
    item = work.item
    step.set(work, "kept", output)
    step.grown(work, sum(map(len, output.values())))
    step.arm(AlarmKind.LEASE, item.id, AT_ONCE)
    return Items([step.change(work, replace(item, held_until=0))])


def force(step: Step, work: Work, status: Status, data: str | None = None, note: str = "") -> Item:
    output, unknown = values.forced(step, step.table(work.item), data, work.item.data)
    return finish(step, work, status, output, unknown, note)


def finish(
    step: Step, work: Work, status: Status, output: Values, unknown: frozenset[str], note: str
) -> Item:
    old, case = work.item, step.case
    table = step.table(old)
    if work.outdated:
        output = corrections.with_corrections(step, table, work, output)
    if work.kept is not None:
        step.set(work, "kept", None)
    item = step.change(work, replace(old, status=status, held_until=0, draft=None))
    document = join_values(table.task.decomposition, output)
    step.events.append(ItemChanged(item, old.status, document, note))
    if case.alarms:
        step.disarm(
            item.id, AlarmKind.TIMEOUT, AlarmKind.LEASE, AlarmKind.SET_TIMER, AlarmKind.OBSTACLE
        )
    performer = step.actor.performer or step.actor.holder
    if performer.startswith("person:") and status is not Status.FAILED:
        performers = case.performers.get(item.task, [])
        if performer not in performers[-1:]:
            others = [other for other in performers if other != performer]
            step.put(case.performers, item.task, [*others, performer])
    finish_instance(step, item.path, table, output, unknown)
    return item


def skip_item(step: Step, command: commands.SkipItem) -> Items:
    if command.four_eyes:
        check_unnamed(step, command.item, command.four_eyes)
    check_running(step)
    work = find_for_actor(step, command.item, "skip", ACTIVE)
    check_not_reserved(step, step.case.run_of(work.item), work.item.task, step.actor.holder)
    with ObstacleGuard(work.item.id, {}, frozenset(step.table(work.item).results)):
        item = complete_without_output(step, work, Status.COMPLETE, SKIPPED)
        settle(step)
    return Items([item])


def complete_without_output(step: Step, work: Work, status: Status, note: str) -> Item:
    """Complete one instance, or else all of a task's, with no output from anybody."""
    item = work.item
    run = step.case.run_of(item)
    instances = [work]
    if item.parent is None:
        if item.task in run.enabled:
            begin(step, work, note=note)
        members = run.busy[item.task].members
        instances = [m for _, m in sorted(members.items()) if isinstance(m, Work)]
    passed = []
    for instance in instances:
        if instance.item.id in step.case.works and instance.item.status not in FINISHED:
            step.tick()
            if not instance.item.started_at:
                begin(step, instance, note=note)
            passed.append(force(step, instance, status, note=note))
    return passed[0]


def cancel_item(step: Step, command: commands.CancelItem) -> Items:
    check_running(step)
    if command.only_executing:
        item = find(step, command.item).item
        if command.failed:
            expect(item, "fail", _EXECUTING)
        elif item.status is not Status.EXECUTING:
            return Items([item])
    work = find_for_actor(step, command.item, "cancel", UNFINISHED)
    if not work.item.started_at and (command.failed or work.item.parent is None):
        work = begin(step, work, note="cancelled")
    if command.failed:
        item = force(step, work, Status.FAILED, command.data)
    else:
        item = replace(work.item, status=Status.CANCELLED)
        step.events.append(ItemChanged(item, work.item.status))
        abort_item(step, work, Status.CANCELLED)
        remove_cancelled_instance(step, step.case.run_of(item), step.table(item), work.serial)
    settle(step)
    return Items([item])


def check_add_instance(step: Step, command: commands.CheckAddInstance) -> Done:
    _open_to_instances(step, command.item)
    return Done()


def add_instance(step: Step, command: commands.AddInstance) -> Items:
    run, table, instances = _open_to_instances(step, command.item)
    task = table.task
    firing = run.busy[task.id]
    given: Values = {}
    if not step.context.chooser:
        what, name = f"Cannot add an instance to {task.id}", instances.parameter
        piece = serialize(parse(command.value))
        slots = {
            name: slot for name, slot in table.parameters.items() if name == instances.parameter
        }
        piece = values.accept_all(step, slots, {name: piece}, what).get(name, piece)
        given = mappings.with_instance(mappings.task_inputs(step, run, table), instances, piece)
    step.set(firing, "instances", firing.instances + 1)
    step.set(firing, "extended", True)
    if table.silent:
        start_subnet(step, run, table, firing, given)
        settle(step)
        return Items([])
    parent = step.case.works[f"{run.path}:{task.id}"].item
    work = _add_child(step, run, firing, parent, mappings.item_data(table, given), hide=True)
    step.events.append(ItemFired(work.item))
    return Items([work.item])


def _open_to_instances(step: Step, name: str) -> tuple[NetInstance, TaskTable, Instances]:
    check_running(step)
    run, task = _task_named(step, name)
    table = step.tables[run.net].tasks[task]
    instances, firing = table.task.instances, run.busy.get(task)
    if instances is None or not instances.dynamic or table.decomposition is None:
        raise Refusal(Cause.CONFLICT, f"{task} does not allow instances to be added.")
    if firing is None:
        raise Refusal(Cause.CONFLICT, f"{task} must be started before an instance can be added.")
    check_not_reserved(step, run, task, step.actor.holder)
    mappings.check_instance_count(table.task, firing.instances + 1)
    if not step.context.chooser:
        most = mappings.bound(step, run, table.task, instances.maximum)
        if firing.instances >= most:
            raise Refusal(Cause.CONFLICT, f"{task} already has its maximum of {most} instances.")
    return run, table, instances


def _task_named(step: Step, name: str) -> tuple[NetInstance, str]:
    """Finds the net instance and task that an item id names.

    A composite task has no items, but is named as if it had.
    """
    path, _, task = name.partition(":")
    run = step.case.runs.get(path)
    if run and name not in step.case.works:
        if run.path and run.task == task:
            return step.case.runs[above(path)], task
        if task in run.busy:
            return run, task
    item = find(step, name).item
    check_holder(step, item, "add an instance to")
    return step.case.run_of(item), item.task
