"""Takes away busy tasks and whole nets, with their items, timers and reservations."""

from msgspec.structs import replace

from marina.core.events import ItemCancelled, NetEnded
from marina.core.items import FINISHED, Status
from marina.core.kernel.case import AlarmKind, Firing, Hold, NetInstance, Work, by_serial
from marina.core.kernel.deadlines import stop_deadline
from marina.core.kernel.step import Step
from marina.core.kernel.timers import close_timer


def abort_item(step: Step, work: Work, status: Status) -> None:
    step.drop_work(work)
    item = work.item
    if item.status in FINISHED:
        return
    if item.status is Status.PARENT and status is not Status.CANCELLED_BY_CASE:
        step.events.append(ItemCancelled(item))
    else:
        step.events.append(ItemCancelled(replace(item, status=status)))


def withdraw(step: Step, run: NetInstance, work: Work, status: Status = Status.WITHDRAWN) -> None:
    step.remove(run.enabled, work.item.task)
    close_timer(step, run, work.item.task)
    stop_deadline(step, work.item.id)
    abort_item(step, work, status)


def clear_task(step: Step, run: NetInstance, firing: Firing, *, completed: bool) -> None:
    """Ends a task's busy state, and cancels its remaining instances."""
    if subnets := _clear_firing(step, run, firing, Status.CANCELLED, completed):
        _clear_nets(step, subnets, Status.CANCELLED)


def clear_net(step: Step, run: NetInstance, status: Status = Status.CANCELLED) -> None:
    _clear_nets(step, _clear_run(step, run, status), status)


def drop_hold(step: Step, hold: Hold) -> None:
    step.drop(hold)
    step.remove(step.case.holds, hold.key)
    step.disarm(hold.key, AlarmKind.RESERVATION)


def _clear_nets(step: Step, runs: list[NetInstance], status: Status) -> None:
    for run in runs:  # grows as it is read, where recursion would run out of stack
        runs += _clear_run(step, run, status)
        step.events.append(NetEnded(run.path, run.net, cancelled=True))


def _clear_run(step: Step, run: NetInstance, status: Status) -> list[NetInstance]:
    case = step.case
    subnets = []
    for work in sorted(run.enabled.values(), key=by_serial):
        withdraw(step, run, work, Status.WITHDRAWN if status is Status.CANCELLED else status)
    for firing in sorted(run.busy.values(), key=by_serial):
        subnets += _clear_firing(step, run, firing, status, completed=False)
    for token_record in run.token_records.values() if run.wide else ():
        step.drop(token_record)
    for name in sorted(run.apart):
        step.drop_large_value(run, name)
    for hold in sorted(case.holds.values(), key=by_serial):
        if hold.reservation.path == run.path:
            drop_hold(step, hold)
    if case.deadlines and not run.path:
        stop_deadline(step, "")
    if case.incidents and not run.path:
        for alarm in sorted(case.alarms.values(), key=by_serial):
            if alarm.purpose is AlarmKind.OUTSIDE:
                step.disarm(alarm.subject, alarm.purpose)
    step.drop(run)
    step.remove(case.runs, run.path)
    return subnets


def _clear_firing(
    step: Step, run: NetInstance, firing: Firing, status: Status, completed: bool
) -> list[NetInstance]:
    subnets = []
    for serial in sorted(firing.members):
        member = firing.members[serial]
        if isinstance(member, Work):
            abort_item(step, member, status)
        elif isinstance(member, NetInstance):
            subnets.append(member)
        else:
            step.drop(member)
    name = f"{run.path}:{firing.task}"
    parent = step.case.works.get(name)
    if parent is None:
        step.disarm(name, AlarmKind.DELAY, AlarmKind.SET_TIMER, AlarmKind.END_NET, AlarmKind.SPLIT)
    elif completed:
        step.drop_work(parent)
    else:
        abort_item(step, parent, status)
    if step.case.deadlines:
        stop_deadline(step, name)
    if run.timers:
        close_timer(step, run, firing.task)
    step.drop(firing)
    step.remove(run.busy, firing.task)
    return subnets
